package fights

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// content is an object that one manager has written. Its fields are the insides of JSON objects.
type content struct{ annotations, spec, status string }

func (c content) event(t testing.TB, name string) *wire.Event {
	owned := `"f:spec":{"f:size":{},"f:ports":{"k:{\"port\":1}":{}}},"f:status":{"f:ready":{}}`
	if c.annotations != "" {
		owned += `,"f:metadata":{"f:annotations":{".":{},"f:mode":{}}}`
	}
	const format = `{"type":"MODIFIED","object":{"kind":"Widget","metadata":{"name":%q,"annotations":{%s},` +
		`"managedFields":[{"manager":"manager","fieldsV1":{%s}}]},"spec":{%s},"status":{%s}}}`
	watch, _ := wire.NewWatch(strings.NewReader(fmt.Sprintf(format, name, c.annotations, owned, c.spec, c.status)), "application/json")
	event, err := watch.Next()
	if err != nil {
		t.Fatal(err)
	}
	return event
}

// hold gives the object x some content, and leaves it so for a while.
func (w *world) hold(c content, span time.Duration) {
	w.scope.Observe("x", c.event(w.t, "x"), w.now)
	w.now = w.now.Add(span)
}

func sized(n int) content { return content{spec: fmt.Sprintf(`"size":%d`, n)} }

func TestASettingThatKeepsReturningIsContested(t *testing.T) {
	const moment = 100 * time.Millisecond
	annotated, idle, bare := content{annotations: `"mode":"secret"`}, content{annotations: `"mode":"idle"`}, content{}
	for name, c := range map[string]struct {
		round func(w *world, n int)
		want  string
	}{
		"a flipped field":     {func(w *world, n int) { w.hold(sized(n%2), moment) }, "spec.size"},
		"a flipped list":      {func(w *world, n int) { w.hold(content{spec: fmt.Sprintf(`"ports":[%d]`, n%2)}, moment) }, "spec.ports"},
		"whole passes":        {func(w *world, n int) { w.hold(sized(n%2), 20*time.Second) }, "spec.size"},
		"after other changes": {func(w *world, n int) { w.hold(sized(max(20-n, n%2)), time.Second) }, "spec.size"},
		"beside a growing value": {func(w *world, n int) {
			w.hold(content{spec: fmt.Sprintf(`"revision":%d,"size":%d`, n, n%2)}, moment)
		}, "spec.size"},
		"with a status that follows": {func(w *world, n int) {
			for ready := range 4 {
				w.hold(content{spec: sized(n % 2).spec, status: fmt.Sprintf(`"ready":%d`, ready)}, moment)
			}
		}, "spec.size"},
		"an annotation that is removed each minute": {func(w *world, _ int) {
			w.hold(bare, moment)
			w.hold(annotated, time.Minute)
		}, "metadata.annotations.mode"},

		"a growing value":       {round: func(w *world, n int) { w.hold(sized(n), moment) }},
		"a flipped status":      {round: func(w *world, n int) { w.hold(content{status: fmt.Sprintf(`"ready":%d`, n%2)}, moment) }},
		"a few second thoughts": {round: func(w *world, n int) { w.hold(sized(n/4*2+n%2), moment) }},
		"an autoscaler":         {round: func(w *world, n int) { w.hold(sized(n%2), 45*time.Second) }},
		"a lock that is removed": {round: func(w *world, _ int) {
			w.hold(annotated, moment)
			w.hold(bare, 5*time.Second)
		}},
		"a lock that is set to idle": {round: func(w *world, _ int) {
			w.hold(annotated, moment)
			w.hold(idle, 5*time.Second)
		}},
		"a lock for two reconciles in a row": {round: func(w *world, _ int) {
			w.hold(annotated, moment)
			w.hold(bare, moment)
			w.hold(annotated, moment)
			w.hold(bare, 10*time.Second)
		}},
	} {
		w := newWorld(t, "widgets")
		for n := range 60 {
			c.round(w, n)
		}
		found := w.contested()
		if c.want == "" {
			if found.Total() > 0 {
				t.Errorf("%s: %v", name, found)
			}
		} else if found.Total() != 1 || !strings.HasPrefix(found.Examples[0].String(), "x; "+c.want+"; manager; set back") {
			t.Errorf("%s: %v", name, found)
		}
	}
}

func TestAReturnIsFoundAmongMoreChangingObjectsThanFit(t *testing.T) {
	w := newWorld(t, "widgets")
	for n := range 1200 {
		for other := range 2 {
			name := fmt.Sprint(n, "-", other)
			w.scope.Observe(name, sized(1).event(t, name), w.now)
		}
		if n < 100 {
			w.now = w.now.Add(250 * time.Millisecond)
		} else {
			w.hold(sized(n%2), 250*time.Millisecond)
		}
	}
	if found := w.contested(); found.Total() != 1 || len(w.detector.values.objects) > maxFollowed {
		t.Errorf("%v, with %d objects followed", found, len(w.detector.values.objects))
	}
}

func TestOnlyTheSoleManagerOfAFieldIsNamed(t *testing.T) {
	owners := []wire.Ownership{
		{Manager: []byte("a"), Fields: []byte(`{"f:spec":{"f:size":{},"f:template":{"f:image":{}}}}`)},
		{Manager: []byte("b"), Fields: []byte(`{"f:spec":{"f:sizes":{},"f:template":{"f:env":{}}}}`)},
	}
	for path, want := range map[string]string{"spec.size": "a", "spec.sizes": "b", "spec.template": "", "spec.other": ""} {
		if got := soleManager(owners, path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func BenchmarkAChangeThatIsNoFight(b *testing.B) {
	for _, objects := range []int{100, 10_000} {
		b.Run(fmt.Sprint(objects), func(b *testing.B) {
			w := newWorld(b, "widgets")
			event := content{annotations: `"mode":"a"`, spec: `"size":1,"ports":"` + strings.Repeat("x", 2000) + `"`}.event(b, "x")
			keys := make([]string, objects)
			for n := range keys {
				keys[n] = fmt.Sprint("ns/", n)
			}
			for n := 0; b.Loop(); n++ {
				w.now = w.now.Add(5 * time.Millisecond)
				w.scope.Observe(keys[n%objects], event, w.now)
			}
		})
	}
}
