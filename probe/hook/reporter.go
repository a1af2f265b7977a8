package hook

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	reportInterval = 100 * time.Millisecond
	redialInterval = 500 * time.Millisecond
	tidyInterval   = time.Second
)

// clock returns the time since the process started. It is monotonic, so setting the date moves nothing.
type clock func() time.Duration

// reporter keeps the running informers, and the connection on which they are reported.
type reporter struct {
	process string
	// program is the name under which the API server records the process's writes, unless they give another.
	program    string
	clock      clock
	lastID     atomic.Uint64
	work       *work
	search     *search
	firstCalls firstCalls
	unstarted  unstarted
	election   election
	// readsOff is set by a sidecar that does not want reads counted.
	readsOff atomic.Bool

	mu       sync.Mutex
	trackers []*tracker
}

func newReporter(start time.Time) *reporter {
	r := &reporter{process: rand.Text(), clock: func() time.Duration { return time.Since(start) }}
	r.work = &work{reporter: r}
	r.search = &search{reporter: r, requesters: map[uint64]*requester{}}
	return r
}

func (r *reporter) newView(stage string, t *table) *view {
	return &view{id: r.lastID.Add(1), stage: stage, table: t}
}

func (r *reporter) add(t *tracker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trackers = append(r.trackers, t)
}

func (r *reporter) list() []*tracker {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.trackers)
}

// refresh updates every tracker, forgets the finished ones and returns the rest.
func (r *reporter) refresh() []*tracker {
	for _, t := range r.list() {
		t.refresh()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trackers = slices.DeleteFunc(r.trackers, (*tracker).finished)
	return slices.Clone(r.trackers)
}

func (r *reporter) run(ctx context.Context, socket string) {
	// Deleted objects are let go on a goroutine that a slow sidecar cannot hold up.
	go every(ctx, tidyInterval, func() bool {
		r.refresh()
		r.work.scan(r.clock())
		r.unstarted.tidy()
		return true
	})
	var logged string
	every(ctx, redialInterval, func() bool {
		// A process with no informer, such as the same binary run with --help, must not pass for a restart.
		if len(r.list()) == 0 && !r.election.standsBy(r.clock()) {
			return true
		}
		// An absent sidecar is not worth a log line: it shows in the sidecar's own metrics, or in their absence.
		err := r.connect(ctx, socket)
		needsUser := errors.Is(err, errRefused) || errors.Is(err, os.ErrPermission)
		if needsUser && err.Error() != logged {
			logged = err.Error()
			utilruntime.HandleError(fmt.Errorf("stalewatch hook: report to %s: %w", socket, err))
		}
		return true
	})
}

// connect reports until the connection fails.
func (r *reporter) connect(ctx context.Context, socket string) error {
	dialer := net.Dialer{Timeout: socketTimeout}
	conn, err := dialer.DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	s := newSession(r, timedWriter{conn})
	defer s.end()
	if err := s.greet(); err != nil {
		return err
	}
	in := newDecoder(conn)
	tooSlow := time.AfterFunc(socketTimeout, func() { _ = conn.Close() })
	s.wants, err = in.welcome()
	tooSlow.Stop()
	if err != nil {
		return err
	}
	r.readsOff.Store(!s.wants.Reads)
	go r.receive(in)
	if s.wants.Unseen {
		searching, stop := context.WithCancel(ctx)
		defer stop()
		s.startSearching(searching)
	}
	every(ctx, reportInterval, func() bool {
		err = s.report()
		return err == nil
	})
	return err
}

// receive reads what the sidecar says of divergent objects, until the connection ends.
func (r *reporter) receive(in decoder) {
	for {
		m, err := in.next()
		for _, t := range r.list() {
			reads := t.reads.Load()
			switch {
			case reads == nil:
			case err != nil:
				reads.setDivergent(nil)
			case m.Type == "divergent" && m.View == t.cached.id:
				reads.setDivergent(m.Objects)
			}
		}
		if err != nil {
			return
		}
	}
}

// every calls step at once and then at intervals, until it returns false or the context ends.
func every(ctx context.Context, interval time.Duration, step func() bool) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for step() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
