package status

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// phase is how far a status says that the controller has got, by the conventions of kstatus.
type phase uint8

const (
	// finished covers success, failure, and a status that says neither.
	finished phase = iota
	// working means that a reconcile has begun, and has not ended.
	working
	// undecided means that there is no outcome yet. The controller may be between two reconciles, as
	// while a database is provisioned, or in one that hangs.
	undecided
)

// condition is one of status.conditions. It must not be kept.
type condition struct {
	kind, status, reason string
	// generation is the one that the condition is about, and is 0 if it does not say.
	generation int64
	changed    time.Time
}

func readCondition(value gjson.Result) condition {
	return condition{
		kind: value.Get("type").Str, status: value.Get("status").Str, reason: value.Get("reason").Str,
		generation: value.Get("observedGeneration").Int(), changed: value.Get("lastTransitionTime").Time(),
	}
}

func (c condition) namesFailure() bool { return containsAny(c.reason, "Error", "Fail") }

func (c condition) namesWork() bool {
	return containsAny(c.reason, "Progressing", "InProgress", "Reconciling")
}

func (c condition) namesWaiting() bool {
	return containsAny(c.reason, "Wait", "Pending", "NotReady", "Paused", "Suspended",
		"Provisioning", "Creating", "Initializing", "Starting", "Updating", "Deleting", "Terminating", "Finalizing")
}

// reportsFailure is true of a condition which says that a reconcile failed.
func (c condition) reportsFailure() bool {
	switch {
	case containsAny(c.kind, "Stalled", "Error", "Fail"):
		return c.status == "True"
	case c.kind == "Degraded":
		return c.status == "True" && c.namesFailure()
	case c.status == "True":
		return false
	case c.namesFailure():
		return true
	case c.kind == "Ready" || c.kind == "Accepted":
		return c.status == "False" && !c.namesWork() && !c.namesWaiting()
	default:
		return false
	}
}

// readPhase also reports whether the last reconcile to end has failed. observed is the newest generation
// that the status speaks of. Conditions about an earlier one are left over, and do not count.
func readPhase(conditions []condition, observed int64) (_ phase, failed bool) {
	var ready, reconciling, stalled condition
	for _, c := range conditions {
		if c.generation > 0 && c.generation < observed {
			continue
		}
		failed = failed || c.reportsFailure()
		switch c.kind {
		case "Ready":
			ready = c
		case "Reconciling":
			reconciling = c
		case "Stalled":
			stalled = c
		}
	}
	if stalled.status == "True" {
		return finished, true
	}
	if reconciling.status != "True" {
		if ready.status == "Unknown" && !failed {
			return undecided, false
		}
		return finished, failed
	}

	// Reconciling stays true between the retries of an object that fails. Only a new attempt sets Ready
	// back to Unknown.
	failed = failed || strings.Contains(reconciling.reason, "Retry")
	switch {
	case failed && ready.status != "Unknown":
		return finished, true
	case ready.status == "False" && !ready.namesWork():
		return finished, false
	case ready.status == "False", reconciling.namesWaiting():
		return undecided, failed
	case ready.status == "True" && !reconciling.namesWork():
		return undecided, failed // some controllers mean only that reconciling is turned on
	default:
		return working, failed
	}
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
