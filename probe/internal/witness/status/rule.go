package status

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// BuiltIn says whether a resource is one of Kubernetes' own workload kinds and, if so, whether every
// object of it gets an observed generation. Pods and Services show one only in some states.
func BuiltIn(r view.Resource) (known, reports bool) {
	switch r.Group {
	case "apps":
		return true, r.Name != "controllerrevisions"
	case "", "batch", "policy", "autoscaling":
		return true, r.Name == "replicationcontrollers" || r.Name == "poddisruptionbudgets"
	default:
		return false, false
	}
}

// rule says where to look in the objects of one kind. Its paths are in gjson's syntax.
type rule struct {
	generations []generationField
	exempt      []spec.Match
	timeouts    []string
	class       string
}

// generationField is a place that holds an observed generation, as the steps of its path.
type generationField struct {
	steps     []string
	separator string
}

func compile(status spec.Status) rule {
	fields := status.ObservedGeneration
	if len(fields) == 0 {
		fields = []spec.Field{{Path: "status.observedGeneration"}, {Path: "status.conditions[].observedGeneration"}}
	}
	exempt := status.Exempt
	if status.UsualExemptions {
		exempt = []spec.Match{{Path: "spec.suspend", Values: []string{"true"}}, {Path: "spec.paused", Values: []string{"true"}}}
	}
	timeouts := status.Timeouts
	if timeouts == nil {
		timeouts = usualTimeouts()
	}
	r := rule{class: translate(status.Class)}
	for _, field := range fields {
		r.generations = append(r.generations, generationField{steps: stepsOf(field.Path), separator: field.Separator})
	}
	for _, match := range exempt {
		r.exempt = append(r.exempt, compileMatch(match))
	}
	for _, path := range timeouts {
		r.timeouts = append(r.timeouts, translate(path))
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

func (r rule) isExempt(object []byte) bool {
	return slices.ContainsFunc(r.exempt, func(match spec.Match) bool { return matches(object, match) })
}

func matches(object []byte, match spec.Match) bool {
	found := slices.ContainsFunc(values(gjson.GetBytes(object, match.Path)), func(text string) bool { return slices.Contains(match.Values, text) })
	return found && (match.Unless == nil || !matches(object, *match.Unless))
}

func stepsOf(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

func translate(path string) string {
	parts := stepsOf(path)
	for i, part := range parts {
		name, each := strings.CutSuffix(part, "[]")
		parts[i] = gjson.Escape(name)
		if each && i < len(parts)-1 {
			parts[i] += ".#"
		}
	}
	return strings.Join(parts, ".")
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
