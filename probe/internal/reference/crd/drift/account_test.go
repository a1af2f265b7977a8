package drift

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

func at(second int) time.Time { return time.Unix(1e9+int64(second), 0) }

// bounded makes a definition with fields f0, f1... that have these maximums.
func bounded(t *testing.T, maximums ...int) *model.Definition {
	t.Helper()
	var fields []string
	for i, maximum := range maximums {
		fields = append(fields, fmt.Sprintf(`"f%d":{"maximum":%d}`, i, maximum))
	}
	schema, err := model.ParseSchema([]byte(`{"properties":{` + strings.Join(fields, ",") + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	return &model.Definition{Versions: []model.Version{{Name: "v1", Served: true, Schema: schema}}}
}

// story is a history that begins at second 0 with two fields, and a subject that started before it.
type story struct {
	*testing.T
	history  History
	account  *Account
	uid      string
	evidence Evidence
}

func begin(t *testing.T) *story {
	s := &story{T: t, uid: "first"}
	s.account = NewAccount(&s.history)
	s.restart(-10)
	if change := s.write(0, 1, 1); change != nil {
		t.Fatalf("the first sighting is a change: %+v", change)
	}
	return s
}

func (s *story) see(sighting Sighting) *view.DefinitionChange {
	change := s.history.Record(sighting)
	s.account.Advance(change)
	return change
}

func (s *story) write(second int, maximums ...int) *view.DefinitionChange {
	return s.see(Sighting{Definition: bounded(s.T, maximums...), UID: s.uid, After: at(second), By: at(second)})
}

func (s *story) remove(second int) *view.DefinitionChange {
	return s.see(Sighting{After: at(second), By: at(second)})
}

func (s *story) restart(second int) {
	s.evidence.Start = Start{Earliest: at(second), Latest: at(second)}
}

// expect takes the drift, or "unknown", followed by " loosened" if it is.
func (s *story) expect(second int, want string) *view.Definition {
	s.Helper()
	state := s.account.State(s.evidence, at(second))
	got := state.Drift.String()
	if !state.DriftKnown {
		got = "unknown"
	}
	if state.Loosened {
		got += " loosened"
	}
	if got != want {
		s.Errorf("at second %d: got %q, want %q (%s)", second, got, want, state.Detail)
	}
	return state
}

func TestRevertEndsDriftAndRecordsTheWindow(t *testing.T) {
	s := begin(t)
	s.expect(5, "0s")
	if change := s.write(10, 9, 1); !change.Loosening || change.Window != 0 || change.Fields[0].Path != "f0" {
		t.Errorf("loosening: %+v", change)
	}
	before := s.expect(14, "4s loosened")
	if change := s.write(17, 1, 1); change.Loosening || change.Window != 7*time.Second {
		t.Errorf("revert: %+v", change)
	}
	after := s.expect(20, "0s")
	if after.Changes[view.ChangeSchema] != 2 || after.Loosenings != 1 || len(after.Recent) != 2 {
		t.Errorf("counters: %+v", after)
	}
	if before.Changes[view.ChangeSchema] != 1 || len(before.Recent) != 1 {
		t.Errorf("a published state was changed afterwards: %+v", before)
	}
}

func TestRevertingOneChangeLeavesTheAgeOfAnother(t *testing.T) {
	s := begin(t)
	s.write(10, 5, 1)
	s.write(15, 9, 1)
	s.write(20, 9, 0)
	s.expect(25, "15s loosened")
	if change := s.write(30, 1, 0, 1); change.Window != 20*time.Second {
		t.Errorf("a revert that also adds a field has window %s, want 20s", change.Window)
	}
	s.expect(35, "15s")
}

func TestEditingAnAddedFieldIsNoRevert(t *testing.T) {
	s := begin(t)
	s.write(10, 1, 1, 1)
	if change := s.write(20, 1, 1, 2); change.Window != 0 {
		t.Errorf("window %s, want none", change.Window)
	}
}

func TestRestartAndReceiptFollowOnlyEarlierChanges(t *testing.T) {
	for name, follow := range map[string]func(*story){
		"restart": func(s *story) { s.restart(15) },
		"receipt": func(s *story) { s.evidence.Received = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.write(10, 9, 1)
			s.write(20, 9, 0)
			follow(s)
			s.expect(25, "5s")
			s.restart(26)
			s.expect(27, "0s")
		})
	}
}

func TestASubjectThatStartedInTheWindowLacksTheRevert(t *testing.T) {
	s := begin(t)
	s.write(10, 9, 1)
	s.restart(11)
	s.expect(12, "0s")
	if change := s.write(13, 1, 1); change.Window != 3*time.Second {
		t.Errorf("window %s, want 3s", change.Window)
	}
	s.expect(20, "7s")
}

func TestUnknownStart(t *testing.T) {
	s := begin(t)
	s.evidence.Start = Start{Unknown: "no pod"}
	s.expect(5, "0s")
	s.write(10, 9, 1)
	if state := s.expect(15, "unknown loosened"); !strings.Contains(state.Detail, "no pod") {
		t.Errorf("no reason in %q", state.Detail)
	}
	s.write(20, 1, 1)
	s.expect(25, "0s")
}

func TestARestartBetweenTwoPollsIsUnknown(t *testing.T) {
	s := begin(t)
	s.restart(30)
	s.see(Sighting{Definition: bounded(t, 0, 1), After: at(0), By: at(60)})
	s.expect(70, "unknown")
	s.write(80, 0, 0)
	s.expect(90, "10s")
}

func TestDeletionAndRecreation(t *testing.T) {
	s := begin(t)
	if change := s.remove(10); !slices.Equal(change.Kinds, []view.ChangeKind{view.ChangeDeleted}) {
		t.Errorf("deletion: %+v", change)
	}
	if change := s.remove(11); change != nil {
		t.Errorf("a lasting absence is a change: %+v", change)
	}
	s.expect(15, "5s")
	s.uid = "second"
	if change := s.write(20, 1, 1); !slices.Equal(change.Kinds, []view.ChangeKind{view.ChangeRecreated}) || change.Window != 0 {
		t.Errorf("re-creation: %+v", change)
	}
	s.expect(25, "15s")

	s.uid = "third"
	change := s.write(30, 9, 1)
	if !slices.Equal(change.Kinds, []view.ChangeKind{view.ChangeSchema, view.ChangeRecreated}) || !change.Loosening {
		t.Errorf("an unseen re-creation with a looser schema: %+v", change)
	}

	s.remove(40)
	s.restart(45)
	s.expect(46, "0s")
	s.write(50, 1, 1)
	s.expect(55, "0s")
}

func TestPins(t *testing.T) {
	s := begin(t)
	s.evidence.Pin = bounded(t, 0, 1)
	if state := s.expect(5, "0s loosened"); len(state.PinDrift) != 1 || state.PinDrift[0].Path != "f0" {
		t.Errorf("drift older than we are: %+v", state.PinDrift)
	}
	s.write(10, 0, 1)
	if state := s.expect(15, "0s"); len(state.PinDrift) != 0 {
		t.Errorf("after the change to the pin: %+v", state.PinDrift)
	}
	s.write(20, 9, 1)
	s.restart(25)
	s.expect(30, "0s loosened")
	s.remove(40)
	if state := s.expect(41, "1s"); len(state.PinDrift) != 1 {
		t.Errorf("a pinned definition that is gone: %+v", state.PinDrift)
	}
}

func TestCapsKeepTheOnsetAndTheLoosening(t *testing.T) {
	s := begin(t)
	for i := range 100 {
		s.write(10+i, 1, 2+i)
	}
	state := s.expect(200, "3m10s loosened")
	if len(state.Recent) != MaxRecent || len(s.history.revisions) != MaxRevisions || state.Loosenings != 100 {
		t.Errorf("%d changes, %d revisions, %d loosenings", len(state.Recent), len(s.history.revisions), state.Loosenings)
	}
	s.write(300, slices.Repeat([]int{1}, 100)...)
	change := s.write(301, append(make([]int, 99), 2)...)
	if len(change.Fields) != MaxFields || change.MoreFields != 100-MaxFields || change.Fields[0].Path != "f99" {
		t.Errorf("%d fields and %d more, the first %+v", len(change.Fields), change.MoreFields, change.Fields[0])
	}
}

func managers(changes []view.DefinitionChange) string {
	var names []string
	for _, change := range changes {
		names = append(names, change.Manager)
	}
	return strings.Join(names, " ")
}

func (s *story) writeAs(manager string, second int, maximums ...int) {
	s.see(Sighting{
		Definition: bounded(s.T, maximums...), UID: s.uid, After: at(second), By: at(second),
		Writer: func([]view.ChangeKind) string { return manager },
	})
}

func TestOnlyThoseWhoseLooseningStandsAreNamed(t *testing.T) {
	s := begin(t)
	expect := func(loosenedBy, driftFrom string) {
		t.Helper()
		state := s.account.State(s.evidence, at(1000))
		if managers(state.LoosenedBy) != loosenedBy || managers(state.DriftFrom) != driftFrom {
			t.Errorf("loosened by %q and drifting from %q, want %q and %q",
				managers(state.LoosenedBy), managers(state.DriftFrom), loosenedBy, driftFrom)
		}
	}
	s.writeAs("opener", 10, 9, 1)
	s.writeAs("editor", 11, 9, 0)
	expect("opener", "opener editor")
	s.writeAs("halfway", 12, 5, 0)
	expect("opener", "opener editor")
	s.writeAs("widener", 13, 99, 0)
	for i := range 2 * MaxRecent {
		s.writeAs("noise", 20+i, 99, -i-1)
	}
	expect("opener widener", "opener editor")
	s.writeAs("closer", 100, 1, 1)
	s.writeAs("second", 101, 1, 2)
	expect("second", "second")

	s.writeAs("editor", 102, 0, 2)
	s.evidence.Pin = bounded(t, 1, 1)
	s.restart(200)
	expect("second", "")
}

func TestADefinitionFromBeforeWeStarted(t *testing.T) {
	const none, watching = -1, 100
	for name, c := range map[string]struct {
		started, written int
		edited, absent   bool
		want             string
	}{
		"edited under the subject":             {started: 10, written: 50, edited: true, want: "unknown"},
		"edited before the subject started":    {started: 60, written: 50, edited: true, want: "0s"},
		"edited, and the start is not known":   {started: none, written: 50, edited: true, want: "unknown"},
		"never edited, and no start is known":  {started: none, written: 50, want: "0s"},
		"made again under the subject":         {started: 10, written: 50, want: "unknown"},
		"installed by the subject as it began": {started: 49, written: 50, want: "0s"},
		"the subject started after us":         {started: 101, written: 110, edited: true, want: "0s"},
		"installed while we watched":           {started: 10, written: 110, absent: true, want: "0s"},
	} {
		for way, settle := range map[string]func(*story){
			"restart": func(s *story) { s.restart(130) },
			"receipt": func(s *story) { s.evidence.HoldsBase = true },
			"pin":     func(s *story) { s.evidence.Pin = bounded(t, 1, 1) },
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				s := &story{T: t, evidence: Evidence{Watching: at(watching)}}
				s.account = NewAccount(&s.history)
				if c.started != none {
					s.restart(c.started)
				}
				if c.absent {
					s.remove(watching)
				}
				s.see(Sighting{Definition: bounded(t, 1, 1), By: at(120), Written: at(c.written), Edited: c.edited})
				s.expect(120, c.want)
				settle(s)
				s.expect(140, "0s")
			})
		}
	}
}
