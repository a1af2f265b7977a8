package status

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// written is an object whose spec and status were written in the given seconds.
func written(generation, specAt, statusAt int, status string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"uid":"u","generation":%d,"managedFields":[
		{"manager":"user","time":"2030-01-01T00:00:%02dZ","fieldsV1":{"f:spec":{}}},
		{"manager":"ours","time":"2030-01-01T00:00:%02dZ","subresource":"status"}]},"status":{%s}}`, generation, specAt, statusAt, status)
}

func scaled(object []byte) []byte {
	const entry = `{"manager":"kubectl","subresource":"scale","fieldsV1":{"f:spec":{}}},`
	return bytes.Replace(object, []byte(`"managedFields":[`), []byte(`"managedFields":[`+entry), 1)
}

func TestAScaledObjectIsNotBackdated(t *testing.T) {
	now := ledger.Stamp{Seen: time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)}
	object := written(2, 5, 0, "")
	if got := backdate(now, object, &spec.FieldTimes{}); now.Seen.Sub(got.Seen) < 23*time.Hour {
		t.Errorf("an old edit is dated %s", got.Seen)
	}
	if got := backdate(now, scaled(object), &spec.FieldTimes{}); !got.Seen.Equal(now.Seen) {
		t.Errorf("a scaling is dated %s", got.Seen)
	}
}

func TestStatusThatAnswersWithoutAGeneration(t *testing.T) {
	const (
		ready   = `"observedGeneration":1,"conditions":[{"status":"True","reason":"Done"}]`
		failed  = `"observedGeneration":1,"conditions":[{"status":"False","reason":"CreateError"}]`
		waiting = `"observedGeneration":1,"conditions":[{"status":"False","reason":"Waiting","lastTransitionTime":"2030-01-01T00:00:09Z"}]`
	)
	edited := written(2, 5, 0, ready)
	// The first version is listed, and the others arrive as events.
	for name, c := range map[string]struct {
		versions [][]byte
		exempt   bool
	}{
		"no answer":                     {[][]byte{edited}, false},
		"edited within the same second": {[][]byte{written(2, 5, 5, ready)}, false},
		"a failure, listed":             {[][]byte{written(2, 5, 5, failed)}, true},
		"a failure from before":         {[][]byte{written(2, 5, 4, failed)}, false},
		"a new condition, listed":       {[][]byte{written(2, 5, 9, waiting)}, true},
		"a new condition, watched":      {[][]byte{edited, written(2, 5, 5, waiting)}, true},
		"a condition, then a scaling":   {[][]byte{scaled(written(2, 5, 9, waiting))}, false},
		"a scaling, then a condition":   {[][]byte{scaled(edited), scaled(written(2, 5, 9, waiting))}, true},
		"never any generation":          {[][]byte{written(1, 5, 5, `"phase":"Broken"`)}, true},
		"a heartbeat, listed":           {[][]byte{written(2, 5, 9, ready+`,"beat":"2030-01-01T00:00:09Z"`)}, false},
		"a heartbeat, watched":          {[][]byte{edited, written(2, 5, 9, ready+`,"beat":"2030-01-01T00:00:09Z","count":7`)}, false},
		"an answer to an earlier edit":  {[][]byte{written(3, 5, 0, ready), written(3, 5, 9, `"observedGeneration":2,"phase":"Done"`)}, false},
		"a condition about an earlier generation": {
			[][]byte{edited, written(2, 5, 9, `"conditions":[{"status":"False","observedGeneration":1}]`)}, false,
		},
		"edited again after an answer":   {[][]byte{edited, written(2, 5, 9, waiting), written(3, 9, 9, waiting)}, false},
		"edited again while it fails":    {[][]byte{edited, written(2, 5, 6, failed), written(3, 9, 6, failed)}, true},
		"failed just before a seen edit": {[][]byte{written(1, 5, 5, failed), written(2, 5, 5, failed)}, false},
	} {
		status := spec.Status{FieldManager: "ours", ObservedGeneration: []spec.Field{
			{Path: "status.observedGeneration"}, {Path: "status.conditions[].observedGeneration"},
		}}
		s, now := newScope(view.ID{}, spec.Resource{Status: status}, view.Observers{}), time.Unix(1000, 0)
		s.BeginList()
		s.Inspect("a", c.versions[0], ledger.Stamp{Seen: now})
		s.EndList()
		for _, version := range c.versions[1:] {
			s.Inspect("a", version, ledger.Stamp{Seen: now})
		}
		if e, _ := s.read(ledger.Query{Now: now}); (e.Exempt == 1) != c.exempt || e.Oldest.IsZero() != c.exempt {
			t.Errorf("%s: %+v", name, e)
		}
	}
}

func TestAShedScopeKeepsNoObject(t *testing.T) {
	s := newScope(view.ID{}, spec.Resource{}, view.Observers{})
	s.BeginList()
	s.Inspect("a", written(2, 5, 0, `"observedGeneration":9`), ledger.Stamp{})
	s.EndList()
	s.Forget()
	if len(s.behind) > 0 || s.impossible > 0 {
		t.Errorf("it keeps %d readings, %d of them impossible", len(s.behind), s.impossible)
	}
}

func TestExemptionWithAnException(t *testing.T) {
	r := compile(spec.Status{Exempt: []spec.Match{{
		Path: "spec.refreshInterval", Values: []string{"0s"}, Unless: &spec.Match{Path: "spec.refreshPolicy", Values: []string{"OnChange"}},
	}}})
	for policy, exempt := range map[string]bool{"Periodic": true, "OnChange": false} {
		if got := r.read(object("", `,"spec":{"refreshInterval":"0s","refreshPolicy":"`+policy+`"}`), 0); got.Exempt != exempt {
			t.Errorf("%s: %+v", policy, got)
		}
	}
}
