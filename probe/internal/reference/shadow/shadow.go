package shadow

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// Shadow is the reference of one scope.
type Shadow struct {
	pool      *Pool
	scope     kube.Scope
	log       *slog.Logger
	stop      func()
	verifyNow pace.Bell
	doubts    chan doubt
	// getForbidden is when we last learnt that we may list but not get.
	getForbidden atomic.Pointer[time.Time]

	// mu guards the rest, and the ledgers that follow the reference.
	mu         sync.Mutex
	handles    []*Handle
	inspecting []*Handle // those whose inspector has seen the start of the current list
	ref        *ledger.Reference
	// pins keeps a relist from a wrong watch cache from undoing what a direct read has corrected.
	pins map[string]pin

	interrupt context.CancelFunc // ends the current list or watch
	needList  bool
	listing   bool
	listedAt  time.Time
	// catchingUp is true while events may be a replay, and so older than they look.
	catchingUp bool
	check      check
	// doubted is the time of a direct read that waits for a verification.
	doubted time.Time

	streamErr, verifyErr error
	verified             time.Time
	head                 string
	recovered            time.Time
	relists, repairs     uint64
}

type pin struct{ wrong, right ledger.State }

func newShadow(p *Pool, scope kube.Scope) *Shadow {
	return &Shadow{
		pool: p, scope: scope, ref: ledger.NewReference(), needList: true, interrupt: func() {},
		// Selectors can hold object names, so they stay out of the log.
		log:       p.log.With("resource", scope.GroupResource().String(), "namespace", scope.Namespace),
		verifyNow: pace.NewBell(), doubts: make(chan doubt, 16), pins: map[string]pin{},
	}
}

// Scope is what the shadow covers.
func (s *Shadow) Scope() kube.Scope { return s.scope }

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
	err := s.failure()
	switch code := kube.Code(err); {
	case err == nil && s.ref.HasListed():
		return trust
	case err == nil:
		trust.Fault = view.CauseStarting
		return trust
	case code == http.StatusNotFound:
		trust.Fault = view.CauseNotServed
	case code == http.StatusForbidden, code == http.StatusUnauthorized:
		trust.Fault = view.CauseReferenceForbidden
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
	if trust.Fault != view.CauseNotServed {
		state.Objects = s.ref.Objects().Len()
	}
	return state, trust.Fault != view.CauseNotServed
}

func (s *Shadow) failure() error {
	if s.streamErr != nil {
		return s.streamErr
	}
	return s.verifyErr
}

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
}

// withoutMessage drops the server's text where a field selector could put an object's name in it.
func withoutMessage(err error) error {
	if code := kube.Code(err); code == http.StatusForbidden {
		return &kube.StatusError{Code: code}
	}
	return err
}

// proven records that the reference had every change made before the given time.
func (s *Shadow) proven(at time.Time, head string) {
	if !s.verified.IsZero() && time.Since(s.verified) > s.limit() {
		s.recovered = time.Now() // whatever blinded us may have hit the subject too
	}
	s.verified, s.head, s.catchingUp, s.check = at, head, false, check{}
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
	return s.strictest(time.Minute, func(n Need) time.Duration { return n.Limit })
}

func (s *Shadow) strictest(fallback time.Duration, of func(Need) time.Duration) time.Duration {
	var least time.Duration
	for _, h := range s.handles {
		if d := of(h.need); d > 0 && (least == 0 || d < least) {
			least = d
		}
	}
	if least == 0 {
		return fallback
	}
	return least
}
