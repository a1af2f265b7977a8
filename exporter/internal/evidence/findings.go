package evidence

import (
	"maps"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// findingLife is how long a finding's counts are remembered after it has gone. A restarting subject's
// counters come back as they were, and must not be logged twice.
const findingLife = time.Hour

// Finding is a view.Finding on record. A counter gives its rise since the run's last record of it, so
// that records add up. A gauge gives its value, whenever that has changed or is a warning.
type Finding struct {
	Kind  view.FindingKind `json:"kind"`
	Total uint64           `json:"total"`
	// Counts is keyed by the values of the finding's labels, joined by slashes.
	Counts   map[string]uint64 `json:"counts,omitempty"`
	Examples []string          `json:"examples,omitempty"`
}

type findingKey struct {
	subject  string
	resource view.Resource
	kind     view.FindingKind
}

type loggedFinding struct {
	counts map[view.Labels]uint64
	at     time.Time
}

// findingLog remembers each finding as it was last looked at.
type findingLog map[findingKey]loggedFinding

// changes returns a record for each finding that has changed since the last call, or still warns.
func (log findingLog) changes(snapshot *view.Snapshot, objectNames bool) []Record {
	var records []Record
	for _, subject := range snapshot.Subjects {
		for _, f := range subject.AllFindings() {
			key := findingKey{subject.Name, f.Resource, f.Kind}
			last := log[key]
			maps.DeleteFunc(f.Counts, func(_ view.Labels, n uint64) bool { return n == 0 })
			log[key] = loggedFinding{f.Counts, snapshot.Taken}
			// A report on any period must learn of a warning that began before it.
			standing := !f.Kind.IsCounter() && f.Warnings(snapshot.Taken) > 0
			if !f.Kind.Descriptor().Logged || !standing && maps.Equal(f.Counts, last.counts) {
				continue
			}
			records = append(records, Record{
				Type: TypeFinding, Time: snapshot.Taken, Subject: subject.Name,
				View: viewOf(view.ID{Resource: f.Resource}), Finding: findingOf(f, last, objectNames),
			})
		}
	}
	maps.DeleteFunc(log, func(_ findingKey, f loggedFinding) bool { return snapshot.Taken.Sub(f.at) > findingLife })
	return records
}

func findingOf(f view.Finding, last loggedFinding, objectNames bool) *Finding {
	counter := f.Kind.IsCounter()
	f = f.Clone()
	for labels, before := range last.counts {
		// A counter that fell has started again from 0.
		if counter && f.Counts[labels] >= before {
			f.Counts[labels] -= before
		}
	}
	finding := &Finding{Kind: f.Kind, Total: f.Total(), Counts: f.ByLabels()}
	for _, example := range f.Examples {
		if objectNames && (!counter || example.Time.IsZero() || example.Time.After(last.at)) {
			finding.Examples = append(finding.Examples, clip(example.String()))
		}
	}
	return finding
}
