package shadow

import (
	"context"
	"errors"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/memory"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

var errShed = errors.New("there is too little memory for this scope")

// countTimeout is the longest that a count can keep a scope from being taken back.
const countTimeout = 10 * time.Second

// followBudget is a step of the loop that follows the scope for as long as there is memory for it. While
// there is none, it only counts the objects.
func (s *Shadow) followBudget(ctx context.Context) time.Duration {
	if s.claim.WhyShed() == "" {
		if s.stopFollowing == nil {
			s.Do(func() { s.streamErr = nil })
			s.startWork()
		}
		return pace.Never
	}
	s.stopWork()
	var interval time.Duration
	s.Do(func() {
		if !errors.Is(s.streamErr, errShed) {
			s.forget()
		}
		interval = s.timeScale()
	})
	// A list of one object reveals how large a scope is, unless it has a selector.
	if !s.claim.WantsCount() || s.scope.Selector != "" || s.scope.FieldSelector != "" {
		return pace.Never
	}
	s.count(ctx)
	return pace.Around(interval)
}

func (s *Shadow) startWork() {
	s.verifying.Start(time.Second, newVerifier(s).step)
	audit := &auditor{Shadow: s, due: s.nextAudit()}
	s.auditing.Start(time.Until(audit.due), audit.step)
	s.stopFollowing = pace.Go(s.follow)
}

func (s *Shadow) stopWork() {
	if s.stopFollowing == nil {
		return
	}
	s.verifying.Stop()
	s.auditing.Stop()
	s.stopFollowing()
	s.stopFollowing = nil
}

// stop ends all work for good.
func (s *Shadow) stop() {
	s.budgeting.Stop()
	s.stopWork()
	s.claim.Release()
}

func (s *Shadow) forget() {
	s.ref.Forget()
	for _, h := range s.handles {
		if forgetter, ok := h.need.Inspector.(ledger.Forgetter); ok {
			forgetter.Forget()
		}
	}
	s.corrections = map[string]ledger.State{}
	s.deletions = nil
	s.needList = true
	s.mismatches = nil
	s.verifyErr = nil
	s.streamErr = errShed // the budget logs it
	s.tellHealth()
}

// count tells the budget how large the scope is.
func (s *Shadow) count(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	query := s.scope.Query()
	query.Set("limit", "1")
	objects := 0
	meta, err := s.page(ctx, s.scope, query, false, func(*wire.Object) error {
		objects++
		return nil
	})
	if err == nil && (meta.Remaining > 0 || meta.Continue == "") {
		s.claim.Counted(objects + meta.Remaining)
	}
}

// reserveMemory is called for each object that is taken in, with no lock held.
func (w *watcher) reserveMemory(o *wire.Object) {
	w.taken++
	if w.taken%memory.Step != 0 {
		return
	}
	var objects int
	w.Do(func() { objects = w.ref.Objects().Len() })
	w.claim.Holds(objects, len(o.Namespace)+len("/")+len(o.Name))
}
