package ledger

import (
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// restart returns a new ledger with a cache's contents, beside a reference that has only listed.
func (s *storage) restart(old *Cache, skipped []string) *Cache {
	objects := s.ref.objects
	s.ref = NewReference()
	c := NewCache(func(view.Lag) {})
	s.ref.Follow(c, s.now)
	c.Replace(CopyOf(old.held), old.position, s.now)
	c.Recall(Notes{Skipped: skipped})
	stamp := Stamp{Seen: s.now, Slack: AgeUnknown}
	for key, state := range objects.All() {
		s.ref.Item(key, state, stamp)
	}
	s.ref.EndList(s.head(), stamp)
	return c
}

func TestALostDeletionIsKnownAsLostAfterARestart(t *testing.T) {
	lose := func() (*storage, *Cache) {
		s := newStorage()
		s.write("lost", false)
		s.write("late", false)
		c := s.cache()
		s.write("lost", true)
		s.write("other", false, c)
		s.write("late", true)
		return s, c
	}
	t.Run("from what was proven before", func(t *testing.T) {
		s, c := lose()
		for range 2 {
			skipped := c.Skipped()
			if !slices.Equal(skipped, []string{"lost"}) {
				t.Fatalf("skipped: %q", skipped)
			}
			c = s.restart(c, skipped)
		}
		c.SetDoubt(Doubt{Until: s.now, ExceptSkipped: true})
		e := s.evidence(c)
		if !e.Overtaken || len(e.Keys) != 1 || e.Keys["lost"] != view.Ghost || len(e.AtRisk) != 1 {
			t.Errorf("overtaken: %t; blamed: %v; at risk: %v", e.Overtaken, e.Keys, e.AtRisk)
		}
	})
	t.Run("from the changes that follow", func(t *testing.T) {
		s, c := lose()
		c = s.restart(c, nil)
		if s.evidence(c).Overtaken {
			t.Fatal("the deletions may still be on their way")
		}
		s.now = s.now.Add(time.Minute)
		s.write("other", false, c)
		if !s.evidence(c).Overtaken {
			t.Error("a later change has arrived, and the deletions do not count as lost")
		}
	})
}
