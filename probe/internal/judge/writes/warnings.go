package writes

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// maxPath caps the path of a dropped field.
const maxPath = 200

var listIndex = regexp.MustCompile(`\[\d+\]`)

// addWarnings counts the API server's warnings about one request. A warning can quote values, so nothing of
// its text is kept but the path of a dropped field.
func (c *counts) addWarnings(r *requests.Request) {
	if len(r.Warnings) == 0 || !r.WellFormed {
		return
	}
	// addRequest has made the resource's counters, unless there was no room.
	counters := c.resources[r.GroupResource()]
	if counters == nil {
		counters = c.findOrAdd(view.Resource{})
	}
	finding := &counters.warnings
	wasStored := r.IsWrite() && r.Accepted() && !r.DryRun
	// A header that is malformed is left out, as client-go leaves it out.
	warnings, _ := utilnet.ParseWarningHeaders(r.Warnings)
	for _, warning := range warnings {
		kind := view.WarningOther
		path, dropped := droppedField(warning.Text)
		switch {
		case dropped && wasStored:
			kind = view.WarningUnknownField
			finding.Last = pace.Later(finding.Last, r.Began)
			example := view.Example{Kind: string(kind), Fields: []string{path}, Time: r.Began}
			finding.Examples = withField(finding.Examples, example)
		case !dropped && strings.Contains(warning.Text, "deprecated"):
			kind = view.WarningDeprecated
		}
		finding.Add(1, string(kind))
	}
}

// droppedField returns the path in a warning such as: unknown field "spec.ports[0].name".
func droppedField(warning string) (path string, dropped bool) {
	quoted, isUnknownField := strings.CutPrefix(warning, "unknown field ")
	if !isUnknownField {
		return "", false
	}
	path, err := strconv.Unquote(quoted)
	// Go clients send this field as null in every embedded template, and most schemas omit it. Nothing is lost.
	if err != nil || strings.HasSuffix(path, "metadata.creationTimestamp") {
		return "", false
	}
	path = listIndex.ReplaceAllString(path, "[]")
	return strings.Clone(strings.ToValidUTF8(path[:min(len(path), maxPath)], "")), true
}

// withField keeps one example for each field, the latest first.
func withField(examples []view.Example, latest view.Example) []view.Example {
	examples = slices.DeleteFunc(examples, func(e view.Example) bool { return slices.Equal(e.Fields, latest.Fields) })
	return withExample(examples, latest)
}
