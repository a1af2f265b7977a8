package status

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

func TestWhatStatusCanProve(t *testing.T) {
	theirs := version{generation: 3, status: `"observedGeneration":1`, entries: statusEntry("theirs", 1, "")}
	ours := written(3, 5, 1, `"observedGeneration":1`)
	untouched := version{generation: 1, status: `"observedGeneration":-1`}
	found := witness.Target{Origin: witness.Discovered}
	for name, c := range map[string]struct {
		target  witness.Target
		objects []version
		want    string
	}{
		"a new Deployment is late": {witness.Target{Scope: kube.Scope{Group: "apps", Resource: "deployments"}}, []version{{generation: 1}}, late},
		"a Job never reports":      {witness.Target{Scope: kube.Scope{Group: "batch", Resource: "jobs"}}, nil, noNumber},
		"a kind that has not yet":  {witness.Target{}, []version{{generation: 1}}, noNumber},
		"our manager":              {with(spec.Status{FieldManager: "ours"}), []version{ours}, lateByUs},
		"another manager":          {with(spec.Status{FieldManager: "ours"}), []version{theirs}, another},

		"found, and written by the process":  {found, []version{ours}, lateByUs},
		"found, and written by another":      {found, []version{theirs, untouched}, another},
		"found, and shared with another":     {found, []version{done(1, 1), theirs}, fresh},
		"found, with a new object":           {found, []version{done(1, 1), untouched}, lateByUs},
		"found, and nobody has ever written": {found, []version{untouched}, another},
		"found, and named in the role":       {witness.Target{Origin: witness.Discovered, StatusGranted: true}, []version{untouched}, late},
	} {
		b := newBed(c.target).list(10, c.objects...)
		b.known.programs = []string{"ours"}
		if got := b.verdict(11 + limit); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyTheSubjectsWritesSpeakForIt(t *testing.T) {
	const (
		number    = `"f:observedGeneration":{}`
		wholeList = `"f:conditions":{}`
	)
	keyed := func(kind string) string {
		return fmt.Sprintf(`"f:conditions":{"k:{\"type\":\"%s\"}":{"f:status":{},"f:observedGeneration":{}}}`, kind)
	}
	both := func(ours int) string {
		return fmt.Sprintf(`"conditions":[{"type":"Ready","status":"True","observedGeneration":%d},{"type":"Audited","observedGeneration":2}]`, ours)
	}
	bothOld := strings.ReplaceAll(both(1), `"observedGeneration":2`, `"observedGeneration":1`)
	// edit is generation 2, of which the subject has said nothing yet.
	edit := func(status, owned string) version {
		return version{generation: 2, edited: 5, written: 1, status: status, owned: owned}
	}
	by := func(v version, owned string) version {
		v.entries = statusEntry("theirs", 6, owned)
		return v
	}
	numberWaits := edit(`"observedGeneration":1`, number)
	overwritten := by(edit(`"observedGeneration":2`, ""), number)
	displaced := by(version{generation: 2, edited: 5, status: `"observedGeneration":2`}, number)
	listWaits := edit(done(1, 1).status, wholeList)
	answered := version{generation: 2, edited: 5, written: 5, status: done(2, 5).status, owned: wholeList}
	for name, c := range map[string]struct {
		versions       []version
		named, unnamed string // with the field manager, and without
	}{
		"its number is overwritten":          {[]version{numberWaits, overwritten}, lateByUs, another},
		"its whole entry is displaced":       {[]version{numberWaits, displaced}, lateByUs, another},
		"found overwritten":                  {[]version{overwritten}, lateByUs, fresh},
		"another's condition beside its own": {[]version{edit(done(1, 1).status, keyed("Ready")), by(edit(both(1), keyed("Ready")), keyed("Audited"))}, lateByUs, another},
		"another has always answered too":    {[]version{by(edit(bothOld, keyed("Ready")), keyed("Audited")), by(edit(both(1), keyed("Ready")), keyed("Audited"))}, lateByUs, another},
		"and both answer": {
			[]version{
				by(edit(bothOld, keyed("Ready")), keyed("Audited")), by(edit(both(1), keyed("Ready")), keyed("Audited")),
				by(version{generation: 2, edited: 5, written: 7, status: both(2), owned: keyed("Ready")}, keyed("Audited")),
			},
			fresh, fresh,
		},
		"the list is rewritten": {[]version{listWaits, by(edit(both(1), ""), wholeList)}, lateByUs, another},
		"found rewritten":       {[]version{by(edit(both(1), ""), wholeList)}, another, fresh},
		"rewritten after it answered": {
			[]version{listWaits, answered, by(version{generation: 2, edited: 5, written: 5, status: both(2)}, wholeList)}, fresh, fresh,
		},
		"found rewritten after it answered": {[]version{by(version{generation: 2, edited: 5, written: 5, status: both(2)}, wholeList)}, fresh, fresh},
		"it answers after the other": {
			[]version{listWaits, by(edit(both(1), ""), wholeList), by(version{generation: 2, edited: 5, written: 7, status: both(2), owned: wholeList}, "")},
			fresh, fresh,
		},
	} {
		for manager, want := range map[string]string{"ours": c.named, "": c.unnamed} {
			if got := newBed(with(spec.Status{FieldManager: manager})).play(c.versions...).verdict(10 + limit); got != want {
				t.Errorf("%s, field manager %q: %q, want %q", name, manager, got, want)
			}
		}
	}

	hung := version{generation: 1, edited: 1, written: 1, status: begun(1), owned: wholeList}
	covered := by(version{generation: 1, edited: 1, written: 1, status: done(1, 1).status}, wholeList)
	if got := newBed(with(spec.Status{FieldManager: "ours"})).play(hung, covered).verdict(10 + limit); got != hanging {
		t.Errorf("another manager ends the subject's work: %q", got)
	}

	// A manager that writes other objects alone is a controller of the kind, as after a renaming or a handover.
	theirObject := by(version{generation: 1, status: `"observedGeneration":1`}, number)
	for manager, want := range map[string]string{"ours": another, "": fresh} {
		b := newBed(with(spec.Status{FieldManager: manager})).play(numberWaits, overwritten).events("b", theirObject)
		if got := b.verdict(10 + limit); got != want {
			t.Errorf("handed over, field manager %q: %q, want %q", manager, got, want)
		}
	}
}
