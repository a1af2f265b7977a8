package status

import (
	"slices"
	"strconv"
	"strings"
	"time"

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

// rule is a spec.Status with its paths in gjson's syntax.
type rule struct{ spec.Status }

func compile(status spec.Status) rule {
	fields, exempt := status.ObservedGeneration, status.Exempt
	if len(fields) == 0 {
		fields = []spec.Field{{Path: "status.observedGeneration"}, {Path: "status.conditions[].observedGeneration"}}
	}
	if status.UsualExemptions {
		exempt = []spec.Match{{Path: "spec.suspend", Values: []string{"true"}}, {Path: "spec.paused", Values: []string{"true"}}}
	}
	r := rule{spec.Status{FieldManager: status.FieldManager}}
	for _, field := range fields {
		r.ObservedGeneration = append(r.ObservedGeneration, spec.Field{Path: translate(field.Path), Separator: field.Separator})
	}
	for _, match := range exempt {
		r.Exempt = append(r.Exempt, compileMatch(match))
	}
	return r
}

func compileMatch(match spec.Match) spec.Match {
	compiled := spec.Match{Path: translate(match.Path), Values: match.Values}
	if match.Annotation != "" {
		compiled.Path = "metadata.annotations." + gjson.Escape(match.Annotation)
	}
	if match.Unless != nil {
		compiled.Unless = new(compileMatch(*match.Unless))
	}
	return compiled
}

func matches(object []byte, match spec.Match) bool {
	found := slices.ContainsFunc(values(gjson.GetBytes(object, match.Path)), func(text string) bool { return slices.Contains(match.Values, text) })
	return found && (match.Unless == nil || !matches(object, *match.Unless))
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
	// impossible is an observed generation that the object has never had, or 0.
	impossible                 int64
	writer                     writer
	statusWritten, specWritten time.Time

	// The rest is set only for an object that is behind.
	answer
	watched  bool // it was read from an event, and not from a list
	answered bool
}

// read passes over the value disproved, which was impossible once and has not been written since.
func (r rule) read(object []byte, disproved int64) reading {
	metadata := gjson.GetBytes(object, "metadata")
	out := reading{Progress: ledger.Progress{
		UID:        ledger.Fingerprint(metadata.Get("uid").Str),
		Generation: metadata.Get("generation").Int(),
		Exempt:     metadata.Get("deletionTimestamp").Str != "",
	}}
	for _, n := range r.observedGenerations(object) {
		if n > out.Generation || n > 0 && n == disproved {
			out.impossible = max(out.impossible, n)
			continue
		}
		out.reports = true
		out.Observed = max(out.Observed, n)
	}
	out.Exempt = out.Exempt || slices.ContainsFunc(r.Exempt, func(match spec.Match) bool { return matches(object, match) })
	out.writer, out.statusWritten, out.specWritten = r.writeTimes(metadata)
	if out.Behind() {
		out.answer = readAnswer(object, &out)
	}
	return out
}

func (r rule) observedGenerations(object []byte) []int64 {
	var all []int64
	for _, field := range r.ObservedGeneration {
		for _, text := range values(gjson.GetBytes(object, field.Path)) {
			if field.Separator != "" {
				text, _, _ = strings.Cut(text, field.Separator)
			}
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				all = append(all, n)
			}
		}
	}
	return all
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
