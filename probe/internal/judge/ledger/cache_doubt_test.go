package ledger

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// storage writes to a reference, one second apart.
type storage struct {
	ref     *Reference
	now     time.Time
	version int
}

func newStorage() *storage {
	s := &storage{ref: NewReference(), now: time.Unix(1000, 0), version: 1}
	s.ref.EndList("1", Stamp{Seen: s.now})
	return s
}

func (s *storage) head() string { return strconv.Itoa(s.version) }

func (s *storage) cache() *Cache {
	c := NewCache(func(view.Lag) {})
	s.ref.Follow(c, s.now)
	c.Replace(CopyOf(s.ref.objects), s.head(), s.now)
	return c
}

// write creates, changes or deletes an object, and sends the event to the given caches.
func (s *storage) write(key string, deletes bool, to ...*Cache) {
	s.now = s.now.Add(time.Second)
	s.version++
	state := State{Version: s.head(), UID: s.ref.objects.Get(key).UID}
	switch {
	case state.UID == 0:
		state.UID = UID(s.version)
	case deletes:
		state = State{}
	}
	s.ref.Event(key, state, s.head(), Stamp{Seen: s.now})
	for _, c := range to {
		c.Put(key, state, s.head(), 0, s.now)
	}
}

func (s *storage) evidence(c *Cache) Evidence { return c.Evidence(Query{Now: s.now, Keys: true}) }

// A client's watch loses events, and it lists now and then. One that refills its cache from those lists
// and one that does not make the same traffic.
func TestDoubtBlamesOnlyWhatEveryReadingLacks(t *testing.T) {
	blamed, atRisk := 0, 0
	for seed := range uint64(300) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newStorage()
		reads, refills, repaired, doubted := s.cache(), s.cache(), s.cache(), s.cache()
		for range 40 {
			key, deletes := "k"+strconv.Itoa(random.IntN(4)), random.IntN(3) == 0
			switch random.IntN(6) {
			case 0:
				refills.Replace(CopyOf(s.ref.objects), s.head(), s.now)
				repaired.Repair(s.ref.objects, s.head(), s.now)
				doubted.SetDoubt(Doubt{Version: s.head(), Until: s.now})
			case 1, 2:
				s.write(key, deletes)
			default:
				s.write(key, deletes, reads, refills, repaired, doubted)
			}

			worst, best, got := s.evidence(reads), s.evidence(refills), s.evidence(doubted)
			for key := range got.Keys {
				if worst.Keys[key] == "" || best.Keys[key] == "" {
					t.Fatalf("seed %d: %s is blamed, and one reading has it right", seed, key)
				}
			}
			if got.Age() > min(worst.Age(), best.Age()) {
				t.Fatalf("seed %d: blamed for %s, but the readings lack %s and %s", seed, got.Age(), worst.Age(), best.Age())
			}
			if max(got.Since(got.Earliest), got.Since(got.AtRiskSince)) < worst.Age() {
				t.Fatalf("seed %d: passes for fresher than the %s that it may lack", seed, worst.Age())
			}
			for key, reason := range s.evidence(repaired).Keys {
				if best.Keys[key] == "" {
					t.Fatalf("seed %d: %s is still %s after a repair", seed, key, reason)
				}
			}
			blamed += len(got.Keys)
			atRisk += len(got.AtRisk)
		}
	}
	if blamed == 0 || atRisk == 0 {
		t.Errorf("%d objects were blamed, and %d at risk", blamed, atRisk)
	}
}

// A process freezes, and later goes on. The tap learns of each a moment afterwards.
func TestUnreadEventsCountAsIfNeverSent(t *testing.T) {
	for seed := range uint64(300) {
		random, s := rand.New(rand.NewPCG(seed, 1)), newStorage()
		write := func(to ...*Cache) { s.write("k"+strconv.Itoa(random.IntN(4)), random.IntN(3) == 0, to...) }
		sent, read := s.cache(), s.cache()
		sent.SetRead(s.now, false)
		for range random.IntN(10) {
			write(sent, read)
		}
		frozen := s.now.Add(time.Nanosecond)
		for range random.IntN(10) {
			write(sent)
		}
		sent.SetRead(frozen, true)
		got, want := s.evidence(sent), s.evidence(read)
		if !maps.Equal(got.Keys, want.Keys) || got.Age() != want.Age() || got.NotRead != (len(want.Keys) > 0) {
			t.Fatalf("seed %d: got %v for %s, want %v for %s", seed, got.Keys, got.Age(), want.Keys, want.Age())
		}
		sent.SetRead(s.now.Add(time.Nanosecond), false)
		if got := s.evidence(sent); len(got.Keys) > 0 || len(sent.inFlight.events) > 0 {
			t.Fatalf("seed %d: %v is left after the process has read everything", seed, got.Keys)
		}
	}
}

func TestEventsThatAreTakenBackStayLacked(t *testing.T) {
	for seed := range uint64(300) {
		random, s := rand.New(rand.NewPCG(seed, 2)), newStorage()
		write := func(to ...*Cache) { s.write("k"+strconv.Itoa(random.IntN(4)), random.IntN(3) == 0, to...) }
		sent, read := s.cache(), s.cache()
		sent.SetRead(s.now, false)
		for range random.IntN(10) {
			write(sent, read)
		}
		frozen := s.now.Add(time.Nanosecond)
		for range random.IntN(10) {
			write(sent)
		}
		sent.SetRead(frozen, true)
		sent.TakeBackUnread()
		sent.SetRead(s.now.Add(time.Second), false)
		if got, want := s.evidence(sent).Keys, s.evidence(read).Keys; !maps.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestAGapSaysWhatIsInDoubt(t *testing.T) {
	s := newStorage()
	c := s.cache()
	s.write("before", false)
	c.SetDoubt(Doubt{Version: s.head(), Until: s.now})
	s.write("after", false)
	for key, want := range map[string]bool{"before": true, "after": false} {
		if gap, _ := c.DiffOf(key); len(gap.Lacked) != 1 || gap.Doubted != want {
			t.Errorf("%s: %+v", key, gap)
		}
	}
}

func TestADoubtOfGhostsLeavesOtherChangesBlamed(t *testing.T) {
	s := newStorage()
	s.write("gone", false)
	s.write("changed", false)
	c := s.cache()
	s.write("gone", true)
	s.write("changed", false)
	c.SetDoubt(Doubt{Until: s.now, OnlyGhosts: true})
	e := s.evidence(c)
	if len(e.AtRisk) != 1 || e.AtRisk[0].Key != "gone" || !maps.Equal(e.Keys, map[string]view.Reason{"changed": view.Outdated}) {
		t.Errorf("at risk: %v; blamed: %v", e.AtRisk, e.Keys)
	}
	later := s.now.Add(time.Second)
	mattered := c.DoubtMatters(later)
	c.Put("gone", State{}, s.head(), 0, later)
	if !mattered || c.DoubtMatters(later) {
		t.Errorf("the doubt matters with the ghost: %t; without it: %t", mattered, c.DoubtMatters(later))
	}
}

func TestAResumedCacheIsNotSaidToLackWhatItMayHold(t *testing.T) {
	s := newStorage()
	s.write("old", false)
	resumedAt := s.head()
	s.write("old", false)
	c := s.cache()
	c.Resume(resumedAt, s.now)
	s.write("new", false)
	s.write("seen", false)
	c.Put("seen", s.ref.Objects().Get("seen"), s.head(), 0, s.now)
	s.write("seen", false)
	e := s.evidence(c)
	if !maps.Equal(e.Keys, map[string]view.Reason{"old": view.Behind, "new": view.Behind, "seen": view.Outdated}) {
		t.Fatalf("got %v", e.Keys)
	}
	for _, o := range e.Objects {
		if o.AgeAtLeast != (o.Key == "old") {
			t.Errorf("%+v", o)
		}
	}
}

func TestADoubtMattersUntilTheEventThatSettlesItIsRead(t *testing.T) {
	s := newStorage()
	s.write("a", false)
	c := s.cache()
	c.SetRead(s.now, false)
	s.write("a", true)
	c.SetDoubt(Doubt{Until: s.now, OnlyGhosts: true})
	s.write("a", false, c)
	later := s.now.Add(time.Second)
	if !c.DoubtMatters(later) {
		t.Error("the doubt ended, though the subject may never read the event that replaces its ghost")
	}
	c.SetRead(later, false)
	if c.DoubtMatters(later) {
		t.Error("the doubt outlasts the event")
	}
}

func TestAResumedCacheThatDoesNotReadADeletionStillHoldsTheObject(t *testing.T) {
	s := newStorage()
	s.write("a", false)
	resumedAt := s.head()
	s.write("a", true)
	c := s.cache()
	c.Resume(resumedAt, s.now)
	c.SetRead(s.now, false)
	c.Put("a", State{}, s.head(), 0, s.now)
	c.SetRead(s.now, true)
	c.TakeBackUnread()
	if got := s.evidence(c).Keys["a"]; got != view.Ghost {
		t.Errorf("the deleted object is %q", got)
	}
	s.write("a", false)
	if got := s.evidence(c).Keys["a"]; got != view.Replaced {
		t.Errorf("made again, the object is %q", got)
	}
}

func TestAGhostFromAnOldListIsForgottenOnceItsDeletionArrives(t *testing.T) {
	s := newStorage()
	s.write("a", false)
	oldList, listedAt := CopyOf(s.ref.objects), s.head()
	c := s.cache()
	s.write("a", true, c)
	c.Replace(oldList, listedAt, s.now)
	c.Put("a", State{}, s.head(), 0, s.now)
	if object, _ := c.DiffOf("a"); len(object.Lacked) > 0 {
		t.Errorf("the cache is right, and is said to lack %+v", object.Lacked)
	}
}

func TestAnOldListAddsToTheDoubtThatWasThere(t *testing.T) {
	for name, earlier := range map[string]func(*storage) Doubt{
		"of ghosts":    func(s *storage) Doubt { return Doubt{Until: s.now, OnlyGhosts: true} },
		"of a version": func(s *storage) Doubt { return Doubt{Version: s.head(), Until: s.now} },
	} {
		s := newStorage()
		s.write("a", false)
		c, oldVersion := s.cache(), s.head()
		s.write("a", true)
		c.SetDoubt(earlier(s))
		c.SetDoubt(Doubt{Version: oldVersion, Until: s.now})
		if e := s.evidence(c); len(e.Keys) > 0 || len(e.AtRisk) != 1 {
			t.Errorf("after a doubt %s, %v is blamed and %v is at risk", name, e.Keys, e.AtRisk)
		}
	}
}

func TestAGhostInDoubtIsBlamedOnlyFromWhenItWasMadeAgain(t *testing.T) {
	s := newStorage()
	s.write("a", false)
	c := s.cache()
	s.write("a", true)
	s.write("a", false)
	c.SetDoubt(Doubt{Until: s.now, OnlyGhosts: true})
	if e := s.evidence(c); !e.Oldest.Equal(s.now) {
		t.Errorf("the cache is blamed for %s", e.Age())
	}
}
