package report

import (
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
		d := f.Kind.Descriptor()
		finding := Finding{
			Kind: f.Kind, Group: f.Resource.Group, Resource: f.Resource.Name, Total: f.Total(), Counts: f.ByLabels(),
			Last: f.Last.UTC(), Summary: layout.Plural(f.Total(), d.Noun), Advice: d.Advice,
		}
		if n := f.Warnings(b.now); n > 0 {
			finding.Warning = true
			finding.Summary = layout.Plural(n, d.Noun)
		}
		if b.names {
			finding.Examples = convert(f.Examples, view.Example.String)
		}
		out = append(out, finding)
	}
	return out
}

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
