package status

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// written is an object whose spec and status were written in the given seconds.
func written(generation, edited, at int, status string) version {
	return version{generation: generation, edited: edited, written: at, status: status}
}

func scaled(v version) version {
	v.entries = `{"manager":"kubectl","subresource":"scale","fieldsV1":{"f:spec":{}}}`
	return v
}

func declared(manager string) spec.Status {
	return spec.Status{FieldManager: manager, ObservedGeneration: []spec.Field{
		{Path: "status.observedGeneration"}, {Path: "status.conditions[].observedGeneration"},
	}}
}

const (
	ready   = `"observedGeneration":1,"conditions":[{"status":"True","reason":"Done"}]`
	failed  = `"observedGeneration":1,"conditions":[{"status":"False","reason":"CreateError"}]`
	waiting = `"observedGeneration":1,"conditions":[{"status":"False","reason":"Waiting","lastTransitionTime":"2030-01-01T00:00:09Z"}]`
)

func TestStatusThatAnswersWithoutAGeneration(t *testing.T) {
	edited := written(2, 5, 1, ready)
	failedOn := func(generation int) string { return conditions(generation, "Ready=False/SyncFailed") }
	// The first version is listed, and the others arrive as events.
	for name, c := range map[string]struct {
		versions []version
		want     string
	}{
		"no answer":                     {[]version{edited}, lateByUs},
		"edited within the same second": {[]version{written(2, 5, 5, ready)}, lateByUs},
		"a failure, listed":             {[]version{written(2, 5, 5, failed)}, fresh},
		"a new condition, listed":       {[]version{written(2, 5, 9, waiting)}, fresh},
		"a new condition, watched":      {[]version{edited, written(2, 5, 5, waiting)}, fresh},
		"a condition, then a scaling":   {[]version{scaled(written(2, 5, 9, waiting))}, lateByUs},
		"a scaling, then a condition":   {[]version{scaled(edited), scaled(written(2, 5, 9, waiting))}, fresh},
		"never any generation":          {[]version{written(1, 5, 5, `"phase":"Broken"`)}, fresh},
		"a heartbeat, listed":           {[]version{written(2, 5, 9, ready+`,"beat":"2030-01-01T00:00:09Z"`)}, lateByUs},
		"a heartbeat, watched":          {[]version{edited, written(2, 5, 9, ready+`,"beat":"2030-01-01T00:00:09Z","count":7`)}, lateByUs},
		"an answer to an earlier edit":  {[]version{written(3, 5, 1, ready), written(3, 5, 9, `"observedGeneration":2,"phase":"Done"`)}, lateByUs},
		"a condition about an earlier generation": {
			[]version{edited, written(2, 5, 9, `"conditions":[{"status":"False","observedGeneration":1}]`)}, lateByUs,
		},
		"edited again after an answer": {[]version{edited, written(2, 5, 9, waiting), written(3, 9, 9, waiting)}, lateByUs},

		"a failure from before":         {[]version{written(2, 5, 4, failed)}, unchanged},
		"edited again while it fails":   {[]version{edited, written(2, 5, 6, failed), written(3, 9, 6, failed)}, unchanged},
		"failed just before an edit":    {[]version{written(1, 5, 5, failed), written(2, 5, 5, failed)}, unchanged},
		"another failure after an edit": {[]version{written(1, 1, 1, failed), written(2, 5, 1, failed), written(2, 5, 6, failed+`,"id":"b"`)}, fresh},
		"a failure that is reworded at each retry": {
			[]version{written(1, 1, 1, failed), written(1, 1, 2, failed+`,"id":"a"`), written(2, 5, 2, failed+`,"id":"a"`), written(2, 5, 6, failed+`,"id":"b"`)},
			unchanged,
		},
		"a success, and then an edit that only removes a field": {
			[]version{written(3, 5, 9, `"observedGeneration":2,"conditions":[{"type":"Ready","status":"True","lastTransitionTime":"2030-01-01T00:00:09Z"}]`)},
			lateByUs,
		},
		"a dated failure, then an edit":    {[]version{written(1, 1, 1, failedOn(1)), written(2, 5, 1, failedOn(1))}, lateByUs},
		"an earlier attempt fails late":    {[]version{written(2, 5, 1, begun(1)), written(2, 5, 9, failedOn(1))}, lateByUs},
		"a new failure with an old number": {[]version{edited, written(2, 5, 9, failedOn(1))}, unchanged},
		"a new failure beside an old condition": {
			[]version{edited, written(2, 5, 9, `"conditions":[{"status":"True","observedGeneration":1},{"status":"False","reason":"Failed"}]`)}, fresh,
		},
		"the controller is known to record the generations that fail": {
			[]version{written(1, 1, 0, ""), written(1, 1, 2, failed), written(2, 5, 2, failed)}, lateByUs,
		},
	} {
		if got := newBed(with(declared("ours"))).play(c.versions...).verdict(10 + limit); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestKubernetesLeavesTheGenerationOfAFailedCondition(t *testing.T) {
	target := witness.Target{Scope: kube.Scope{Group: "policy", Resource: "poddisruptionbudgets"}}
	b := newBed(target).play(done(1, 1), written(2, 5, 1, done(1, 1).status), written(2, 5, 6, conditions(1, "DisruptionAllowed=False/SyncFailed")))
	if got := b.verdict(10 + limit); got != fresh || b.failing(10+limit) != 1 {
		t.Errorf("%q with %d failing", got, b.failing(10+limit))
	}
}

func TestALaterAnswerShowsThatAFailingObjectWasSeen(t *testing.T) {
	b := newBed(with(declared("ours"))).play(written(1, 1, 2, failed), written(2, 5, 2, failed))
	b.events("b", written(1, 3, 100, ready))
	if got := b.verdict(10 + limit); got != unchanged {
		t.Errorf("after a write about an older edit: %q", got)
	}
	b.events("c", done(1, 200))
	if got := b.verdict(10 + limit); got != fresh {
		t.Errorf("after an answer to a later edit: %q", got)
	}
}

func TestObjectsDateThemselves(t *testing.T) {
	const listed = 1000
	for name, c := range map[string]struct {
		object        version
		atOnce, after string
	}{
		"never answered":             {written(1, 990, 0, ""), late, late},
		"never answered, and edited": {written(3, 990, 0, ""), "unknown age_unknown", late},
		"an old edit":                {written(2, 5, 1, ready), "unknown age_unknown", late},
		"a recent edit":              {written(2, 990, 1, ready), "unknown age_unknown", "unknown age_unknown"},
		"a scaling has no date":      {scaled(written(2, 5, 1, ready)), "unknown age_unknown", "unknown age_unknown"},
		"begun long ago":             {written(1, 1, 1, begun(1)), hanging, hanging},
		"begun just now":             {written(1, 1, 990, begun(1)), fresh, fresh},
	} {
		b := newBed(with(declared(""))).list(listed, c.object)
		if atOnce, after := b.verdict(listed+1), b.verdict(listed+11); atOnce != c.atOnce || after != c.after {
			t.Errorf("%s: %q and then %q, want %q and %q", name, atOnce, after, c.atOnce, c.after)
		}
	}
}

func TestADirectReadMustShowTheSameWork(t *testing.T) {
	b := newBed(with(spec.Status{UsualExemptions: true})).play(written(2, 5, 1, ready))
	suspended := written(3, 9, 1, ready)
	suspended.spec = `"suspend":true`
	for name, c := range map[string]struct {
		newer []byte
		want  bool
	}{
		"edited again": {written(3, 9, 1, ready).json(), true},
		"made again":   {bytes.Replace(written(2, 5, 1, ready).json(), []byte(`"uid":"u"`), []byte(`"uid":"v"`), 1), false},
		"answered":     {written(2, 5, 9, failed).json(), false},
		"suspended":    {suspended.json(), false},
	} {
		if got := b.showsNoProgress(b.objects["a"], parse(c.newer)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestNothingIsKeptOfObjectsThatAreGone(t *testing.T) {
	for name, lose := range map[string]func(*bed){
		"shed":     (*bed).Forget,
		"unlisted": func(b *bed) { b.list(9) },
	} {
		b := newBed(with(spec.Status{Class: "spec.class"})).list(5, written(2, 5, 1, `"observedGeneration":9`), written(2, 5, 1, ready))
		lose(b)
		if kept := fmt.Sprint(len(b.objects), len(b.classes), b.edits.Oldest("b").Seen.IsZero()); kept != "0 0 true" {
			t.Errorf("%s: objects, classes and whether the edit is forgotten: %s", name, kept)
		}
	}
}
