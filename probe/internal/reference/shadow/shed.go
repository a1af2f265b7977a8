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

// run follows the scope for as long as there is memory for it, and only counts its objects in between.
func (s *Shadow) run(ctx context.Context) {
	defer s.claim.Release()
	for ctx.Err() == nil {
		if s.claim.WhyShed() == "" {
			stop := pace.Go(s.follow, s.keepVerified, s.audit)
			s.claim.Await(ctx, true)
			stop()
		}
		if ctx.Err() != nil {
			return
		}
		s.Do(s.forget)
		stop := pace.Go(s.keepCounted)
		s.claim.Await(ctx, false)
		stop()
		s.Do(func() { s.streamErr = nil })
	}
}

func (s *Shadow) forget() {
	s.ref.Forget()
	for _, h := range s.handles {
		if forgetter, ok := h.need.Inspector.(ledger.Forgetter); ok {
			forgetter.Forget()
		}
	}
	s.corrections = map[string]ledger.State{}
	s.needList = true
	s.verifyErr = nil
	s.setFailure(&s.streamErr, errShed)
}

// keepCounted tells the budget how large the scope is, which a list of one object reveals unless it has
// a selector.
func (s *Shadow) keepCounted(ctx context.Context) {
	if s.scope.Selector != "" || s.scope.FieldSelector != "" {
		return
	}
	var interval time.Duration
	s.Do(func() { interval = s.timeScale() })
	for pause := time.Duration(0); pace.Sleep(ctx, pause, nil); pause = pace.Around(interval) {
		s.count(ctx, interval)
	}
}

func (s *Shadow) count(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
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

// askForRoom is called for each object that is taken in, with no lock held.
func (w *watcher) askForRoom(o *wire.Object) {
	w.taken++
	if w.taken%memory.Step != 0 {
		return
	}
	var objects int
	w.Do(func() { objects = w.ref.Objects().Len() })
	w.claim.Holds(objects, len(o.Namespace)+len("/")+len(o.Name))
}
