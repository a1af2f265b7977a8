package sim

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// protocol is how an informer reaches the tap. With webSocket, its lists go over HTTP/1.
type protocol string

const (
	http1     protocol = "HTTP/1"
	http2     protocol = "HTTP/2"
	webSocket protocol = "WebSocket"
)

// informerSetup describes one informer of the controller.
type informerSetup struct {
	library  library
	protocol protocol
	scope    scope
	// refillInterval is the time between the lists with which kubernetes-fluent-client repairs its cache.
	refillInterval time.Duration
	// retriesExpired makes Python try the same version once more after a 410, before it lists.
	retriesExpired bool
}

func (s informerSetup) String() string {
	return fmt.Sprintf("%s over %s on %s", s.library, s.protocol, s.scope)
}

// controller is one run of the subject's process.
type controller struct {
	*world
	host      *host
	ctx       context.Context
	cancel    context.CancelFunc
	informers []*informer
	// multiplexed is one HTTP/2 connection, and pooled has a connection for each open request.
	multiplexed, pooled *http.Transport
	// These are under the world's lock. killedAt is zero while the process runs.
	killedAt       time.Time
	reconcilerHung bool
	// diedBetweenBareWatches is true if a bare watch loop was waiting to try again after an error.
	diedBetweenBareWatches bool
}

func (w *world) startController() {
	if w.controller != nil && w.controller.diedBetweenBareWatches {
		time.Sleep(time.Until(w.controller.killedAt.Add(noticeableRestart)))
	}
	c := &controller{world: w, host: w.network.newHost()}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.pooled = c.newTransport()
	c.multiplexed = c.newTransport()
	c.multiplexed.ForceAttemptHTTP2 = true
	c.multiplexed.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 15 * time.Second} // as in client-go
	w.mu.Lock()
	defer w.mu.Unlock()
	for n, setup := range w.setup.informers {
		i := &informer{
			informerSetup: setup, controller: c, name: "informer " + strconv.Itoa(n+1),
			cache: map[string]*object{}, wrongSince: map[string]time.Time{}, changed: make(chan struct{}, 1),
		}
		c.informers = append(c.informers, i)
		i.compareAll()
		i.start()
	}
	if w.controller != nil {
		w.predecessors = append(w.predecessors, w.controller)
	}
	w.controller = c
}

func (c *controller) newTransport() *http.Transport {
	return &http.Transport{
		DialContext:         c.host.dial,
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.CurveP256}},
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true,
	}
}

func (w *world) killController() {
	c := w.controller
	w.locked(func() {
		if c.killedAt.IsZero() {
			c.killedAt = time.Now()
			c.diedBetweenBareWatches = slices.ContainsFunc(c.informers, func(i *informer) bool { return i.library == pythonBare && !i.watching })
		}
	})
	c.host.kill()
	c.cancel()
}

// informer is a cache, and the loop of a client library that fills it.
type informer struct {
	informerSetup
	*controller
	name string
	stop context.CancelFunc
	// changed wakes the reconciler.
	changed chan struct{}

	// The rest is under the world's lock.
	cache map[string]*object
	// wrongSince has each key on which the cache differs from storage, and since when it has without a break.
	wrongSince map[string]time.Time
	syncedAt   time.Time
	watching   bool
	// givesUp makes it stop for good when its watch ends.
	givesUp bool
}

func (i *informer) start() {
	ctx, stop := context.WithCancel(i.ctx)
	i.stop = stop
	go func() {
		// The informers of a process start close together, but not at once.
		if sleep(ctx, i.between(0, 300*time.Millisecond, i.name)) {
			i.library.run(ctx, i)
		}
	}()
	if i.scope.resource == deployments {
		go i.reconcile(i.ctx)
	}
}

// statusError is an answer other than success, or an error event.
type statusError int

func (e statusError) Error() string { return "status " + strconv.Itoa(int(e)) }

func codeOf(err error) int {
	code, _ := errors.AsType[statusError](err)
	return int(code)
}

var errUndecodable = errors.New("an object cannot be decoded")

func (i *informer) encoding() encoding {
	if i.library == controllerRuntime && i.scope.resource == configMaps {
		return protobufEncoding{}
	}
	return jsonEncoding{}
}

func (i *informer) newRequest(ctx context.Context, method, path string, body io.Reader) *http.Request {
	r, err := http.NewRequestWithContext(ctx, method, "https://"+tapAddress+path, body)
	i.must(err)
	r.Header.Set("User-Agent", i.library.userAgent())
	r.Header.Set("Accept", i.encoding().contentType())
	return r
}

func (i *informer) newRead(ctx context.Context, in scope, query url.Values) *http.Request {
	if in.selects {
		query.Set("labelSelector", selector)
	}
	return i.newRequest(ctx, http.MethodGet, in.path()+"?"+query.Encode(), nil)
}

func (i *informer) send(r *http.Request) (io.ReadCloser, error) {
	transport := i.pooled
	if i.protocol == http2 {
		transport = i.multiplexed
	}
	resp, err := transport.RoundTrip(r)
	if err != nil {
		i.tracef("%s fails: %v", i.name, err)
		return nil, err
	}
	if resp.StatusCode > http.StatusOK {
		_, _ = readAll(resp.Body) // so that the connection can be used again
		i.tracef("%s is refused with %d", i.name, resp.StatusCode)
		return nil, statusError(resp.StatusCode)
	}
	return resp.Body, nil
}

func readAll(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	return io.ReadAll(body)
}

func (i *informer) fetch(r *http.Request) ([]byte, error) {
	body, err := i.send(r)
	if err != nil {
		return nil, err
	}
	return readAll(body)
}

// list reads every page of a list.
func (i *informer) list(ctx context.Context, in scope, query url.Values) (page, error) {
	var whole page
	for {
		content, err := i.fetch(i.newRead(ctx, in, query))
		if err != nil {
			return page{}, err
		}
		p, err := i.encoding().decodePage(in.resource, content)
		i.must(err)
		for _, o := range p.objects {
			if o.undecodable && i.library.isGo() {
				return page{}, errUndecodable
			}
		}
		whole.objects = append(whole.objects, p.objects...)
		whole.version = p.version
		if p.next == "" {
			i.locked(func() { i.shownAt = time.Now() })
			return whole, nil
		}
		query = url.Values{"limit": query["limit"], "continue": {p.next}}
	}
}

// patch changes an object with no precondition but what the patch holds.
func (i *informer) patch(ctx context.Context, path, patch string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	r := i.newRequest(ctx, http.MethodPatch, path, strings.NewReader(patch))
	r.Header.Set("Content-Type", "application/merge-patch+json")
	r.Header.Set("Accept", jsonType)
	_, err := i.fetch(r)
	return err
}

// stream is an open watch at the client.
type stream struct {
	informer *informer
	body     io.ReadCloser
	buffered *bufio.Reader
	// keep undoes the closing of the stream when the informer is stopped.
	keep func() bool
}

func (i *informer) watch(ctx context.Context, query url.Values) (*stream, error) {
	query.Set("watch", "true")
	r := i.newRead(ctx, i.scope, query)
	if i.protocol == webSocket {
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", "websocket")
	}
	body, err := i.send(r)
	if err != nil {
		return nil, err
	}
	i.locked(func() { i.watching = true })
	s := &stream{informer: i, body: body, buffered: bufio.NewReader(body)}
	s.keep = context.AfterFunc(ctx, s.hangUp)
	return s, nil
}

// next returns io.EOF at an orderly end, and a statusError for an error event.
func (s *stream) next() (event, error) {
	i := s.informer
	read := i.encoding().unframe
	if i.protocol == webSocket {
		read = readSocketMessage
	}
	message, err := read(s.buffered)
	if err != nil {
		i.tracef("%s: its watch ends: %v", i.name, err)
		return event{}, err
	}
	e, err := i.encoding().decodeEvent(i.scope.resource, message)
	i.must(err)
	i.tracef("%s gets %s %s@%d %d", i.name, e.kind, e.object.key, e.object.version, e.code)
	switch {
	case e.kind == failed:
		return e, statusError(e.code)
	case e.object.undecodable && i.library.isGo():
		return e, errUndecodable
	default:
		return e, nil
	}
}

func (s *stream) hangUp() {
	if socket, upgraded := s.body.(io.Writer); upgraded {
		_, _ = io.WriteString(socket, clientClose) // the connection may be gone
	}
	s.body.Close()
}

func (s *stream) close() {
	s.keep()
	s.hangUp()
	i := s.informer
	i.locked(func() {
		i.watching = false
		if i.givesUp {
			i.stop()
		}
	})
}

// follow applies a watch's events to the cache until it ends, and closes it. version follows the events.
func (s *stream) follow(version *int) (events int, err error) {
	defer s.close()
	for ; ; events++ {
		e, err := s.next()
		if err != nil {
			return events, err
		}
		*version = e.object.version
		s.informer.apply(e)
	}
}

// reconcile records in each Deployment's status the generation that the cache holds.
func (i *informer) reconcile(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-i.changed:
		case <-retry:
		}
		retry = nil
		sleep(ctx, i.between(10*time.Millisecond, 500*time.Millisecond, i.name))
		for _, o := range i.unreconciled() {
			patch := fmt.Sprintf(`{"metadata":{"uid":%q},"status":{"observedGeneration":%d}}`, o.uid, o.generation)
			if err := i.patch(ctx, o.path()+"/status", patch); err != nil && codeOf(err) == 0 {
				retry = time.After(3 * time.Second)
				break
			}
		}
	}
}
