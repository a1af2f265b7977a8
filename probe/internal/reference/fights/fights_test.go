package fights

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const window = 5 * time.Minute

// world plays the API server's bookkeeping of who owns which field below spec.
type world struct {
	t        testing.TB
	detector *Detector
	scope    *Scope
	now      time.Time
	owners   map[string]map[string]string // by object and field
}

func newWorld(t testing.TB, resource string) *world {
	w := &world{t: t, detector: &Detector{}, now: time.Unix(1e6, 0), owners: map[string]map[string]string{}}
	w.detector.SetWindow(window)
	w.scope = w.detector.Scope(view.Resource{Name: resource})
	return w
}

// send takes each manager's fieldsV1.
func (w *world) send(kind wire.EventType, name, uid string, fields map[string]string) {
	var entries []string
	for manager, set := range fields {
		entries = append(entries, fmt.Sprintf(`{"manager":%q,"time":%q,"fieldsV1":%s}`, manager, w.now, set))
	}
	text := fmt.Sprintf(`{"type":%q,"object":{"metadata":{"name":%q,"uid":%q,"managedFields":[%s]}}}`, kind, name, uid, strings.Join(entries, ","))
	watch, _ := wire.NewWatch(strings.NewReader(text), "application/json")
	event, err := watch.Next()
	if err != nil {
		w.t.Fatal(err)
	}
	w.scope.Observe(name, event, w.now)
}

func (w *world) write(name, manager, field string) {
	if w.owners[name] == nil {
		w.owners[name] = map[string]string{}
	}
	w.owners[name][field] = manager
	owned := map[string]map[string]struct{}{}
	for field, owner := range w.owners[name] {
		if owned[owner] == nil {
			owned[owner] = map[string]struct{}{}
		}
		owned[owner]["f:"+field] = struct{}{}
	}
	fields := map[string]string{}
	for owner, set := range owned {
		text, _ := json.Marshal(set)
		fields[owner] = `{"f:spec":` + string(text) + `}`
	}
	w.send(wire.Modified, name, "u", fields)
}

// play takes writes such as "a:size", a second apart.
func (w *world) play(name, writes string) {
	for write := range strings.FieldsSeq(writes) {
		manager, field, _ := strings.Cut(write, ":")
		w.now = w.now.Add(time.Second)
		w.write(name, manager, field)
	}
}

func (w *world) contested() view.Finding {
	found, _ := w.detector.Contested([]*Scope{w.scope, w.scope}, window, w.now)
	return found
}

func TestABurstIsCountedApartUntilItGoesOn(t *testing.T) {
	w := newWorld(t, "widgets")
	for _, want := range []uint64{1, 0} {
		w.play("x", strings.Repeat("b:size a:size ", 4))
		w.now = w.now.Add(window / 4)
		if found, bursts := w.detector.Contested([]*Scope{w.scope}, window, w.now); found.Total() != 1 || bursts.Total() != want {
			t.Errorf("%d are contested, %d of them in a burst; want 1 and %d", found.Total(), bursts.Total(), want)
		}
	}
}

func TestAFightIsNamedAndClears(t *testing.T) {
	w := newWorld(t, "widgets")
	w.owners["x"] = map[string]string{"size": "a", "colour": "c"}
	w.play("x", strings.Repeat("b:size a:size ", 3))
	found := w.contested()
	if found.Total() != 1 || found.Examples[0].String() != "x; spec.size; a against b; 75.0 changes a minute" {
		t.Fatalf("got %v", found)
	}
	w.now = w.now.Add(window)
	if found := w.contested(); found.Total() != 0 {
		t.Errorf("a window later: %v", found)
	}
	w.play("x", "b:size a:size")
	if found := w.contested(); found.Total() != 0 {
		t.Errorf("one correction after an old fight: %v", found)
	}
}

func TestHealthyPatternsAreNoFight(t *testing.T) {
	for name, writes := range map[string]string{
		"a heartbeat":               strings.Repeat("a:beat ", 50),
		"separate fields":           strings.Repeat("a:size b:colour c:ready ", 20),
		"one handover":              strings.Repeat("a:size ", 9) + strings.Repeat("b:size ", 9),
		"a handover of many fields": "a:1 a:2 a:3 a:4 b:1 b:2 b:3 b:4",
		"two corrections of drift":  "a:other a:size a:size b:size a:size b:size a:size",
		"drift in different fields": "a:1 a:2 a:3 b:1 a:1 b:2 a:2 b:3 a:3",
	} {
		w := newWorld(t, "widgets")
		w.play("x", writes)
		if found := w.contested(); found.Total() != 0 {
			t.Errorf("%s: %v", name, found)
		}
	}
	w := newWorld(t, "events")
	w.play("x", strings.Repeat("a:count b:count ", 9))
	if found := w.contested(); found.Total() != 0 {
		t.Errorf("an Event: %v", found)
	}
}

// The detector may miss the first moves of an object that it knows nothing of, but never adds one.
func TestAgainstAModel(t *testing.T) {
	for seed := range uint64(60) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t, "widgets")
		w.play("x", "a:p a:q a:r")
		takes := map[string][]time.Time{}
		for range 30 {
			manager, field := string("abc"[random.IntN(3)]), string("pqr"[random.IntN(3)])
			w.now = w.now.Add(time.Duration(20+random.IntN(40)) * time.Second) // so that a window's moves all fit
			if w.owners["x"][field] != manager {
				takes[manager+field] = append(takes[manager+field], w.now)
			}
			w.write("x", manager, field)
			want := slices.ContainsFunc(slices.Collect(maps.Values(takes)), func(times []time.Time) bool {
				return len(times) >= 3 && w.now.Sub(times[len(times)-3]) < window
			})
			if found := w.contested(); found.Total() == 1 != want || want && len(found.Examples[0].Managers) < 2 {
				t.Fatalf("seed %d: got %v, want a fight: %v", seed, found, want)
			}
		}
	}
}

func TestDeletingWhatAnotherCreates(t *testing.T) {
	for uids, want := range map[string]uint64{"1 2 3 4": 1, "1 2 3": 0, "1 1 1 1 1 1": 0} {
		w := newWorld(t, "widgets")
		for uid := range strings.FieldsSeq(uids) {
			w.send(wire.Added, "x", uid, map[string]string{"maker": `{"f:spec":{}}`})
			w.send(wire.Deleted, "x", uid, nil)
		}
		found := w.contested()
		if found.Total() != want || want > 0 && !strings.HasPrefix(found.Examples[0].String(), "x; metadata.uid; maker; deleted and made again") {
			t.Errorf("UIDs %s: %v", uids, found)
		}
	}
}

func TestARemakeIsAFightOnlyIfOneSideAnswersTheOther(t *testing.T) {
	for name, c := range map[string]struct {
		lives, isAbsent time.Duration
		want            uint64
	}{
		"made again at once":   {time.Minute, time.Second, 1},
		"deleted at once":      {time.Second, time.Minute, 1},
		"whole passes":         {20 * time.Second, 15 * time.Second, 1},
		"wanted now and then":  {10 * time.Second, 55 * time.Second, 0},
		"wanted half the time": {40 * time.Second, 40 * time.Second, 0},
	} {
		w := newWorld(t, "widgets")
		var most uint64
		for uid := range 10 {
			w.send(wire.Added, "x", fmt.Sprint(uid), map[string]string{"maker": `{"f:spec":{}}`})
			most = max(most, w.contested().Total())
			w.now = w.now.Add(c.lives)
			w.send(wire.Deleted, "x", fmt.Sprint(uid), nil)
			w.now = w.now.Add(c.isAbsent)
		}
		if most != c.want {
			t.Errorf("%s: %d objects are contested", name, most)
		}
	}
}

func TestPathsShowNoValueAndElementsStayApart(t *testing.T) {
	element := func(name string) string {
		return `{"f:env":{"k:{\"name\":\"` + name + `\"}":{"f:value":{}}},"f:set":{"v:\"` + name + `\"":{}}}`
	}
	w := newWorld(t, "widgets")
	for i := range 10 {
		// Each drops its element as the other adds a different one.
		w.send(wire.Modified, "apart", "u", map[string]string{fmt.Sprint("m", i%2): element(fmt.Sprint("secret", i%2))})
		w.send(wire.Modified, "same", "u", map[string]string{fmt.Sprint("m", i%2): element("secret")})
	}
	if found := w.contested(); found.Total() != 1 || !slices.Equal(found.Examples[0].Fields, []string{"env[].value", "set[]"}) {
		t.Errorf("got %v", found)
	}
}

func TestMemoryIsBoundedAndWhatIsLeftOutIsCounted(t *testing.T) {
	w := newWorld(t, "widgets")
	// Objects that gain a manager, as every new Pod does, must not crowd a fight out.
	for i := range maxRecent + 6000 {
		w.send(wire.Added, fmt.Sprint("pod", i), "u", map[string]string{"a": `{"f:spec":{}}`})
		w.send(wire.Modified, fmt.Sprint("pod", i), "u", map[string]string{"a": `{"f:spec":{}}`, "b": `{"f:status":{}}`})
		if i%3000 == 0 {
			w.play("x", "a:size b:size")
		}
	}
	d := w.detector
	if found := w.contested(); found.Total() != 1 || d.Skipped() > 0 || d.bytes > candidateBytes+2*sweepBytes || len(d.marks.recent)+len(d.marks.older) > 2*maxRecent {
		t.Errorf("%v, %d skipped, %d bytes", found, d.Skipped(), d.bytes)
	}
	for i := range 3500 {
		for range 3 {
			w.write(fmt.Sprint("y", i), "a", "size")
			w.write(fmt.Sprint("y", i), "b", "size")
		}
	}
	if found := w.contested(); found.Total() < 1000 || len(found.Examples) != view.MaxExamples || d.Skipped() == 0 || d.bytes > maxBytes {
		t.Errorf("%d contested, %d skipped, %d bytes", found.Total(), d.Skipped(), d.bytes)
	}
	w.scope.Close()
	w.play("x", "a:size b:size a:size")
	if d.bytes != 0 || len(d.scopes) != 0 {
		t.Errorf("%d bytes are left", d.bytes)
	}
}

// passes has the managers in turn go over all objects. Each object has as much besides as a Deployment does.
func (w *world) passes(objects, count, ballast int, managers ...string) {
	rest := `{"f:metadata":{"f:` + strings.Repeat("x", ballast) + `":{}}}`
	for pass := range count {
		w.now = w.now.Add(10 * time.Second)
		for i := range objects {
			w.now = w.now.Add(time.Microsecond)
			w.send(wire.Modified, fmt.Sprint("o", i), "u", map[string]string{
				"creator": rest, managers[pass%len(managers)]: `{"f:spec":{"f:replicas":{}}}`,
			})
		}
	}
}

func TestALargerFightIsNoHarderToSee(t *testing.T) {
	for _, c := range []struct {
		objects, ballast, atLeast int
		managers                  []string
	}{
		{20, 3000, 20, []string{"a", "b"}},
		{200, 3000, 200, []string{"a", "b"}},
		{200, 3000, 200, []string{"a", "b", "c"}},
		{2000, 3000, 200, []string{"a", "b"}},
		{2*maxRecent + 2000, 0, 200, []string{"a", "b"}},
	} {
		w := newWorld(t, "deployments")
		w.passes(c.objects, 3*len(c.managers)+1, c.ballast, c.managers...)
		found, skipped := int(w.contested().Total()), w.detector.Skipped()
		if found < c.atLeast || (skipped > 0) != (found < c.objects) || w.detector.bytes > maxBytes {
			t.Errorf("%d objects, %d managers: %d found, %d skipped, %d bytes", c.objects, len(c.managers), found, skipped, w.detector.bytes)
		}
	}
}

func TestAFightOverManyFieldsOneAtATimeIsFound(t *testing.T) {
	for _, fields := range []int{1, 4, 9, 20} {
		w := newWorld(t, "widgets")
		for pass := range 12 {
			for field := range fields {
				w.play("x", fmt.Sprintf("%c:%d", "ab"[pass%2], field))
			}
			if found := w.contested(); pass >= 7 && (found.Total() != 1 || len(found.Examples[0].Fields) == 0) {
				t.Errorf("%d fields, after pass %d: %v", fields, pass, found)
			}
		}
	}
}

func FuzzMoves(f *testing.F) {
	f.Add(`{"f:spec":{".":{},"f:size":{},"f:l":{"k:{\"a\":1}":{"f:b":{}},"i:0":{}}}}`, `{"f:spec":{"f:size":{}}}`)
	f.Add(strings.Repeat(`{"f:a":`, 100), `[{"v:1":`)
	f.Fuzz(func(t *testing.T, first, second string) {
		own := func(manager, fields string) []wire.Ownership {
			return []wire.Ownership{{Manager: []byte(manager), Fields: []byte(fields)}}
		}
		if moves := movesBetween(own("a", first), own("a", second)); len(moves) > 0 {
			t.Errorf("a manager fights itself: %v", moves)
		}
		there, back := movesBetween(own("a", first), own("b", second)), movesBetween(own("b", second), own("a", first))
		if len(there) != len(back) || len(there) > 1 {
			t.Fatalf("%v, and back %v", there, back)
		}
		for _, m := range there {
			if len(m.fields) > maxFields || slices.ContainsFunc(m.fields, func(f field) bool { return len(f.path) > maxText }) {
				t.Errorf("too much is kept: %v", m)
			}
		}
	})
}
