package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Finding is something counted that is not a verdict. Counters run from when stalewatch started.
type Finding struct {
	Kind     view.FindingKind `json:"kind"`
	Group    string           `json:"group,omitempty"`
	Resource string           `json:"resource,omitempty"`
	Total    uint64           `json:"total"`
	// Counts is keyed by the values of the finding's labels, joined by slashes.
	Counts   map[string]uint64 `json:"counts,omitempty"`
	Last     time.Time         `json:"last,omitzero"`
	Warning  bool              `json:"warning"`
	Summary  string            `json:"summary"`
	Advice   string            `json:"advice,omitempty"`
	Examples []string          `json:"examples,omitempty"`
}

// findings leaves out those that counted nothing, and the counts of rights, which the footprint has.
func (b builder) findings(all []view.Finding) []Finding {
	var out []Finding
	for _, f := range all {
		if f.Total() == 0 || f.Kind == view.FindingRights {
			continue
		}
		out = append(out, b.finding(f))
	}
	return out
}

func (b builder) finding(f view.Finding) Finding {
	d := f.Kind.Descriptor()
	finding := Finding{
		Kind: f.Kind, Group: f.Resource.Group, Resource: f.Resource.Name, Total: f.Total(), Counts: f.ByLabels(),
		Last: f.Last.UTC(), Summary: layout.Plural(f.Total(), d.Noun), Advice: f.Advice(),
	}
	if b.names {
		finding.Examples = convert(f.Examples, func(e view.Example) string { return describeExample(e, f.Kind) })
	}
	// A harmless count, such as a refused write, does not make an old harmful one news again.
	if latest := latestHarmful(f); f.Kind.IsCounter() && !latest.IsZero() {
		f.Last = latest
	}
	switch {
	case len(f.Examples) > 0 && !slices.ContainsFunc(f.Examples, func(e view.Example) bool { return !e.Ended }):
		finding.Summary += " until " + clockUTC(latestHarmful(f)) + ", and none since"
	case f.Warnings(b.now) > 0:
		finding.Warning = true
		finding.Summary = warningSummary(f, b.now)
	}
	return finding
}

// latestHarmful returns the time of the latest example that is worth a warning, or zero.
func latestHarmful(f view.Finding) time.Time {
	var latest time.Time
	for _, e := range f.Examples {
		if f.Kind.Descriptor().WarnsOf(view.Labels{e.Kind}) && e.Time.After(latest) {
			latest = e.Time
		}
	}
	return latest
}

// warningSummary accounts for the whole count, since the examples show the harmless cases too.
func warningSummary(f view.Finding, now time.Time) string {
	d := f.Kind.Descriptor()
	summary := layout.Plural(f.Warnings(now), cmp.Or(d.WarningNoun, d.Noun))
	if f.Kind.IsCounter() && !f.Last.IsZero() {
		summary += ", the latest at " + clockUTC(f.Last)
	}
	for _, label := range d.Labels {
		if n := f.ByLabels()[label.Harmless]; n > 0 {
			summary += fmt.Sprintf(", and %d more %s", n, label.Harmless)
		}
	}
	ended := 0
	for _, e := range f.Examples {
		if e.Ended {
			ended++
		}
	}
	// Those that go on come first, so every one that is not listed has ended too.
	if ended > 0 {
		summary += fmt.Sprintf(", %d of them still going on", len(f.Examples)-ended)
	}
	return summary
}

// describeExample adds to an example when it happened.
func describeExample(e view.Example, kind view.FindingKind) string {
	switch {
	case e.Time.IsZero():
		return e.String()
	case kind.IsCounter():
		return e.String() + "; at " + clockUTC(e.Time)
	case e.Since.IsZero():
		return e.String() + "; since " + clockUTC(e.Time)
	case e.Ended:
		e.PerMinute = 0
		return e.String() + "; from " + clock(e.Since.UTC()) + " until " + clockUTC(e.Time) + ", and now over"
	default:
		return e.String() + "; since " + clockUTC(e.Since)
	}
}

func clockUTC(t time.Time) string { return clock(t.UTC()) + " UTC" }

// trafficOf repeats five findings in the shape that the report first gave them.
func trafficOf(all []view.Finding, resource view.Resource) *Traffic {
	byKind := map[view.FindingKind]view.Finding{}
	for _, f := range all {
		if f.Resource == resource {
			byKind[f.Kind] = f
		}
	}
	if _, seen := byKind[view.FindingRelists]; !seen {
		return nil
	}
	return &Traffic{
		WatchErrors:        byKind[view.FindingWatchErrors].ByLabels(),
		Relists:            byKind[view.FindingRelists].Total(),
		VersionRegressions: byKind[view.FindingRegressions].Total(),
		Heals:              byKind[view.FindingHeals].Total(),
		DanglingInformers:  byKind[view.FindingDangling].Total(),
	}
}

// Name spells the resource as kubectl does. It is empty for a finding about the whole subject.
func (f Finding) Name() string { return view.Resource{Group: f.Group, Name: f.Resource}.String() }
