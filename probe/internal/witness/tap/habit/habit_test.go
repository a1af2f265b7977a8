package habit

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// question is one of the model's functions, with everything given but the client.
type question struct {
	about string
	ask   func(Client) Reading
}

// flags yields every setting of n booleans.
func flags(n int) [][]bool {
	var all [][]bool
	for bits := range 1 << n {
		set := make([]bool, n)
		for i := range set {
			set[i] = bits>>i&1 == 1
		}
		all = append(all, set)
	}
	return all
}

func allHabits() []spec.Habits {
	var all []spec.Habits
	for _, lists := range []spec.PlainLists{"", spec.PlainListsRead, spec.PlainListsRefill, spec.PlainListsStart} {
		for _, watches := range []spec.BareWatches{"", spec.BareWatchesKeep, spec.BareWatchesClear} {
			all = append(all, spec.Habits{PlainLists: lists, BareWatches: watches})
		}
	}
	return all
}

func allClients() []Client {
	var all []Client
	for _, habits := range allHabits() {
		for _, f := range flags(5) {
			all = append(all, Client{Habits: habits, Reflector: f[0], Impersonates: f[1], Named: f[2], StopsInformers: f[3]})
		}
	}
	return all
}

func allStarts() []Start {
	var all []Start
	for from := FromVersion; from <= StreamingList; from++ {
		for list := NoList; list <= OtherList; list++ {
			for earlier := NoCache; earlier <= Interrupted; earlier++ {
				all = append(all, Start{from, list, earlier, false}, Start{from, list, earlier, true})
			}
		}
	}
	return all
}

func allStops() []Stop {
	var all []Stop
	for _, f := range flags(10) {
		all = append(all, Stop{f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9]})
	}
	return all
}

func allQuestions() []question {
	var all []question
	add := func(about any, ask func(Client) Reading) {
		all = append(all, question{fmt.Sprintf("%T%+[1]v", about), ask})
	}
	for _, s := range allStarts() {
		add(s, func(c Client) Reading { return c.OnWatch(s) })
	}
	for _, s := range allStops() {
		add(s, func(c Client) Reading { return c.OnStop(s) })
	}
	for _, f := range flags(5) {
		tries := Tries{f[0], f[1], f[2], f[3], f[4]}
		add(tries, func(c Client) Reading { return c.OnTries(tries) })
		add(f, func(c Client) Reading { return c.OnListBesideWatch(Client{Reflector: f[0], Impersonates: f[1]}, f[2]) })
	}
	return all
}

func forEach(t *testing.T, check func(Client, question) bool) {
	t.Helper()
	questions := allQuestions()
	for _, c := range allClients() {
		for _, q := range questions {
			if !check(c, q) {
				t.Fatalf("%+v, asked %s, gives %+v", c, q.about, q.ask(c))
			}
		}
	}
}

func hasView(r Reading) bool { return r.Action != LeaveOut && r.Action != Mention }

func TestSettingsLeaveNoDoubt(t *testing.T) {
	forEach(t, func(c Client, q question) bool {
		settled := c.PlainLists != "" && c.BareWatches != "" && c.StopsInformers
		return !settled || q.ask(c).Doubt == ""
	})
}

func TestOneSettingRemovesEachDoubt(t *testing.T) {
	forEach(t, func(c Client, q question) bool {
		lists, watches, stops := c, c, c
		lists.PlainLists = spec.PlainListsRead
		watches.BareWatches = spec.BareWatchesKeep
		stops.StopsInformers = true
		return slices.ContainsFunc([]Client{lists, watches, stops}, func(told Client) bool { return q.ask(told).Doubt == "" })
	})
}

func TestNamingAResourceHidesNoCache(t *testing.T) {
	forEach(t, func(c Client, q question) bool {
		named := c
		named.Named = true
		return !hasView(q.ask(c)) || hasView(q.ask(named))
	})
}

func TestNamingAResourceBlamesNoHealthyHabit(t *testing.T) {
	blames := func(r Reading) bool { return hasView(r) && r.Doubt == "" }
	for _, c := range allClients() {
		c.Named = true
		for _, s := range allStops() {
			onPurpose := s.Closed && (c.StopsInformers || s.OthersWatched || s.Replaced)
			if onPurpose && blames(c.OnStop(s)) {
				t.Fatalf("%+v is blamed for %+v", c, s)
			}
		}
		mayPoll := !c.Reflector && (c.PlainLists == "" || c.PlainLists == spec.PlainListsRead)
		if mayPoll && blames(c.OnTries(Tries{Answered: true})) {
			t.Fatalf("%+v is blamed for polling", c)
		}
	}
}

func TestAnOrdinaryInformerNeedsNoSetting(t *testing.T) {
	for _, f := range flags(2) {
		c := Client{Reflector: f[0], Named: f[1]}
		for earlier := NoCache; earlier <= Interrupted; earlier++ {
			for start, want := range map[Start]Action{
				{From: FromVersion, List: SameScope, Earlier: earlier}: TakeList,
				{From: StreamingList, Earlier: earlier}:                TakeEvents,
				{From: FromVersion, Earlier: Ended}:                    Keep,
				{From: FromVersion, Earlier: Closed}:                   Keep,
			} {
				if got := c.OnWatch(start); got != (Reading{Action: want}) {
					t.Errorf("%+v, on %+v: %+v", c, start, got)
				}
			}
		}
		for _, died := range []Stop{{}, {Failed: true}, {Failed: true, SingleName: true}, {Renewed: true, SingleName: true}} {
			if got := c.OnStop(died); got != (Reading{Action: Keep}) {
				t.Errorf("%+v, on %+v: %+v", c, died, got)
			}
		}
		if got := c.OnTries(Tries{Refused: true}); got != (Reading{Action: JudgeEmpty}) {
			t.Errorf("%+v, without rights: %+v", c, got)
		}
		if !c.Relists(Unknown{Listed: true}) {
			t.Errorf("%+v would stay unknown after a restart of the tap", c)
		}
	}
}

func TestNoListCuresAnInformerOfClientGo(t *testing.T) {
	for _, c := range allClients() {
		for _, lister := range allClients() {
			if got := c.OnListBesideWatch(lister, true); c.Reflector && got != (Reading{Action: Keep}) {
				t.Fatalf("%+v, beside %+v: %+v", c, lister, got)
			}
		}
	}
}

func TestRequestsInAnothersNameAreNeverAnEmptyCache(t *testing.T) {
	for _, c := range allClients() {
		for _, f := range flags(5) {
			if got := c.OnTries(Tries{f[0], f[1], f[2], f[3], f[4]}); c.Impersonates && hasView(got) {
				t.Fatalf("%+v, on %v: %+v", c, f, got)
			}
		}
	}
}

func TestABareWatchRemovesNothingUnlessTheUserSaysSo(t *testing.T) {
	for _, c := range allClients() {
		for _, s := range allStarts() {
			holds := s.From == FromNothing && s.Earlier != NoCache && c.BareWatches != spec.BareWatchesClear
			if holds && c.OnWatch(s).Action == TakeEvents {
				t.Fatalf("%+v, on %+v, is taken to start afresh", c, s)
			}
		}
	}
}
