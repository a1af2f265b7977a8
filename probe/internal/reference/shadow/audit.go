package shadow

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// auditBatch objects are picked at random and read in turn, so a small scope is covered in full.
	auditBatch     = 64
	maxCorrections = 1024
	// maxMismatches wait at a time. Whoever cares about a further one reads it again.
	maxMismatches = 16
	// maxSharing scopes share one interval. More would leave each with next to no reads.
	maxSharing = 10
)

// mismatch is a direct read that disagreed with the reference. Most are only changes in flight.
type mismatch struct {
	key        string
	had, found ledger.State
	at         time.Time
}

// auditor reads a slow sample of objects by name. Lists and watches all come from the API server's
// watch cache, so only this finds what that cache has got wrong for everyone.
type auditor struct {
	*Shadow
	batch []string
	due   time.Time
}

// step does all that is waiting, and returns the pause before the next read of the sample.
func (a *auditor) step(ctx context.Context) time.Duration {
	var mismatches []mismatch
	var resumed bool
	a.Do(func() {
		mismatches, resumed = a.mismatches, a.resumed
		a.mismatches, a.resumed = nil, false
	})
	for _, m := range mismatches {
		a.resolve(ctx, m)
	}
	if resumed {
		a.rereadLastChange(ctx)
	}
	if time.Until(a.due) <= 0 {
		a.batch = a.refill(a.batch)
		if len(a.batch) > 0 {
			// Read reports a mismatch, and a failed read is the verifier's business.
			_, _ = a.Read(ctx, a.batch[0], false)
			a.batch = a.batch[1:]
		}
		a.due = a.nextAudit()
	}
	return time.Until(a.due)
}

func (s *Shadow) noteMismatch(m mismatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.mismatches) < maxMismatches {
		s.mismatches = append(s.mismatches, m)
		s.auditing.Wake()
	}
}

// nextAudit spaces this scope's reads so that the pool as a whole makes one in each interval.
func (s *Shadow) nextAudit() time.Time {
	sharing := max(s.pool.countAudited(), 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Add(pace.Around(cmp.Or(s.auditInterval(), time.Minute) * time.Duration(sharing)))
}

// rereadLastChange looks for an etcd restore during a short outage. If that undid any change in the
// scope, it undid the last.
func (s *Shadow) rereadLastChange(ctx context.Context) {
	var key string
	s.Do(func() {
		if s.auditInterval() > 0 {
			key = s.lastChanged
		}
	})
	if key != "" {
		_, _ = s.Read(ctx, key, false)
	}
}

// refill returns the keys that are next in turn, and none if the audit is off or has nothing to compare with.
func (s *Shadow) refill(batch []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trust().Fault != "" || s.auditInterval() == 0 {
		return nil
	}
	objects := s.ref.Objects()
	batch = slices.DeleteFunc(batch, func(key string) bool { return !objects.Get(key).Exists() })
	if len(batch) > 0 {
		return batch
	}
	for key := range objects.All() {
		batch = append(batch, key)
		if len(batch) == auditBatch {
			break
		}
	}
	return batch
}

// resolve corrects the reference if it is still unchanged after a later verification, and a second
// read finds the same as the first.
func (s *Shadow) resolve(ctx context.Context, m mismatch) {
	var verified, whole bool
	for asked := false; !verified; asked = true {
		if !pace.Sleep(ctx, time.Second/2, nil) || s.stateOf(m.key) != m.had {
			return
		}
		s.Do(func() {
			s.mismatchAt = m.at
			verified = s.verified.After(m.at)
			whole = len(s.inspecting) > 0
		})
		if !asked {
			s.verifying.Wake()
		}
	}
	again, err := s.fetch(ctx, m.key, m.had, whole)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || again.State != m.found || s.ref.Objects().Get(m.key) != m.had || s.needList || s.listing || whole != (len(s.inspecting) > 0) {
		return
	}
	s.repairs++
	s.changedAt = time.Now()
	s.log.Warn("A direct read contradicts our watch; correcting the reference")
	s.ref.Correct(m.key, m.found, time.Now())
	s.inspect(m.key, again.Object, ledger.Stamp{Seen: time.Now(), Slack: ledger.AgeUnknown})
	if m.had.Exists() && len(s.corrections) < maxCorrections {
		s.corrections[m.key] = m.had
	}
	// What lost one event may have lost more.
	if s.repairs == 1 || time.Since(s.listedAt) > 5*s.limit() {
		s.relist()
	}
}
