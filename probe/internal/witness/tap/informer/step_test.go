package informer

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

const testLimit = 10 * time.Second

// phaseChanges is the diagram in docs/architecture.md.
var phaseChanges = map[string][]string{
	"Unsynced to Restored": {"Loaded"},
	"Unsynced to Watching": {"WatchBegan", "SnapshotAccepted"},
	"Restored to Watching": {"WatchBegan", "SnapshotAccepted"},
	"Idle to Watching":     {"WatchBegan", "SnapshotAccepted"},
	"Watching to Idle":     {"WatchEnded"},
	"Unsynced to Closed":   {"Dropped"},
	"Watching to Closed":   {"Dropped", "ProcessRestarted"},
	"Restored to Closed":   {"Dropped", "ProcessRestarted", "RestartConfirmed", "RetentionChecked"},
	"Idle to Closed":       {"Dropped", "ProcessRestarted", "RestartConfirmed", "RetentionChecked"},
}

var phaseNames = []string{"Unsynced", "Restored", "Watching", "Idle", "Closed"}

// history plays random events to one informer. It carries out the actions on a model of the cache, and
// checks every step.
type history struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	now    time.Time
	state  State
	client habit.Client
	tries  Tries
	events []string
	// changes has each change of phase that was seen, with its event.
	changes map[string]bool

	// The rest is what the actions have done.
	condition   caches.Condition
	hasContents bool
	closed      bool
	// lastExpiry has the time of the last 410 for each kind of event.
	lastExpiry map[string]time.Time
	// expiriesWithoutList counts the 410s for an unknown cache that reached the client since its last list or heal.
	expiriesWithoutList int
}

func TestRandomEventsKeepTheInvariants(t *testing.T) {
	changes := map[string]bool{}
	for seed := range uint64(3000) {
		h := &history{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0),
			changes: changes, lastExpiry: map[string]time.Time{},
		}
		h.play()
	}
	for change, events := range phaseChanges {
		for _, event := range events {
			if !changes[change+" by "+event] {
				t.Errorf("no history went from %s by %s", change, event)
			}
		}
	}
}

func (h *history) require(holds bool, rule string) {
	if !holds {
		h.t.Fatalf("seed %d breaks the rule that %s\nevents: %s\nstate: %+v", h.seed, rule, strings.Join(h.events, ", "), h.state)
	}
}

func (h *history) step(event Event) {
	name := reflect.TypeOf(event).Name()
	h.events = append(h.events, name)
	before := h.state
	after, actions := Step(before, event, h.now)
	again, actionsAgain := Step(before, event, h.now)
	h.state = after
	h.require(after == again && reflect.DeepEqual(actions, actionsAgain), "the same input gives the same output")

	if before.Phase != after.Phase {
		change := phaseNames[before.Phase] + " to " + phaseNames[after.Phase]
		h.require(slices.Contains(phaseChanges[change], name), "the phase changes only as documented")
		h.changes[change+" by "+name] = true
	}
	h.applyToModel(event)
	for _, a := range actions {
		h.perform(a, name)
	}
	h.checkState()
	switch event.(type) {
	case Reviewed, Assessed:
		h.checkCondition()
	}
}

// applyToModel does to the model what has already happened when the tap sends an event.
func (h *history) applyToModel(event Event) {
	switch e := event.(type) {
	case Admitted:
		h.condition = caches.Condition{}
		h.hasContents = false
	case MemoryChecked:
		h.hasContents = h.hasContents && !e.Shed
	case HealOrdered:
		h.expiriesWithoutList = 0
	case WatchEnded:
		if e.Ending.Forced && e.Whole {
			h.expiriesWithoutList++
		}
	case ListKept, SnapshotAccepted:
		h.expiriesWithoutList = 0
	case WatchBegan:
		if e.Reading.Action == habit.TakeList || e.Reading.Action == habit.Presume {
			h.expiriesWithoutList = 0
		}
	}
}

func (h *history) perform(a Action, event string) {
	h.require(!h.closed, "nothing is done to a closed cache")
	switch a.Kind {
	case Replace, Repair:
		h.require(a.Contents != nil, "a cache is filled only from a list that has its objects")
		h.hasContents = h.hasContents || a.Kind == Replace
	case Presume:
		h.hasContents = true
	case Resume:
		h.hasContents = false
	case SetCondition:
		h.require(h.condition != h.state.Reported, "a condition is not sent twice")
		h.condition = h.state.Reported
	case SetDoubt:
		endsDoubt := a.Doubt.Until.IsZero()
		h.require(endsDoubt || h.state.Doubt != "" || h.state.Phase == Restored, "a doubt has a cause")
	case Close:
		h.closed = true
	case Assess:
		h.step(Assessed{Surroundings: h.surroundings()})
	case ExpireWatch:
		h.require(h.state.Phase == Watching, "only an open watch is ended")
		h.require(h.now.Sub(h.lastExpiry[event]) >= shortestHealWait, "410s of one kind are half a minute apart")
		h.require(h.expiriesWithoutList < maxExpiries, "a client that does not list after a 410 is left alone")
		h.lastExpiry[event] = h.now
	case ExpireNextWatch:
		h.require(h.expiriesWithoutList < maxExpiries, "a client that does not list after a 410 may resume")
	}
}

func (h *history) checkState() {
	s := &h.state
	h.require(h.closed == (s.Phase == Closed), "the cache is closed exactly when the informer is")
	h.require(h.condition == s.Reported, "the judge has the condition that the state says it has")
	if s.Phase == Unsynced || s.Phase == Closed {
		return
	}
	h.require(s.Contents != Empty, "an informer that has watched has been filled")
	h.require(h.hasContents == (s.Contents == Known), "the contents are known exactly when the cache has them")
	h.require(s.Uncertainty() != Certain || !s.NeedsList(), "a client is not made to list a cache that is known")
	h.require(s.Capacity == WithinLimits || !s.NeedsList(), "a client is not made to list what cannot be kept")
	if s.Phase == Watching {
		h.require(s.Process == Running && !s.CutOff(), "a watch shows that its process runs")
	}
}

// checkCondition has the rules that keep a view from being fresh without proof, or from vanishing.
func (h *history) checkCondition() {
	s, c := &h.state, h.condition
	h.require(s.Uncertainty() != Unreadable || c.Unobservable(), "an unreadable cache is not judged")
	h.require(s.Doubt == "" || c.Habit != "" || c.DoubtAll, "a doubt is reported")
	switch s.Phase {
	case Watching:
		h.require(!c.Hidden && !c.DoubtAll && !c.Stopped && !c.WitnessDown, "an informer with a watch has a view, and has not stopped")
	case Restored:
		h.require(c.Hidden || c.Habit != "", "a restored informer says why it cannot be blamed")
	}
	if s.Phase != Watching && h.now.Sub(s.EndedAt) > testLimit/2 {
		h.require(c.Failing || c.Unsynced || c.Reopening || c.Stopped, "an overdue watch is reported")
	}
}

func TestTheSavedTraitsKeepTheirFormat(t *testing.T) {
	const saved = `{"accept":"a","singleName":true,"reflector":true,"bare":true,"listed":true,"listStyle":"marked",` +
		`"stopped":true,"lostGhosts":true,"doubt":"watch_restarted"}`
	got, err := json.Marshal(Traits{
		Accept: "a", SingleName: true, Reflector: true, Bare: true, Listed: true, ListStyle: StyleMarked,
		Stopped: true, LostGhosts: true, Doubt: view.CauseWatchRestarted,
	})
	if err != nil || string(got) != saved {
		t.Errorf("got %s, %v", got, err)
	}
}

// Every informer is reviewed several times a second, and there can be thousands.
func TestAReviewThatChangesNothingAllocatesNothing(t *testing.T) {
	now := time.Unix(1e9, 0)
	s, _ := Step(New(WithinLimits, now), SnapshotAccepted{Watch: Watch{From: habit.StreamingList}}, now)
	allocations := testing.AllocsPerRun(10, func() {
		s, _ = Step(s, Reviewed{Surroundings: Surroundings{MaxStaleness: now.Sub(s.BeganAt)}}, now)
	})
	if allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}
