package status

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

func object(metadata, rest string) []byte {
	return []byte(`{"metadata":{"uid":"u","generation":3` + metadata + `}` + rest + `}`)
}

func TestRuleReadsEveryForm(t *testing.T) {
	hashed := spec.Status{ObservedGeneration: []spec.Field{{Path: "status.syncedResourceVersion", Separator: "-"}}}
	exempting := spec.Status{Exempt: []spec.Match{
		{Path: "spec.suspend", Values: []string{"true"}}, {Annotation: "kro.run/reconcile", Values: []string{"suspended"}},
	}}
	for name, c := range map[string]struct {
		status          spec.Status
		object          []byte
		observed        int64
		reports, exempt bool
	}{
		"number":     {object: object("", `,"status":{"observedGeneration":2}`), observed: 2, reports: true},
		"string":     {object: object("", `,"status":{"observedGeneration":"3"}`), observed: 3, reports: true},
		"minus one":  {object: object("", `,"status":{"observedGeneration":-1}`), reports: true},
		"not number": {object: object("", `,"status":{"observedGeneration":"5f7d"}`)},
		"empty":      {object: object("", `,"status":{}`)},
		"highest": {
			object:   object("", `,"status":{"observedGeneration":-1,"conditions":[{"observedGeneration":3},{},{"observedGeneration":1}]}`),
			observed: 3, reports: true,
		},
		"with hash":     {status: hashed, object: object("", `,"status":{"syncedResourceVersion":"2-ab12"}`), observed: 2, reports: true},
		"terminating":   {object: object(`,"deletionTimestamp":"2026-01-01T00:00:00Z"`, ""), exempt: true},
		"suspended":     {status: exempting, object: object("", `,"spec":{"suspend":true}`), exempt: true},
		"not suspended": {status: exempting, object: object("", `,"spec":{"suspend":false}`)},
		"annotated":     {status: exempting, object: object(`,"annotations":{"kro.run/reconcile":"suspended"}`, ""), exempt: true},
	} {
		got := compile(c.status).read(c.object, 0)
		if got.Generation != 3 || got.Observed != c.observed || got.reports != c.reports || got.Exempt != c.exempt {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestWhatStatusCanProve(t *testing.T) {
	widgets := view.Resource{Group: "example.com", Name: "widgets"}
	writtenBy := func(manager string) []byte {
		return object(`,"managedFields":[{"manager":"`+manager+`","subresource":"status"}]`, `,"status":{"observedGeneration":1}`)
	}
	for name, c := range map[string]struct {
		resource     view.Resource
		manager      string
		object       []byte
		blind, cause view.Cause
	}{
		"a new Deployment is late": {resource: view.Resource{Group: "apps", Name: "deployments"}, object: object("", ""), cause: view.CauseNobodyReconciled},
		"a Job never reports":      {resource: view.Resource{Group: "batch", Name: "jobs"}, object: object("", ""), blind: view.CauseNoObservedGeneration},
		"a kind that has not yet":  {resource: widgets, object: object("", ""), blind: view.CauseNoObservedGeneration},
		"our manager":              {resource: widgets, manager: "ours", object: writtenBy("ours"), cause: view.CauseReconcilerBehind},
		"another manager":          {resource: widgets, manager: "ours", object: writtenBy("theirs"), blind: view.CauseOtherManager},
	} {
		w := newScope(view.ID{Resource: c.resource}, spec.Resource{Status: spec.Status{FieldManager: c.manager}}, view.Observers{})
		now := time.Unix(1000, 0)
		w.BeginList()
		w.Inspect("a", c.object, ledger.Stamp{Seen: now})
		w.EndList()
		e, facts := w.read(ledger.Query{Now: now})
		causes := judge.Explain(&judge.Case{Observation: judge.Observation{ID: view.ID{Stage: view.StageReconciled}, Evidence: e, Facts: facts}})
		if causes.Blind != c.blind || c.blind == "" && causes.Stale != c.cause || e.Oldest.IsZero() != (c.blind != "") {
			t.Errorf("%s: %+v", name, e)
		}
	}
}
