package soak_test

import (
	"cmp"
	"maps"
	"slices"
	"testing"
)

// outcome is what one look found: whether the cache was in time, and what the sidecar said of it.
type outcome struct {
	overdue bool
	// verdict is empty if there was no view.
	verdict, cause string
	// underFault is true while a fault keeps the sidecar from seeing the cluster.
	underFault bool
}

// logSummary prints the table of docs/performance.md, and then why caches that were in time were unknown.
func logSummary(t *testing.T, lanes []*lane) {
	inTime := map[string]int{}
	overdue := map[string]int{}
	unknown := map[string]int{}
	unknownUnderFault := map[string]int{}
	allInTime := 0
	for _, l := range lanes {
		for o, count := range l.outcomes {
			if o.overdue {
				overdue[o.verdict] += count
				continue
			}
			inTime[o.verdict] += count
			allInTime += count
			if o.verdict == "unknown" {
				unknown[o.cause] += count
			}
			if o.verdict == "unknown" && o.underFault {
				unknownUnderFault[o.cause] += count
			}
		}
	}
	const row = "%-8s %6d fresh, %6d stale, %6d unknown, %6d with no view"
	t.Logf(row, "in time:", inTime["fresh"], inTime["stale"], inTime["unknown"], inTime[""])
	t.Logf(row, "overdue:", overdue["fresh"], overdue["stale"], overdue["unknown"], overdue[""])

	percent := func(count int) float64 { return 100 * float64(count) / float64(allInTime) }
	t.Logf("unknown for a cache that is in time: %.1f%% of its samples", percent(inTime["unknown"]))
	mostFirst := func(a, b string) int { return cmp.Compare(unknown[b], unknown[a]) }
	for _, cause := range slices.SortedFunc(maps.Keys(unknown), mostFirst) {
		t.Logf("%5.1f%% %s, of which %.1f%% during a fault of the reference", percent(unknown[cause]), cause, percent(unknownUnderFault[cause]))
	}
}
