package status

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// builtIn says whether a resource is one of Kubernetes' own workload kinds and, if so, whether every
// object of it gets an observed generation. Pods and Services show one only in some states.
func builtIn(r view.Resource) (known, reports bool) {
	switch r.Group {
	case "apps":
		return true, r.Name != "controllerrevisions"
	case "", "batch", "policy", "autoscaling":
		return true, r.Name == "replicationcontrollers" || r.Name == "poddisruptionbudgets"
	default:
		return false, false
	}
}

// rule is a spec.Status made ready to apply.
type rule struct {
	manager string
	fields  []spec.Field // with paths in gjson's syntax
	exempt  []spec.Match
}

func compile(status spec.Status) rule {
	r := rule{manager: status.FieldManager}
	fields := status.ObservedGeneration
	if len(fields) == 0 {
		fields = []spec.Field{{Path: "status.observedGeneration"}, {Path: "status.conditions[].observedGeneration"}}
	}
	for _, field := range fields {
		r.fields = append(r.fields, spec.Field{Path: translate(field.Path), Separator: field.Separator})
	}
	for _, match := range status.Exempt {
		path := translate(match.Path)
		if match.Annotation != "" {
			path = "metadata.annotations." + gjson.Escape(match.Annotation)
		}
		r.exempt = append(r.exempt, spec.Match{Path: path, Values: match.Values})
	}
	return r
}

func translate(path string) string {
	parts := strings.Split(strings.TrimPrefix(path, "."), ".")
	for i, part := range parts {
		name, each := strings.CutSuffix(part, "[]")
		if parts[i] = gjson.Escape(name); each && i < len(parts)-1 {
			parts[i] += ".#"
		}
	}
	return strings.Join(parts, ".")
}

// writer says who has written an object's status.
type writer int

const (
	nobody writer = iota
	subject
	another
)

// reading is what the rule finds in one object.
type reading struct {
	ledger.Progress
	reports bool // it has an observed generation, be that -1
	writer  writer
}

func (r rule) read(object []byte) reading {
	metadata := gjson.GetBytes(object, "metadata")
	out := reading{Progress: ledger.Progress{
		UID:        ledger.Fingerprint(metadata.Get("uid").Str),
		Generation: metadata.Get("generation").Int(),
		Exempt:     metadata.Get("deletionTimestamp").Str != "",
	}}
	for _, field := range r.fields {
		for _, text := range values(gjson.GetBytes(object, field.Path)) {
			if field.Separator != "" {
				text, _, _ = strings.Cut(text, field.Separator)
			}
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				out.reports = true
				out.Observed = max(out.Observed, n)
			}
		}
	}
	for _, match := range r.exempt {
		for _, text := range values(gjson.GetBytes(object, match.Path)) {
			out.Exempt = out.Exempt || slices.Contains(match.Values, text)
		}
	}
	if r.manager != "" {
		out.writer = r.writerOf(metadata)
	}
	return out
}

func (r rule) writerOf(metadata gjson.Result) writer {
	found := nobody
	for _, entry := range metadata.Get("managedFields").Array() {
		if entry.Get("subresource").Str != "status" {
			continue
		}
		if entry.Get("manager").Str == r.manager {
			return subject
		}
		found = another
	}
	return found
}

// values flattens a result into the text of its scalars.
func values(result gjson.Result) []string {
	if !result.IsArray() {
		if result.Type == gjson.Null {
			return nil
		}
		return []string{result.String()}
	}
	var all []string
	for _, element := range result.Array() {
		all = append(all, values(element)...)
	}
	return all
}
