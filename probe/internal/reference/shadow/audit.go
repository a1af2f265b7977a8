package shadow

import (
	"context"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// auditBatch objects are picked at random and read in turn, so a small scope is covered in full.
	auditBatch = 64
	maxPins    = 1024
)

// doubt is a direct read that disagreed with the reference. Most are only changes in flight.
type doubt struct {
	key        string
	had, found ledger.State
	at         time.Time
}

// audit reads a slow sample of objects by name. Lists and watches all come from the API server's
// watch cache, so only this finds what that cache has got wrong for everyone.
func (s *Shadow) audit(ctx context.Context) {
	interval := func() time.Duration {
		s.mu.Lock()
		defer s.mu.Unlock()
		return pace.Around(s.strictest(30*time.Second, func(n Need) time.Duration { return n.Audit }))
	}
	timer := time.NewTimer(interval())
	defer timer.Stop()
	var batch []string
	for {
		select {
		case <-ctx.Done():
			return
		case d := <-s.doubts:
			s.resolve(ctx, d)
		case <-timer.C:
			if batch = s.refill(batch); len(batch) > 0 {
				// Read raises the doubt, and a failed read is the verifier's business.
				_, _ = s.Read(ctx, batch[0], false)
				batch = batch[1:]
			}
			timer.Reset(interval())
		}
	}
}

func (s *Shadow) refill(batch []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trust().Fault != "" {
		return nil
	}
	objects := s.ref.Objects()
	for len(batch) > 0 && !objects.Get(batch[0]).Exists() {
		batch = batch[1:]
	}
	if len(batch) == 0 {
		for key := range objects.All() {
			if batch = append(batch, key); len(batch) == auditBatch {
				break
			}
		}
	}
	return batch
}

// resolve corrects the reference if it is still unchanged after a later verification, and a second
// read finds the same as the first.
func (s *Shadow) resolve(ctx context.Context, d doubt) {
	for pause := time.Second / 2; ; pause = time.Second {
		if !pace.Sleep(ctx, pause, nil) {
			return
		}
		s.mu.Lock()
		changed, verified := s.ref.Objects().Get(d.key) != d.had, s.verified.After(d.at)
		if !changed {
			s.doubted = d.at
		}
		s.mu.Unlock()
		if changed {
			return
		}
		if verified {
			break
		}
		if pause < time.Second {
			s.verifyNow.Ring()
		}
	}
	again, err := s.fetch(ctx, d.key, d.had, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || again.State != d.found || s.ref.Objects().Get(d.key) != d.had || s.listing {
		return
	}
	s.repairs++
	s.log.Warn("A direct read contradicts our watch; correcting the reference")
	s.ref.Correct(d.key, d.found, time.Now())
	s.inspect(d.key, nil, s.lateStamp())
	if d.had.Exists() && len(s.pins) < maxPins {
		s.pins[d.key] = pin{wrong: d.had, right: d.found}
	}
	// What lost one event may have lost more.
	if s.repairs == 1 || time.Since(s.listedAt) > 5*s.limit() {
		s.relist()
	}
}
