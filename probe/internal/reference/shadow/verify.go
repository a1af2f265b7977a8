package shadow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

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
)

var (
	errDeaf        = errors.New("our watch missed changes, and was reopened")
	errCacheBehind = errors.New("the API server's watch cache is behind its storage")
)

// verifier is the state of the loop that proves the reference current.
type verifier struct {
	*Shadow
	// bookmarked is true once the server has shown that its bookmarks can reach a list's version.
	bookmarked bool
}

// verifyInterval leaves room for one failed check within the limit.
func verifyInterval(limit time.Duration) time.Duration {
	return max(min(limit*9/20, (limit-4*time.Second)/2), time.Second)
}

func (s *Shadow) keepVerified(ctx context.Context) {
	v := &verifier{Shadow: s}
	// A restore that storage has since overtaken leaves no trace but in the objects themselves.
	relistAfter := pace.Between(30*time.Minute, 90*time.Minute)
	failures := 0
	for pause := time.Second; pace.Sleep(ctx, pause, s.verifyNow); {
		s.mu.Lock()
		limit, verified, listedAt := s.limit(), s.verified, s.listedAt
		if !s.needList && !s.listing && time.Since(listedAt) > relistAfter {
			s.relist()
		}
		busy, urgent := s.needList || s.listing, s.doubted.After(verified) || s.catchingUp
		s.mu.Unlock()
		interval := verifyInterval(limit)
		if busy {
			pause = time.Second
			continue
		}
		if early := interval*9/10 - time.Since(verified); early > 0 && !urgent {
			pause = early + pace.Between(0, interval/5)
			continue
		}
		err := v.verify(ctx, max(limit/3, 6*time.Second))
		if err == nil || ctx.Err() != nil {
			failures, pause = 0, time.Second/2
			continue
		}
		failures++
		pause = pace.Backoff(failures, interval)
		s.mu.Lock()
		if code := kube.Code(err); code == http.StatusGone || code == http.StatusNotFound {
			s.relist()
		} else if failures > 1 && s.listedAt.Equal(listedAt) {
			s.setFailure(&s.verifyErr, fmt.Errorf("verify: %w", err))
		}
		s.mu.Unlock()
	}
}

// verify asks storage for its version, and then makes sure that we have every change up to it.
func (v *verifier) verify(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	v.mu.Lock()
	before, listedAt := v.ref.Position(), v.listedAt
	if v.check.began.IsZero() {
		v.check.began = began
	}
	v.mu.Unlock()

	// The version is the same without the label selector, and finding it takes no scan.
	query := kube.Scope{FieldSelector: v.scope.FieldSelector}.Query()
	query.Set("limit", "1")
	meta, err := v.page(ctx, v.scope, query, false, func(*wire.Object) {})
	if err != nil {
		return err
	}
	if ledger.Newer(before, meta.Version) {
		return &kube.StatusError{Code: http.StatusGone}
	}
	v.mu.Lock()
	from, bookmark := v.ref.Position(), ""
	if v.check.began.Equal(began) {
		v.check.head, v.check.answered = meta.Version, time.Now()
	}
	v.mu.Unlock()
	if !ledger.Reached(from, meta.Version) {
		if bookmark, err = v.replay(ctx, from, meta.Version); err != nil {
			return err
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.listedAt.Equal(listedAt) && !v.needList && !v.listing {
		if ledger.Ordered(bookmark) {
			v.ref.Advance(bookmark) // or a quiet scope would fall out of the server's window
		}
		v.proven(began, meta.Version)
	}
	return nil
}

// replay opens a second, short watch from our position. It either brings what the main watch has
// missed, or ends with a bookmark that shows that there was nothing.
func (v *verifier) replay(ctx context.Context, from, head string) (bookmark string, err error) {
	watch, err := v.open(ctx, from, replayTimeout, false)
	if err != nil {
		return "", err
	}
	defer watch.Close()
	opened := time.Now()
	var last, seen string
	for !ledger.Reached(seen, head) {
		event, err := watch.next()
		if errors.Is(err, io.EOF) && time.Since(opened) > replayTimeout/2 {
			// Older servers, and resources with no watch cache, can offer no more than a full wait.
			if v.bookmarked && v.pool.bookmarksFollowLists(ctx) {
				return "", errCacheBehind
			}
			break
		}
		if err != nil {
			return "", err
		}
		if seen = event.Object.Version; event.Type == wire.Bookmark {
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
	for at, moved := from, time.Now(); time.Since(moved) < deafAfter; {
		now := v.position()
		if order, ordered := ledger.Compare(now, version); ordered && order >= 0 || !ordered && now != from {
			return nil
		}
		if now != at {
			at, moved = now, time.Now()
		}
		if !pace.Sleep(ctx, 20*time.Millisecond, nil) {
			break
		}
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

func (s *Shadow) position() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ref.Position()
}
