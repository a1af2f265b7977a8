package writes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

func warnedPatch(code int, texts ...string) *requests.Request {
	r := &requests.Request{Began: epoch, Code: code}
	r.RequestInfo = kube.RequestInfo{Scope: kube.Scope{Resource: "widgets"}, Verb: "patch", WellFormed: true}
	for _, text := range texts {
		r.Warnings = append(r.Warnings, fmt.Sprintf("299 - %q", text))
	}
	return r
}

func TestOnlyTheDroppedFieldOfAWarningIsKept(t *testing.T) {
	dryRun := warnedPatch(200, `unknown field "spec.size"`)
	dryRun.DryRun = true
	malformed := warnedPatch(200)
	malformed.Warnings = []string{`299 - "unknown field`}
	for name, c := range map[string]struct {
		request *requests.Request
		want    string
	}{
		"a field":          {warnedPatch(200, `unknown field "spec.size"`), "map[unknown_field:1] [unknown_field; spec.size]"},
		"list elements":    {warnedPatch(200, `unknown field "a[0].b"`, `unknown field "a[12].b"`), "map[unknown_field:2] [unknown_field; a[].b]"},
		"a misleading one": {warnedPatch(200, `unknown field "deprecated"`), "map[unknown_field:1] [unknown_field; deprecated]"},
		"a refused write":  {warnedPatch(422, `unknown field "spec.size"`), "map[other:1] []"},
		"a dry run":        {dryRun, "map[other:1] []"},
		"a template":       {warnedPatch(200, `unknown field "spec.template.metadata.creationTimestamp"`), "map[other:1] []"},
		"an old version":   {warnedPatch(200, "example.com/v1 Widget is deprecated"), "map[deprecated:1] []"},
		"a webhook's text": {warnedPatch(200, `unknown field "a" has the value "secret"`), "map[other:1] []"},
		"a broken header":  {malformed, "map[] []"},
	} {
		counters := newCounts()
		counters.of(widget.resource)
		counters.addWarnings(c.request)
		found := counters.resources[widget.resource].warnings
		if got := fmt.Sprint(found.ByLabels(), found.Examples); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		if warns := found.Warnings(epoch) > 0; warns != (len(found.Examples) > 0) {
			t.Errorf("%s: is a warning: %t", name, warns)
		}
	}
}

func TestDroppedFieldsAreBounded(t *testing.T) {
	counters := newCounts()
	counters.of(widget.resource)
	for n := range 100 {
		counters.addWarnings(warnedPatch(200, fmt.Sprintf(`unknown field "%d%s"`, n, strings.Repeat("x", 1000))))
	}
	examples := counters.resources[widget.resource].warnings.Examples
	if len(examples) != view.MaxExamples || len(examples[0].Fields[0]) != maxPath {
		t.Errorf("%d fields are kept, the latest as %s", len(examples), examples[0])
	}
}
