package shadow

import (
	"maps"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// Deletion is an object that was deleted, and that finalizers keep in the cluster.
type Deletion struct {
	UID ledger.UID
	// Since is when the finalizers' work became due, on our clock.
	Since      time.Time
	Finalizers []wire.Finalizer
}

// Deletions returns the scope's held objects by key. Metadata is enough to know them, so every shadow
// does. The map may be read only within Do.
func (s *Shadow) Deletions() map[string]Deletion {
	s.pruneDeletions()
	return s.deletions
}

// pruneDeletions forgets the objects that a list or a direct read has found gone.
func (s *Shadow) pruneDeletions() {
	maps.DeleteFunc(s.deletions, func(key string, d Deletion) bool { return s.ref.Objects().Get(key).UID != d.UID })
}

// noteDeletion takes an object's latest state.
func (s *Shadow) noteDeletion(key string, o *wire.Object, seen time.Time) {
	held := o.Deletion()
	if held == nil {
		delete(s.deletions, key)
		return
	}
	uid := ledger.Fingerprint(o.UID)
	deletion, known := s.deletions[key]
	if !known || deletion.UID != uid {
		age := max(seen.Sub(s.pool.client.LocalTime(held.Requested)), 0)
		deletion = Deletion{UID: uid, Since: seen.Add(held.GracePeriod - age)}
	}
	deletion.Finalizers = held.Finalizers
	if s.deletions == nil {
		s.deletions = map[string]Deletion{}
	}
	s.deletions[key] = deletion
}
