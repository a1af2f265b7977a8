package shadow

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// startTime is how long after an outage an API server may still be loading its roles.
const startTime = 20 * time.Second

// shortWait is how long a watch can wait to be opened before its first events count as late.
const shortWait = 100 * time.Millisecond

var errStarting = errors.New("the API server is starting, and refuses requests for now")

// watcher is the state of the loop that lists and watches.
type watcher struct {
	*Shadow
	whole bool // an inspector needs whole objects
	burst burstDetector
	taken int // objects so far
	// buffersWereFull is true if the last watch ended because the shared buffers could not hold its next event.
	buffersWereFull bool
	// releaseSlot frees the list slot in which that event is read.
	releaseSlot func()

	failures     int // attempts in a row that failed or ended early
	firstFailure time.Time
	lastOutage   time.Time // when the API server last gave no answer, or a server error
	backoff      wait.Backoff
}

func (s *Shadow) follow(ctx context.Context) {
	w := &watcher{Shadow: s}
	for pause := time.Duration(0); pace.Sleep(ctx, pause, nil); {
		if pause > 0 {
			w.Do(func() { w.catchingUp = true }) // a verification during the pause does not cover the rest of it
		}
		attempt, cancel := context.WithCancel(ctx)
		began := time.Now()
		events, err := w.connect(attempt, cancel)
		resumable := isPassing(err)
		err = w.explainRefusal(attempt, err)
		if err == nil {
			err = w.watch(events)
			resumable = kube.Code(err) == http.StatusTooManyRequests
		}
		interrupted := attempt.Err() != nil
		if interrupted {
			err = nil
		}
		cancel()
		pause = w.conclude(err, resumable, interrupted || time.Since(began) > 5*time.Second)
	}
}

// isPassing reports whether a watch that could not be opened may later be resumed from the same version.
func isPassing(err error) bool {
	switch kube.Code(err) {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable:
		return true
	default:
		return kube.Code(err) == 0 && !wire.Unreadable(err)
	}
}

// explainRefusal keeps a refusal from reading as our own fault while the API server starts, when it
// refuses everyone until it has loaded its roles.
func (w *watcher) explainRefusal(ctx context.Context, err error) error {
	code := kube.Code(err)
	if err != nil && ctx.Err() == nil && (code == 0 || code >= http.StatusInternalServerError) {
		w.lastOutage = time.Now()
	}
	if code != http.StatusForbidden && code != http.StatusUnauthorized {
		return err
	}
	if time.Since(w.lastOutage) < startTime || w.pool.serverIsStarting(ctx) {
		return errStarting
	}
	return err
}

// connect lists if need be, and returns a watch that carries on from there.
func (w *watcher) connect(ctx context.Context, cancel context.CancelFunc) (events *stream, err error) {
	var listing bool
	w.Do(func() {
		listing = w.needList
		w.interrupt = cancel
		w.listing, w.needList = listing, false
	})
	if listing {
		events, err = w.list(ctx)
	}
	if events == nil && err == nil {
		events, err = w.resume(ctx)
	}
	return events, err
}

// resume opens a watch from where the reference is. An event that the shared buffers could not hold is
// read in one of the slots for lists, so that it is sure to get through.
func (w *watcher) resume(ctx context.Context) (*stream, error) {
	asked := time.Now()
	if w.buffersWereFull {
		w.buffersWereFull = false
		w.releaseSlot = w.pool.lists.acquire(ctx)
	} else {
		release := w.pool.watches.acquire(ctx)
		defer release()
	}
	if time.Since(asked) > shortWait {
		w.Do(func() { w.catchingUp = true })
	}
	return w.open(ctx, w.position(), watchTimeout(), w.whole, wire.NewWatch)
}

func watchTimeout() time.Duration { return wait.Jitter(20*time.Minute, 1) }

// watch applies events until the stream ends.
func (w *watcher) watch(events *stream) error {
	defer events.close()
	w.Do(func() {
		if w.streamErr != nil {
			w.verifying.Wake()
			w.resumed = true
			w.auditing.Wake()
		}
		w.watched = true
		w.setFailure(&w.streamErr, nil)
	})
	if w.releaseSlot == nil {
		events.events.Within(&w.pool.largeEvents)
	}
	for {
		event, err := events.next()
		if w.releaseSlot != nil {
			w.releaseSlot()
			w.releaseSlot = nil
			events.events.Within(&w.pool.largeEvents)
		}
		switch {
		case err == nil:
			w.apply(event)
			w.reserveMemory(&event.Object)
		case kube.Code(err) != 0 || wire.Unreadable(err):
			return err
		case errors.Is(err, io.EOF):
			return nil
		default:
			// A broken stream is no failure yet: reopening it will tell.
			w.buffersWereFull = errors.Is(err, wire.ErrBuffersFull)
			w.Do(func() { w.catchingUp = true })
			return nil
		}
	}
}

func (w *watcher) apply(event *wire.Event) {
	stamp := ledger.Stamp{Seen: time.Now()}
	o := &event.Object
	w.mu.Lock()
	defer w.mu.Unlock()
	if event.Type == wire.Bookmark {
		w.ref.Advance(o.Version)
		return
	}
	if w.mayBeBacklog(o.Version, stamp.Seen) {
		stamp = w.lateStamp()
	}
	if ledger.Reached(w.head, o.Version) {
		// The last verification took a quiet watch for proof that there was no such change.
		stamp.Slack = ledger.AgeUnknown
	}
	stamp.MaybeLateBy = w.maybeLateBy(w.burst.note(stamp.Seen), stamp.Seen)
	key, state, raw := kube.Key(o.Namespace, o.Name), stateOf(o), o.Raw
	if event.Type == wire.Deleted {
		state, raw = ledger.State{}, nil
		delete(w.deletions, key)
	} else {
		w.noteDeletion(key, o, stamp.Seen)
	}
	if !w.changedSince(w.verified) {
		w.verifying.Wake() // the scope is no longer idle
	}
	w.changedAt, w.lastChanged = stamp.Seen, key
	delete(w.corrections, key)
	w.ref.Event(key, state, o.Version, stamp)
	w.inspect(key, raw, stamp)
	w.fights.Observe(key, event, stamp.Seen.Add(-stamp.Slack))
}

func (s *Shadow) inspect(key string, raw []byte, stamp ledger.Stamp) {
	for _, h := range s.inspecting {
		h.need.Inspector.Inspect(key, raw, stamp)
	}
}

// conclude records how an attempt ended, and returns the pause before the next. lasted is true if
// the attempt ran for some time, or until we ended it.
func (w *watcher) conclude(err error, resumable, lasted bool) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.needList = w.needList || w.listing || (err != nil && !resumable)
	w.listing = false
	scale := w.timeScale()
	if w.failures == 0 || (lasted && w.streamErr == nil) {
		w.failures = 0
		w.backoff = pace.NewBackoff(scale / 3)
	}
	w.failures++
	// Every sidecar fails at the same moment when an API server restarts.
	spread := pace.UpTo(scale / 10)
	switch code := kube.Code(err); {
	case err == nil && w.failures == 1:
		return 0
	case err == nil:
		w.noteBreak() // the next watch replays what happens during the pause
		return min(w.backoff.Step(), scale/6)
	case code == http.StatusGone:
		return spread
	case code == 0 || code >= http.StatusInternalServerError:
		w.fail(err)
		return max(min(w.backoff.Step(), scale/12)+spread, kube.RetryAfter(err))
	default:
		w.fail(err)
		return max(w.backoff.Step(), kube.RetryAfter(err))
	}
}

func (w *watcher) fail(err error) {
	if w.streamErr == nil {
		w.firstFailure = time.Now()
	}
	// A verification finds an etcd restore only until storage has passed our version again. In a long
	// outage it may have, and a resumed watch would skip changes in silence.
	w.mayBeRestored = w.mayBeRestored || time.Since(w.firstFailure) > w.timeScale()/2
	w.noteBreak()
	w.setFailure(&w.streamErr, err)
}

// noteBreak is for a time without a watch. A small scope is cheap enough to check for a restore after any.
func (w *watcher) noteBreak() {
	w.uncompared = w.ref.Objects().Len() <= maxCompared
	w.catchingUp = true
}
