package tap

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const testLimit = 10 * time.Second

// These are the state machine's constants, under names that keep the scenes short.
const (
	persistent      = informer.Persistent
	settle          = informer.Settle
	retention       = informer.Retention
	restartGap      = informer.RestartGap
	maxBacklog      = informer.MaxBacklog
	longestBackoff  = informer.LongestBackoff
	longestHealWait = informer.LongestHealWait
)

var quiet = slog.New(slog.DiscardHandler)

type fakeSink struct {
	memoryLimit                atomic.Int64
	shed                       atomic.Bool
	panics                     bool // in every Put
	mu                         sync.Mutex
	named, stops, unserved, up bool
	caches                     []*fakeCache
	errors                     []view.WatchError
	starts, relists, heals     int
	regressions, takeBacks     int
	staleSince                 time.Time
	unwatched, refused         int
	// full makes open fail.
	full bool
	// stuck, if set, blocks every Put until it is closed.
	stuck chan struct{}
}

func (s *fakeSink) do(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *fakeSink) SetUp(up bool, _ string)       { s.do(func() { s.up = up }) }
func (s *fakeSink) SetStarted(time.Time)          { s.do(func() { s.starts++ }) }
func (s *fakeSink) Named(kube.Scope) (named bool) { s.do(func() { named = s.named }); return named }
func (s *fakeSink) Limits(kube.Scope) spec.Limits { return spec.Limits{MaxStaleness: testLimit} }
func (s *fakeSink) StopsInformers() (stops bool)  { s.do(func() { stops = s.stops }); return stops }
func (s *fakeSink) Relist(kube.Scope)             { s.do(func() { s.relists++ }) }
func (s *fakeSink) Heal(kube.Scope)               { s.do(func() { s.heals++ }) }

func (s *fakeSink) WatchError(_ kube.Scope, reason view.WatchError) {
	s.do(func() { s.errors = append(s.errors, reason) })
}

func (s *fakeSink) SetUnwatched(scopes map[view.Resource]uint64) {
	s.do(func() { s.unwatched = len(scopes) })
}
func (s *fakeSink) Withdraw(kube.Scope) { s.do(func() { s.refused = 0 }) }

func (s *fakeSink) Open(kube.Scope, view.Stage) (caches.Handle, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.full {
		s.refused = 1
		return nil, caches.ErrScopeCap
	}
	s.refused = 0
	c := &fakeCache{sink: s}
	s.caches = append(s.caches, c)
	return c, nil
}

// String describes each open cache, as in "[a@1 b@2] watch_not_reopened stopped".
func (s *fakeSink) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []string
	for _, c := range s.caches {
		text := "unsynced"
		if c.contents != nil {
			var objects []string
			for key, state := range c.contents.All() {
				objects = append(objects, key+"@"+state.Version)
			}
			slices.Sort(objects)
			text = fmt.Sprint(objects)
		}
		text += when(c.resumed, "resumed") + when(c.condition.Cause() != "", string(c.condition.Cause())) +
			when(c.condition.Unobservable(), "blind") + when(c.condition.Hidden, "hidden") + when(c.condition.Stopped, "stopped") +
			when(c.presumed, "presumed") + when(c.condition.Incomplete, "incomplete") + when(c.stuck, "stuck") + when(c.condition.Habit != "", string(c.condition.Habit)+"?")
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func when(holds bool, word string) string {
	if holds {
		return " " + word
	}
	return ""
}

type fakeCache struct {
	caches.Handle            // nil: the tap calls no other methods
	sink                     *fakeSink
	contents                 *ledger.Table
	version                  string
	resumed, presumed, stuck bool
	condition                caches.Condition
}

func (c *fakeCache) Replace(t *ledger.Table, version string, _ time.Time) {
	c.sink.do(func() {
		if ledger.Newer(c.version, version) {
			c.sink.regressions++
		}
		c.contents = t
		c.version = version
		c.resumed = false
		c.presumed = false
	})
}

func (c *fakeCache) Repair(t *ledger.Table, version string, at time.Time) {
	c.Replace(ledger.CopyOf(t), version, at)
}

func (c *fakeCache) Resume(version string, at time.Time) {
	c.Replace(ledger.NewTable(), version, at)
	c.sink.do(func() { c.resumed = true })
}

func (c *fakeCache) Presume(version string, at time.Time) {
	c.Replace(ledger.NewTable(), version, at)
	c.sink.do(func() { c.presumed = true })
}

func (c *fakeCache) Put(key string, s ledger.State, size int, at time.Time) {
	if c.sink.panics {
		panic("a bug")
	}
	if c.sink.stuck != nil {
		<-c.sink.stuck
	}
	c.sink.do(func() { c.contents.Put(key, s, size) })
	c.Progress(s.Version, at)
}

func (c *fakeCache) Delete(key, version string, at time.Time) {
	c.Put(key, ledger.State{}, 0, at)
	c.Progress(version, at)
}

func (c *fakeCache) Progress(version string, _ time.Time) { c.sink.do(func() { c.version = version }) }
func (c *fakeCache) TakeBackUnread()                      { c.sink.do(func() { c.sink.takeBacks++ }) }
func (c *fakeCache) Rewatch(time.Time)                    {}
func (c *fakeCache) SetDoubt(ledger.Doubt)                {}
func (c *fakeCache) DropIdleDoubt() bool                  { return false }
func (c *fakeCache) SetRead(_ time.Time, stuck bool)      { c.sink.do(func() { c.stuck = stuck }) }
func (c *fakeCache) SetCondition(to caches.Condition)     { c.sink.do(func() { c.condition = to }) }

func (c *fakeCache) Copy(maxObjects int) (contents *ledger.Table, version string, notes ledger.Notes) {
	c.sink.do(func() {
		if c.contents != nil && !c.resumed && !c.presumed && c.contents.Len() <= maxObjects {
			contents = ledger.CopyOf(c.contents)
			version = c.version
		}
	})
	return contents, version, notes
}

func (c *fakeCache) TakeBackSome()                                       { c.TakeBackUnread() }
func (c *fakeCache) Merge(t *ledger.Table, version string, at time.Time) { c.Replace(t, version, at) }
func (c *fakeCache) MayHaveTaken(*ledger.Table, string, bool, time.Time) {}
func (c *fakeCache) Recall(ledger.Notes)                                 {}
func (c *fakeCache) Differences() map[string]ledger.State                { return nil }
func (c *fakeCache) MayHaveRead()                                        {}

func (c *fakeCache) StaleSince() (onset time.Time, confirmed bool) {
	c.sink.do(func() { onset = c.sink.staleSince })
	return onset, !onset.IsZero()
}

// Differs takes an object named "wrong" for one that the cluster does not have.
func (c *fakeCache) Differs() (differs bool) {
	c.sink.do(func() { differs = c.contents != nil && c.contents.Get("wrong").Exists() })
	return differs
}

func (c *fakeCache) Unserved() (gone bool) {
	c.sink.do(func() { gone = c.sink.unserved })
	return gone
}

func (c *fakeCache) Close() {
	c.sink.do(func() { c.sink.caches = slices.DeleteFunc(c.sink.caches, func(o *fakeCache) bool { return o == c }) })
}

// bench plays both the client and the API server around a tracker, on a fake clock.
type bench struct {
	t       *testing.T
	sink    *fakeSink
	tracker *tracker
	running context.Context
	header  http.Header
	http2   bool
	// impersonate is the user in whose name requests are made, if any.
	impersonate string
	// resource is what requests ask for, if not nodes.
	resource string
}

func onBench(t *testing.T, cfg spec.Tap, play func(*bench)) {
	t.Helper()
	if cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		b := &bench{t: t, sink: &fakeSink{}, running: ctx, header: http.Header{"Content-Type": {"application/json"}}}
		b.tracker = newTracker(cfg, b.sink, func() {}, quiet)
		b.tracker.saver.restore()
		b.connection(http.StateNew, http.StateActive)
		go every(ctx, reviewInterval, b.tracker.review)
		defer b.tracker.close()
		defer stop()
		play(b)
	})
}

func (b *bench) connection(states ...http.ConnState) {
	for _, state := range states {
		b.tracker.traffic.connectionChanged(nil, state)
	}
}

// reconnectAfter leaves the subject with no connection for a while.
func (b *bench) reconnectAfter(d time.Duration) {
	b.connection(http.StateHijacked)
	time.Sleep(d)
	b.connection(http.StateActive)
}

// after lets time pass, and checks the caches.
func (b *bench) after(d time.Duration, want string) {
	b.t.Helper()
	time.Sleep(d + reviewInterval)
	b.now(want)
}

// now checks the caches without waiting for a review.
func (b *bench) now(want string) {
	b.t.Helper()
	synctest.Wait()
	if got := b.sink.String(); got != want {
		b.t.Fatalf("the caches are %q, want %q", got, want)
	}
}

func (b *bench) count(what string, counter *int, want int) {
	b.t.Helper()
	b.sink.do(func() {
		if *counter != want {
			b.t.Errorf("%s: got %d, want %d", what, *counter, want)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// exchange is one request, with the server's end of its reply.
type exchange struct {
	server   *io.PipeWriter
	hangUp   context.CancelFunc
	received chan string
}

func (b *bench) get(query string, code int) *exchange {
	b.t.Helper()
	from, to := io.Pipe()
	ctx, cancel := context.WithCancel(b.running)
	x := &exchange{server: to, hangUp: cancel, received: make(chan string, 1)}
	transport := proxy.Transport(roundTripper(func(r *http.Request) (*http.Response, error) {
		context.AfterFunc(r.Context(), func() { to.CloseWithError(context.Canceled) })
		return &http.Response{StatusCode: code, Header: b.header.Clone(), Body: from, ContentLength: -1}, nil
	}), quiet, b.tracker.observe)
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/v1/"+cmp.Or(b.resource, "nodes")+"?"+query, nil)
	r.Header.Set("Impersonate-User", b.impersonate)
	if b.http2 {
		r.ProtoMajor = 2
	}
	resp, err := transport.RoundTrip(r) //nolint:bodyclose // the reader below does
	if err != nil {
		b.t.Fatal(err)
	}
	go func() {
		all, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		x.received <- string(all)
	}()
	synctest.Wait()
	return x
}

func (x *exchange) send(frames ...string) *exchange {
	for _, frame := range frames {
		fmt.Fprint(x.server, frame)
	}
	synctest.Wait()
	return x
}

// end is the server ending the reply. It returns what the client got.
func (x *exchange) end() string {
	_ = x.server.Close()
	defer synctest.Wait()
	return <-x.received
}

func (x *exchange) drop() {
	x.hangUp()
	<-x.received
	synctest.Wait()
}

func (b *bench) list(query, version string, objects ...string) {
	b.t.Helper()
	b.page(query, version, "", objects...)
}

func (b *bench) page(query, version, next string, objects ...string) {
	b.t.Helper()
	items := make([]string, len(objects))
	for i, o := range objects {
		items[i] = object(o)
	}
	b.get(query, http.StatusOK).send(fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"continue":%q},"items":[%s]}`,
		version, next, strings.Join(items, ","))).end()
}

func (b *bench) watch(version string) *exchange {
	b.t.Helper()
	return b.get("watch=true&resourceVersion="+version, http.StatusOK)
}

// informer lists a@1 at version 5, and watches from there.
func (b *bench) informer() *exchange {
	b.t.Helper()
	b.list(firstList, "5", "a@1")
	return b.watch("5")
}

const (
	firstList     = "limit=500&resourceVersion=0"
	streamingList = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
	expiry        = `{"type":"ERROR","object":{"code":410}}` + "\n"
	initialEnd    = `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"5","annotations":{"k8s.io/initial-events-end":"true"}}}}`
)

func object(nameAtVersion string) string {
	name, version, _ := strings.Cut(nameAtVersion, "@")
	return fmt.Sprintf(`{"metadata":{"name":%q,"uid":"u","resourceVersion":%q}}`, name, version)
}

func event(kind, nameAtVersion string) string {
	return fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", kind, object(nameAtVersion))
}
