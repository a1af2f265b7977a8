package hook

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// trackerKey marks a context, so that the transport knows which informer a request is for.
type trackerKey struct{}

// transport learns what each informer asks for, which other watches there are, and whether the replica stands by.
type transport struct {
	next     http.RoundTripper
	reporter *reporter
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		if owner := t.informerOf(req); owner != nil {
			return t.forInformer(owner, req)
		}
		if strings.Contains(req.URL.RawQuery, "watch=true") {
			t.reporter.search.sawWatch(req.URL.Path)
		}
	}
	resp, err := t.next.RoundTrip(req)
	if isElectionRequest(req) {
		t.reporter.election.saw(req, resp, t.reporter.clock())
	}
	return resp, err
}

// WrappedRoundTripper lets client-go reach the transport below, to close idle connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// informerOf returns nil for a request that no hooked informer makes.
func (t transport) informerOf(req *http.Request) *tracker {
	if owner, marked := req.Context().Value(trackerKey{}).(*tracker); marked {
		return owner
	}
	return t.reporter.firstCalls.current()
}

func (t transport) forInformer(owner *tracker, req *http.Request) (*http.Response, error) {
	asked := scopeOf(req.URL)
	owner.requested(asked, req.URL.Query().Get("shardSelector") != "")
	resp, err := t.next.RoundTrip(req)
	// A wrapper that was added before ours gets the request after us, and may narrow it. A prefix on the
	// path, as a proxy needs, changes nothing.
	if err == nil && resp.Request != nil && resp.Request.URL != nil {
		sent := scopeOf(resp.Request.URL)
		if strings.HasSuffix(sent.path, asked.path) {
			sent.path = asked.path
		}
		if sent != asked {
			owner.markUntracked(untrackedRewritten)
		}
	}
	return resp, err
}

func scopeOf(u *url.URL) scope {
	query := u.Query()
	return scope{path: u.Path, labelSelector: query.Get("labelSelector"), fieldSelector: query.Get("fieldSelector")}
}

// firstCalls finds the informer of a request whose context was replaced on the way, by a lister-watcher
// or by another wrapper of the transport. It goes by the goroutine, which is slow to identify, so it holds
// only the calls of informers whose scope is not known yet.
type firstCalls struct {
	mu          sync.Mutex
	byGoroutine map[uint64]*tracker
}

// enter notes that this goroutine lists or watches for an informer, until leave is called.
func (c *firstCalls) enter(t *tracker) (leave func()) {
	id := currentGoroutine().id
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byGoroutine == nil {
		c.byGoroutine = map[uint64]*tracker{}
	}
	c.byGoroutine[id] = t
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.byGoroutine, id)
	}
}

func (c *firstCalls) current() *tracker {
	c.mu.Lock()
	none := len(c.byGoroutine) == 0
	c.mu.Unlock()
	if none {
		return nil
	}
	id := currentGoroutine().id
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byGoroutine[id]
}
