package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func lifeOfAWidget() []*record {
	var clean []*record
	for seed := range uint64(2) {
		s := newScript(seed)
		s.put(byWorkload, widgets, "one", "{}")
		s.put(byController, pods, "first", "{}")
		s.put(byController, pods, "child", "{}")
		s.remove(byWorkload, "default/child")
		if seed == 0 {
			s.remove(byController, "default/first") // by chance, so it is no moment
		}
		clean = append(clean, s.record)
	}
	return clean
}

func TestPlanPutsTheBestMomentOfEachFaultFirst(t *testing.T) {
	trials, notes, err := plan(lifeOfAWidget(), &Options{Controller: "c", Resources: []string{"pods"}, Moments: 2, Delay: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, trial := range trials {
		got = append(got, trial.String())
	}
	want := []string{
		"lag on pods",
		"skip on pods at workload:delete:pods:1",
		"rewind on pods at workload:delete:pods:1",
		"crash on pods at controller:create:pods:1",
		"skip on pods at controller:create:pods:1",
		"rewind on pods at controller:create:pods:1",
		"crash on pods at controller:create:pods:2",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if text := strings.Join(notes, " "); !strings.Contains(text, "skip has 1 more") || !strings.Contains(text, "definition was not played") {
		t.Errorf("the notes do not say what was left out: %q", notes)
	}
}

func TestASkipLastsUntilTheObjectsNextEdit(t *testing.T) {
	trials, _, err := plan(lifeOfAWidget(), &Options{Controller: "c", Faults: []Fault{Skip}, At: "controller:create:pods:2", Moments: 1, Delay: time.Second})
	if err != nil || len(trials) != 1 || trials[0].delay != 2*time.Second {
		t.Errorf("got %+v, %v", trials, err)
	}
}

func TestPlanRefusesToTestNothing(t *testing.T) {
	for says, o := range map[string]Options{
		"only pods, widgets.example.com": {Resources: []string{"gadgets"}},
		"no moment never":                {At: "never"},
	} {
		if _, _, err := plan(lifeOfAWidget(), &o); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error with %q", err, says)
		}
	}
	if _, _, err := plan([]*record{newScript(1).record}, &Options{}); err == nil {
		t.Error("a run with no writes gave a plan")
	}
}
