package shadow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand" // not v2, so that the simulator can seed it
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	// replayTimeout is the least that earns a bookmark: the server sends one 2 s before the end.
	replayTimeout = 3 * time.Second
	// deafAfter is how long the main watch may stand still while a second one has more.
	deafAfter = 1500 * time.Millisecond
	// cacheTimeout is how long the API server waits for its watch cache before it lists from etcd instead.
	cacheTimeout = 3 * time.Second
)

var (
	errDeaf         = errors.New("our watch missed changes, and was reopened")
	errCacheBehind  = errors.New("the API server's watch cache is behind its storage")
	errContradicted = errors.New("a list differs from the reference, and no event says why")
)

// verifier is the state of the loop that proves the reference current.
type verifier struct {
	*Shadow
	// bookmarked is true once the server has shown that its bookmarks can reach a list's version.
	bookmarked bool
	failures   int
	backoff    wait.Backoff
	// earlyBy is the share of its interval by which the next verification comes early, to fall out of step with others.
	earlyBy float64
	// relistAfter spaces the lists that find a restore which storage has since overtaken.
	relistAfter time.Duration
}

// verifyInterval leaves room for one failed check within the limit.
func verifyInterval(limit time.Duration) time.Duration {
	return max(min(limit*9/20, (limit-4*time.Second)/2), time.Second)
}

// idleInterval applies while nothing has changed since the last verification. It leaves room for retries
// that fail quickly; after a slow one, verdicts are unknown for a moment.
func idleInterval(limit time.Duration) time.Duration {
	return max(limit-max(limit/6, 10*time.Second), verifyInterval(limit))
}

func newVerifier(s *Shadow) *verifier {
	return &verifier{Shadow: s, relistAfter: wait.Jitter(30*time.Minute, 2), earlyBy: rand.Float64() / 2}
}

// step verifies if that is due, and returns the pause before the next look.
func (v *verifier) step(ctx context.Context) time.Duration {
	if pause := v.untilDue(); pause > 0 {
		return pause
	}
	if !v.pool.beginCheck() {
		return pace.Around(time.Second / 2)
	}
	defer v.pool.endCheck()
	return v.attempt(ctx)
}

// untilDue returns how long the next verification can wait.
func (v *verifier) untilDue() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.needList || v.listing || v.streamErr != nil {
		return time.Second
	}
	if v.catchingUp || v.failures > 0 || !v.verified.After(v.mismatchAt) {
		return 0
	}
	interval := verifyInterval(v.limit())
	if !v.changedSince(v.verified) {
		interval = idleInterval(v.limit())
	}
	return max(time.Duration(float64(interval)*(1-v.earlyBy))-time.Since(v.verified), 0)
}

// attempt verifies once, records the result, and returns the pause before the next look.
func (v *verifier) attempt(ctx context.Context) time.Duration {
	began := time.Now()
	var listedAt time.Time
	var scale time.Duration
	v.Do(func() { listedAt, scale = v.listedAt, v.timeScale() })
	v.earlyBy = rand.Float64() / 20
	limited, cancel := context.WithTimeout(ctx, max(scale/3, 6*time.Second))
	defer cancel()
	head, bookmark, err := v.verify(limited, began)

	v.mu.Lock()
	defer v.mu.Unlock()
	switch code := kube.Code(err); {
	case ctx.Err() != nil, v.needList, v.listing, !v.listedAt.Equal(listedAt):
		// A list has taken over.
	case code == http.StatusGone, code == http.StatusNotFound, err == nil && (v.mayBeRestored || v.uncompared):
		v.relist()
	case errors.Is(err, errContradicted):
		v.repairs++
		v.log.Warn("A list contradicts our watch; listing again")
		v.relist()
	case err == nil:
		if ledger.Ordered(bookmark) {
			v.ref.Advance(bookmark) // or a quiet scope would fall out of the server's window
		}
		v.markVerified(began, head)
		if time.Since(listedAt) > v.relistAfter {
			v.relist()
		}
	default:
		v.failures++
		if v.failures == 1 {
			v.backoff = pace.NewBackoff(verifyInterval(scale))
		} else {
			v.setFailure(&v.verifyErr, fmt.Errorf("verify: %w", err))
		}
		return max(v.backoff.Step(), kube.RetryAfter(err))
	}
	v.failures = 0
	return time.Second / 2
}

// verify asks storage for its version, and then makes sure that we have every change up to it.
func (v *verifier) verify(ctx context.Context, began time.Time) (head, bookmark string, err error) {
	var before string
	var compare bool
	v.Do(func() {
		before = v.ref.Position()
		compare = v.isWorthComparing()
		if v.pending.began.IsZero() {
			v.pending.began = began
		}
	})
	page, err := v.firstPage(ctx, compare)
	if err != nil {
		return "", "", err
	}
	head = page.version
	if ledger.Newer(before, head) {
		return "", "", &kube.StatusError{Code: http.StatusGone}
	}
	var equal bool
	v.Do(func() {
		equal = page.equals(v.ref.Objects())
		v.uncompared = v.uncompared && !equal
		if v.pending.began.Equal(began) {
			v.pending = pendingCheck{began: began, head: head, answered: time.Now()}
		}
	})
	if equal {
		return head, "", nil
	}
	// Only a server that keeps its watch cache up with etcd can stream lists, or waits for that cache.
	cacheKeepsUp := !v.paged.Load() || time.Since(began) >= cacheTimeout
	if from := v.position(); !ledger.Reached(from, head) {
		bookmark, err = v.replay(ctx, from, head, v.bookmarked && cacheKeepsUp)
	}
	v.Do(func() {
		if err == nil && page.complete && !v.changedSince(began) {
			err = errContradicted
		}
		// The watch may have caught up with the page only now.
		v.uncompared = v.uncompared && !page.equals(v.ref.Objects())
	})
	return head, bookmark, err
}

// replay opens a second, short watch from our position. It either brings what the main watch has
// missed, or ends with a bookmark that shows that there was nothing.
func (v *verifier) replay(ctx context.Context, from, head string, mustReach bool) (bookmark string, err error) {
	watch, err := v.open(ctx, from, replayTimeout, false, wire.SkimWatch)
	if err != nil {
		return "", err
	}
	defer watch.close()
	opened := time.Now()
	var last, seen string
	for !ledger.Reached(seen, head) {
		event, err := watch.next()
		if errors.Is(err, io.EOF) && time.Since(opened) > replayTimeout/2 {
			if mustReach {
				return "", errCacheBehind
			}
			break // older servers, and resources with no watch cache, can offer no more than a full wait
		}
		if err != nil {
			return "", err
		}
		seen = event.Object.Version
		if event.Type == wire.Bookmark {
			bookmark = seen
		} else {
			last = seen
		}
	}
	v.bookmarked = v.bookmarked || ledger.Reached(bookmark, head)
	if last == "" {
		return bookmark, nil
	}
	return bookmark, v.awaitMain(ctx, from, last)
}

// awaitMain waits for the main watch to reach a version, and reopens it if it stands still.
func (v *verifier) awaitMain(ctx context.Context, from, version string) error {
	at, moved := from, time.Now()
	for time.Since(moved) < deafAfter && ctx.Err() == nil {
		now := v.position()
		if order, ordered := ledger.Compare(now, version); ordered && order >= 0 || !ordered && now != from {
			return nil
		}
		if now != at {
			at, moved = now, time.Now()
		}
		time.Sleep(20 * time.Millisecond)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.listing {
		v.log.Warn("Our watch has missed changes; reopening it")
		v.catchingUp = true
		v.interrupt()
	}
	return errDeaf
}
