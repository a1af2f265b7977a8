package shadow

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// follower is the state of the loop that lists and watches.
type follower struct {
	*Shadow
	whole    bool // an inspector needs whole objects
	paged    bool // streaming lists do not work on this server
	failures int
	rush     rush
}

func (s *Shadow) follow(ctx context.Context) {
	f := &follower{Shadow: s}
	for pause := time.Duration(0); pace.Sleep(ctx, pause, nil); {
		attempt, cancel := context.WithCancel(ctx)
		began := time.Now()
		err := f.attempt(attempt, cancel)
		if attempt.Err() != nil {
			err = nil // we ended it ourselves
		}
		cancel()
		pause = f.conclude(err, time.Since(began))
	}
}

// attempt lists if need be, and watches until the stream ends.
func (f *follower) attempt(ctx context.Context, cancel context.CancelFunc) error {
	f.mu.Lock()
	f.interrupt, f.listing, f.needList = cancel, f.needList, false
	listing := f.listing
	f.mu.Unlock()

	var watch *stream
	var err error
	if listing {
		if watch, err = f.list(ctx); err != nil {
			return err
		}
	}
	if watch == nil {
		f.mu.Lock()
		from := f.ref.Position()
		f.mu.Unlock()
		if watch, err = f.open(ctx, from, watchTimeout(), f.whole); err != nil {
			return err
		}
	}
	defer watch.Close()
	f.mu.Lock()
	f.setFailure(&f.streamErr, nil)
	f.mu.Unlock()
	return f.watch(watch)
}

func watchTimeout() time.Duration { return pace.Between(5*time.Minute, 10*time.Minute) }

func (f *follower) watch(watch *stream) error {
	for {
		event, err := watch.next()
		if err == nil {
			f.apply(event)
			continue
		}
		if kube.Code(err) != 0 || wire.Unreadable(err) {
			return err
		}
		// A broken stream is no failure yet: reopening it will tell.
		if !errors.Is(err, io.EOF) {
			f.mu.Lock()
			f.catchingUp = true
			f.mu.Unlock()
		}
		return nil
	}
}

func (f *follower) apply(event *wire.Event) {
	stamp := ledger.Stamp{Seen: time.Now()}
	o := &event.Object
	f.mu.Lock()
	defer f.mu.Unlock()
	if event.Type == wire.Bookmark {
		f.ref.Advance(o.Version)
		return
	}
	if f.mayBeBacklog(o.Version, stamp.Seen) {
		stamp = f.lateStamp()
	}
	stamp.MaybeLateBy = min(f.rush.note(stamp.Seen), stamp.Seen.Sub(f.verified))
	key, state, raw := kube.Key(o.Namespace, o.Name), stateOf(o), o.Raw
	if event.Type == wire.Deleted {
		state, raw = ledger.State{}, nil
	}
	delete(f.pins, key)
	f.ref.Event(key, state, o.Version, stamp)
	f.inspect(key, raw, stamp)
}

func (s *Shadow) inspect(key string, raw []byte, stamp ledger.Stamp) {
	for _, h := range s.inspecting {
		h.need.Inspector.Inspect(key, raw, stamp)
	}
}

// conclude records how an attempt ended, and returns the pause before the next.
func (f *follower) conclude(err error, lasted time.Duration) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.needList, f.listing = f.needList || f.listing, false
	limit, code := f.limit(), kube.Code(err)
	if lasted > 5*time.Second && f.streamErr == nil {
		f.failures = 0
	}
	f.failures++
	switch {
	case err == nil && f.failures == 1:
		return 0
	case err == nil:
		return pace.Backoff(f.failures-2, limit/6)
	case code == http.StatusGone:
		// Every sidecar gets this at the same moment when an API server restarts.
		f.needList = true
		return pace.Between(0, limit/10)
	}
	f.setFailure(&f.streamErr, err)
	// After an outage the storage may be an older one, and a resumed watch would not notice.
	f.needList, f.catchingUp = f.needList || code != http.StatusTooManyRequests, true
	pause := pace.Backoff(f.failures, limit/3)
	if code == 0 || code >= 500 {
		pause = pace.Backoff(f.failures, limit/12) + pace.Between(0, limit/10)
	}
	if status, ok := errors.AsType[*kube.StatusError](err); ok {
		pause = max(pause, status.RetryAfter)
	}
	return pause
}
