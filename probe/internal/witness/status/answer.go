package status

import (
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// answer is what a status says apart from an observed generation. Some controllers answer a change
// that they cannot carry out with a condition alone. They have seen it, so it is not held against them.
type answer struct {
	// afterSpec is true if the status was last written in a later second than the spec, and withSpec
	// also if in the same one. The times in managedFields are no finer.
	afterSpec, withSpec bool
	// failing is true if a condition reports a failure, and turned if one changed after the spec did.
	failing, turned bool
	// aboutOlder is true if a condition says that it is about an earlier generation, and none about this one.
	aboutOlder bool
	// words is a hash of the status's text and booleans. Times and numbers are left out, because
	// a controller with a stalled watch goes on writing heartbeats and counts.
	words uint64
}

func readAnswer(object []byte, r *reading) answer {
	a := answer{afterSpec: r.statusWritten.After(r.specWritten)}
	a.withSpec = !r.statusWritten.IsZero() && !r.statusWritten.Before(r.specWritten)
	status := gjson.GetBytes(object, "status")
	specIsDated := !wasScaled(gjson.GetBytes(object, "metadata"))
	for _, condition := range status.Get("conditions").Array() {
		reason := condition.Get("reason").Str
		a.failing = a.failing || strings.Contains(reason, "Error") || strings.Contains(reason, "Fail")
		a.turned = a.turned || specIsDated && condition.Get("lastTransitionTime").Time().After(r.specWritten)
		a.aboutOlder = a.aboutOlder || condition.Get("observedGeneration").Exists()
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(strings.Join(words(status), "\x00"))) // a hash never fails
	a.words = hash.Sum64()
	return a
}

func words(value gjson.Result) []string {
	var all []string
	switch {
	case value.IsObject() || value.IsArray():
		value.ForEach(func(_, member gjson.Result) bool {
			all = append(all, words(member)...)
			return true
		})
	case value.IsBool() || value.Type == gjson.String && value.Time().IsZero():
		all = append(all, value.String())
	}
	return all
}

// answers reports whether a status that is behind answers the object's generation all the same. before
// is the last reading of the object, if it was behind then too.
func (r *reading) answers(before *reading) bool {
	unmoved := before != nil && before.UID == r.UID && before.Observed == r.Observed
	sameGeneration := unmoved && before.Generation == r.Generation
	switch {
	case r.statusWritten.IsZero():
		return false
	case unmoved && before.answered && (sameGeneration || r.failing):
		return true // the same failure after another edit gives the controller nothing new to write
	case !r.reports && (r.Generation == 1 || r.afterSpec || r.failing):
		return true
	case r.watched && !sameGeneration:
		return false // we saw the spec change, or saw an earlier generation being answered
	case r.watched:
		return r.withSpec && r.words != before.words && (r.failing || !r.aboutOlder)
	default:
		return r.failing && r.withSpec || r.turned && r.afterSpec && !r.aboutOlder
	}
}

// writeTimes finds in managedFields who wrote the status, when the subject last did, and when the spec
// was last written.
func (r rule) writeTimes(metadata gjson.Result) (who writer, status, spec time.Time) {
	var statuses, specs []time.Time
	for _, entry := range metadata.Get("managedFields").Array() {
		isStatus := entry.Get("subresource").Str == "status"
		switch {
		case isStatus && (r.FieldManager == "" || r.IsManager(entry.Get("manager").Str)):
			who = subject
			statuses = append(statuses, entry.Get("time").Time())
		case isStatus && who == nobody:
			who = another
		case !isStatus && entry.Get("fieldsV1.f:spec").Exists():
			specs = append(specs, entry.Get("time").Time())
		}
	}
	return who, latest(statuses), latest(specs)
}

func latest(times []time.Time) time.Time {
	return slices.MaxFunc(append(times, time.Time{}), time.Time.Compare)
}
