package status

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// answer is what a status says apart from an observed generation. Some controllers answer a change
// that they cannot carry out with a condition alone. They have seen it, so it is not held against them.
type answer struct {
	// changed is when the object was last edited, or when it was deleted, by the API server's clock. It is
	// zero if that is not known.
	changed time.Time
	// The times in managedFields are whole seconds. afterChange is true if the status was last written in
	// a later second than the change, and withChange is true for the same second too.
	afterChange, withChange bool
	// namesFailure is true if a condition gives a failure as its reason. conditionChanged is true if a
	// condition changed to anything but success after the object's change.
	namesFailure, conditionChanged bool
	// dated is true if a condition says which generation it is about, and undatedFailure if one that tells
	// of a failure does not.
	dated, undatedFailure bool
	// namesDeletion is true if the status speaks of deleting.
	namesDeletion bool
	// words is a hash of the status's text and booleans. Times and numbers are left out, because
	// a controller with a stalled watch goes on writing heartbeats and counts.
	words uint64
}

func (rd reader) readAnswer(object *source, conditions []condition, statusWritten time.Time) answer {
	changed := object.specWritten
	isDated := !object.scaled
	if deleted := object.metadata.Get("deletionTimestamp").Time(); !deleted.IsZero() {
		changed = deleted
		isDated = true
	}
	a := answer{
		afterChange: statusWritten.After(changed),
		withChange:  !statusWritten.IsZero() && !statusWritten.Before(changed),
	}
	if isDated {
		a.changed = changed
	}
	for _, c := range conditions {
		a.namesFailure = a.namesFailure || c.namesFailure()
		// A controller that had succeeded with this edit would have recorded its generation.
		succeeded := c.status == "True" && (c.kind == "Ready" || c.kind == "Available")
		if isDated && !succeeded && c.changed.After(changed) {
			a.conditionChanged = true
		}
		a.dated = a.dated || c.generation > 0
		if c.generation == 0 && (c.namesFailure() || c.reportsFailure()) {
			a.undatedFailure = true
		}
	}
	text := strings.Join(words(gjson.GetBytes(object.json, "status")), "\x00")
	a.words = maphash.String(rd.seed, text)
	a.namesDeletion = containsAny(strings.ToLower(text), "delet", "terminat", "finaliz", "uninstall")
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
	case value.IsBool(), value.Type == gjson.String && value.Time().IsZero():
		all = append(all, value.String())
	}
	return all
}

// answersEdit reports whether a status that is behind answers the object's generation all the same. before
// is the object as we last saw it, or nil. watched is false if a list brought the object, and events may
// have been missed. builtIn is true of Kubernetes' own kinds.
func (r *reading) answersEdit(before *object, watched, builtIn bool) bool {
	unmoved := before != nil && before.Progress == r.Progress
	// The object is behind, so a condition with a generation is about an earlier one. Kubernetes' own
	// controllers leave that number as it was when they report a failure.
	builtInFailure := builtIn && r.namesFailure
	mayBeAboutEdit := !r.dated || r.undatedFailure || builtInFailure
	switch {
	case r.impossible > 0:
		return false
	case unmoved && before.answered:
		return true
	case r.statusWritten.IsZero():
		return false
	case before != nil && before.rewordsFailure && r.failed:
		return false // it would have rewritten its failure without the edit too
	case r.claim != nil:
		return false // what is new in the status is the other manager's
	case !r.reports && (r.Generation == 1 || r.afterChange):
		return true
	case watched && !unmoved:
		return false // we saw the spec change, or saw an earlier generation being answered
	case watched:
		return mayBeAboutEdit && r.withChange && r.words != before.words
	default:
		failedSinceEdit := r.namesFailure && r.withChange
		changedSinceEdit := r.conditionChanged && r.afterChange
		return mayBeAboutEdit && (failedSinceEdit || changedSinceEdit)
	}
}

// answersDeletion reports whether the status of a terminating object shows that the subject saw the deletion.
func (r *reading) answersDeletion(before *object) bool {
	wasTerminating := before != nil && before.terminating
	switch {
	case wasTerminating && before.answered:
		return true
	case !r.withChange:
		return false
	case r.reports && !r.Behind():
		return true // a deletion raises the generation
	case wasTerminating:
		// A reconcile from before the deletion may have ended. Its conditions then name the old generation.
		return r.claim == nil && r.words != before.words && (!r.dated || r.namesDeletion)
	case before != nil:
		return false // we saw the deletion, and this is still the status from before it
	default:
		changedWithoutGeneration := !r.dated && r.conditionChanged
		return r.namesDeletion || changedWithoutGeneration
	}
}
