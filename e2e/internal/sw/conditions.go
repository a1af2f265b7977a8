package sw

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Condition returns nil if a scrape is as wanted, and otherwise says how it differs.
type Condition func(Metrics) error

// Verdict holds if there are matching views, and each has one of the verdicts.
func Verdict(view Labels, verdicts ...string) Condition {
	return func(m Metrics) error {
		got := m.Verdict(view)
		for verdict := range strings.SplitSeq(got, "+") {
			if !slices.Contains(verdicts, verdict) {
				return fmt.Errorf("verdict of %v is %q (cause %q), want one of %q", view, got, m.Cause(view), verdicts)
			}
		}
		return nil
	}
}

// Fresh holds if the matching views are all fresh.
func Fresh(view Labels) Condition { return Verdict(view, "fresh") }

// Stale holds if the matching views are all stale.
func Stale(view Labels) Condition { return Verdict(view, "stale") }

// Unknown holds if the matching views are all unknown.
func Unknown(view Labels) Condition { return Verdict(view, "unknown") }

// NotVerdict holds if no matching view has the verdict, even if there is no such view.
func NotVerdict(view Labels, verdict string) Condition {
	return func(m Metrics) error {
		if m.Sum("verdict", view.With("verdict", verdict)) > 0 {
			return fmt.Errorf("verdict of %v is %q (cause %q)", view, verdict, m.Cause(view))
		}
		return nil
	}
}

// NoEpisode holds if there are matching views, and none has ever been stale.
func NoEpisode(view Labels) Condition { return Equals("episodes_total", view, 0) }

// Cause holds if the matching views have one of the causes.
func Cause(view Labels, causes ...string) Condition {
	return func(m Metrics) error {
		if got := m.Cause(view); !slices.Contains(causes, got) {
			return fmt.Errorf("cause of %v is %q (verdict %q), want one of %q", view, got, m.Verdict(view), causes)
		}
		return nil
	}
}

// Between holds if there are matching series, and their sum is from low to high.
func Between(name string, labels Labels, low, high float64) Condition {
	return func(m Metrics) error {
		switch got, found := m.Value(name, labels); {
		case !found:
			return fmt.Errorf("%s %v is absent", name, labels)
		case got < low || got > high:
			return fmt.Errorf("%s %v is %g, want %g to %g", name, labels, got, low, high)
		}
		return nil
	}
}

// Equals is Between for one value.
func Equals(name string, labels Labels, want float64) Condition {
	return Between(name, labels, want, want)
}

// AtLeast is Between with no upper bound.
func AtLeast(name string, labels Labels, low float64) Condition {
	return Between(name, labels, low, math.Inf(1))
}

// Absent holds if no series matches.
func Absent(name string, labels Labels) Condition {
	return func(m Metrics) error {
		if found := m.Select(name, labels); len(found) > 0 {
			return fmt.Errorf("want no %s %v, found %v", name, labels, found)
		}
		return nil
	}
}

// Divergent holds if the view's four counts are exactly these.
func Divergent(view Labels, missing, outdated, ghost, replaced float64) Condition {
	return All(
		Equals("divergent_objects", view.With("reason", "missing"), missing),
		Equals("divergent_objects", view.With("reason", "outdated"), outdated),
		Equals("divergent_objects", view.With("reason", "ghost"), ghost),
		Equals("divergent_objects", view.With("reason", "replaced"), replaced))
}

// All holds if every condition does.
func All(conditions ...Condition) Condition {
	return func(m Metrics) error {
		for _, c := range conditions {
			if err := c(m); err != nil {
				return err
			}
		}
		return nil
	}
}
