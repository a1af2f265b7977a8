package report

import (
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Footprint is what a subject could do, and what its caches cost.
type Footprint struct{ footprint.Summary }

func (b builder) footprint(s *view.Subject) *Footprint {
	usage := s.Footprint()
	if usage == nil {
		return nil
	}
	if !b.names {
		usage = usage.Redact()
	}
	return &Footprint{*usage.Summarize()}
}

// Footprints lists the subjects that have one.
func (r *Report) Footprints() []Subject {
	var subjects []Subject
	for _, s := range r.Subjects {
		if s.Footprint != nil {
			subjects = append(subjects, s)
		}
	}
	return subjects
}

// footprintHeadlines gives each subject's headlines as sentences.
func (r *Report) footprintHeadlines() []string {
	var lines []string
	for _, s := range r.Footprints() {
		for _, headline := range s.Footprint.Headlines {
			lines = append(lines, s.Name+" "+headline+".")
		}
	}
	return lines
}

// RightsTable lists every right, the most pressing first.
func (f *Footprint) RightsTable() *layout.Table {
	table := layout.NewTable("Resource", "Verbs", "State", "Risk", "Reason")
	for _, r := range f.AllRows() {
		table.Add(r.Target, r.Verbs, string(r.State), string(r.Risk), r.Reason)
	}
	return table
}

// CachesTable lists the caches, the largest first.
func (f *Footprint) CachesTable() *layout.Table {
	table := layout.NewTable("Cache", "Objects", "Estimated size", "Reads")
	for _, c := range f.Caches {
		table.Add(c.Target(), footprint.Thousands(c.Objects), c.Size(), c.Read())
	}
	return table.Trimmed()
}
