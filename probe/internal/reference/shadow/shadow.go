package shadow

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/memory"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/fights"
)

// Shadow is the reference of one scope.
type Shadow struct {
	pool   *Pool
	scope  kube.Scope
	log    *slog.Logger
	fights *fights.Scope
	claim  *memory.Claim
	// budgeting starts and stops all other work, as the claim allows. stopFollowing is its own, and is nil
	// while the scope is not followed.
	budgeting           pace.Loop
	stopFollowing       func()
	verifying, auditing pace.Loop
	// getForbidden is when we last learnt that we may list but not get.
	getForbidden atomic.Pointer[time.Time]
	paged        atomic.Bool // streaming lists do not work on this server

	// mu guards the rest, and the ledgers that follow the reference.
	mu         sync.Mutex
	handles    []*Handle
	inspecting []*Handle // those whose inspector has seen the start of the current list
	ref        *ledger.Reference
	// corrections holds the states that a direct read has shown wrong, which a relist from the same
	// watch cache would bring back.
	corrections map[string]ledger.State
	deletions   map[string]Deletion

	interrupt context.CancelFunc // ends the current list or watch
	needList  bool
	listing   bool
	listedAt  time.Time
	// catchingUp is true while events may be a replay, and so older than they look.
	catchingUp bool
	// changedAt is when the reference last took a change, which was to lastChanged.
	changedAt   time.Time
	lastChanged string
	// mayBeRestored asks for a list, once the watch has replayed what it can.
	mayBeRestored bool
	// uncompared does the same, unless the next verification finds the reference equal to its page.
	uncompared bool
	watched    bool // a watch has been allowed
	pending    pendingCheck
	// mismatchAt is the time of a direct read that waits for a verification.
	mismatchAt time.Time
	// These wait for the audit. resumed is true once a watch has opened after a failure.
	mismatches []mismatch
	resumed    bool

	streamErr, verifyErr error
	verified             time.Time
	head                 string
	recovered            time.Time
	relists, repairs     uint64
}

func newShadow(p *Pool, scope kube.Scope) *Shadow {
	return &Shadow{
		pool: p, scope: scope, ref: ledger.NewReference(), needList: true, interrupt: func() {}, corrections: map[string]ledger.State{},
		fights: p.Fights.Scope(scope.GroupResource()),
		// Selectors can hold object names, so they stay out of the log.
		log: p.log.With("resource", scope.GroupResource().String(), "namespace", scope.Namespace),
	}
}

// Scope is what the shadow covers.
func (s *Shadow) Scope() kube.Scope { return s.scope }

// Fights is the shadow's part of Pool.Fights.
func (s *Shadow) Fights() *fights.Scope { return s.fights }

// Do runs use while the reference stands still. A ledger that follows the reference may be used only
// in this way. use must be quick, and must not call the shadow.
func (s *Shadow) Do(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}

// DoWithTrust is Do, for a caller that must know how far the reference can be relied on.
func (s *Shadow) DoWithTrust(use func(ledger.Trust)) {
	s.Do(func() { use(s.trust()) })
}

// Trust says how far the reference can be relied on.
func (s *Shadow) Trust() ledger.Trust {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trust()
}

func (s *Shadow) trust() ledger.Trust {
	trust := ledger.Trust{Verified: s.verified, Head: s.head, Limit: s.limit(), Recovered: s.recovered}
	if why := s.claim.WhyShed(); why != "" {
		trust.Fault = view.CauseMemoryLimit
		trust.Detail = why
		return trust
	}
	err := s.failure()
	switch code := kube.Code(err); {
	case err == nil && s.ref.HasListed():
		return trust
	case err == nil:
		trust.Fault = view.CauseStarting
		return trust
	case code == http.StatusNotFound:
		trust.Fault = view.CauseNotServed
	case code == http.StatusUnauthorized:
		trust.Fault = view.CauseReferenceUnauthorized
	case code == http.StatusForbidden:
		trust.Fault = view.CauseReferenceForbidden
		err = fmt.Errorf("%w: add the rule {apiGroups: [%q], resources: [%s], verbs: [get, list, watch]}", err, s.scope.Group, s.scope.Resource)
	default:
		trust.Fault = view.CauseReferenceBlind
	}
	trust.Detail = err.Error()
	return trust
}

// State describes the shadow, and says whether the resource is served at all.
func (s *Shadow) State(now time.Time) (state view.ShadowState, served bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	trust := s.trust()
	state = view.ShadowState{
		Up: trust.Fault == "" && now.Sub(s.verified) <= trust.Limit, LastVerified: s.verified,
		Detail: trust.Detail, Relists: s.relists, Repairs: s.repairs,
	}
	state.Blind = trust.Fault == view.CauseReferenceBlind || (trust.Fault == "" && !state.Up)
	if trust.Fault != view.CauseNotServed {
		state.Objects = s.ref.Objects().Len()
	}
	return state, trust.Fault != view.CauseNotServed
}

// HasWatched reports whether the API server has ever let the shadow watch.
func (s *Shadow) HasWatched() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watched
}

func (s *Shadow) position() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ref.Position()
}

func (s *Shadow) stateOf(key string) ledger.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ref.Objects().Get(key)
}

func (s *Shadow) changedSince(t time.Time) bool { return !s.changedAt.Before(t) }

func (s *Shadow) failure() error { return cmp.Or(s.streamErr, s.verifyErr) }

// setFailure records an error, or its end, in one of the two places for it.
func (s *Shadow) setFailure(place *error, err error) {
	before := s.failure()
	*place = err
	switch after := s.failure(); {
	case after != nil && (before == nil || kube.Code(before) != kube.Code(after)):
		s.log.Warn("The reference is blind", "err", withoutMessage(after))
	case after == nil && before != nil:
		s.recovered = time.Now()
		s.log.Info("The reference can see again")
	}
	s.tellHealth()
}

func (s *Shadow) tellHealth() {
	for _, h := range s.handles {
		if h.need.Health != nil && (s.failure() != nil || !s.catchingUp) {
			h.need.Health(s.verified, s.failure())
		}
	}
}

// withoutMessage drops the server's text where a field selector could put an object's name in it.
func withoutMessage(err error) error {
	if code := kube.Code(err); code == http.StatusForbidden {
		return &kube.StatusError{Code: code}
	}
	return err
}

// markVerified records that the reference had every change made before the given time.
func (s *Shadow) markVerified(at time.Time, head string) {
	if !s.verified.IsZero() && time.Since(s.verified) > s.limit() {
		s.recovered = time.Now() // whatever cut us off may have hit the subject too
	}
	s.verified, s.head = at, head
	s.catchingUp = false
	s.pending = pendingCheck{}
	s.setFailure(&s.verifyErr, nil)
}

// lateStamp dates a change that may have happened at any time since the last verification.
func (s *Shadow) lateStamp() ledger.Stamp {
	now := time.Now()
	return ledger.Stamp{Seen: now, Slack: min(max(now.Sub(s.verified), 1), ledger.AgeUnknown)}
}

func (s *Shadow) relist() {
	s.needList = true
	s.interrupt()
}

func (s *Shadow) limit() time.Duration {
	return cmp.Or(s.shortest(func(n Need) time.Duration { return n.Limit }), time.Minute)
}

// timeScale is what timeouts and the pauses after failures are fractions of.
func (s *Shadow) timeScale() time.Duration { return min(s.limit(), time.Minute) }

func (s *Shadow) auditInterval() time.Duration {
	return s.shortest(func(n Need) time.Duration { return n.Audit })
}

// shortest returns the least that any user asks for, or zero if none asks.
func (s *Shadow) shortest(of func(Need) time.Duration) (least time.Duration) {
	for _, h := range s.handles {
		if d := of(h.need); d > 0 && (least == 0 || d < least) {
			least = d
		}
	}
	return least
}
