package evidencereport

import (
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
)

func controlSection(p *page) *section {
	s := &section{Title: "Controls that this report supports", Table: layout.NewTable("Control", "Topic", "Evidence here", "For")}
	for _, c := range p.Controls {
		var supported, all []string
		for _, v := range p.Views {
			place := p.place(v.Cluster, v.Subject, v.GroupResource())
			all = append(all, place)
			if slices.Contains(v.Controls, c.ID) {
				supported = append(supported, place)
			}
		}
		supported = slices.Compact(supported)
		resources := layout.Some(supported, 4)
		if len(supported) == len(slices.Compact(all)) {
			resources = "every resource"
		}
		s.Table.Add(c.Framework+" "+c.ID, c.Topic, c.Support, resources)
	}
	return s
}

func sourceSection(p *page) *section {
	s := &section{
		Title: "Sources", Intro: "One line for each time that stalewatch was started.",
		Table: layout.NewTable("Instance", "Version", "First record", "Last record", "Records", "Missing", "Dropped", "Clean stop"),
	}
	var missing uint64
	for _, run := range p.Runs {
		stopped := "not seen"
		if run.Stopped {
			stopped = "yes"
		}
		s.Table.Add(p.subject(run.Cluster, run.Instance), run.Version, clock(run.First), clock(run.Last),
			count(run.Records), unlessZero(run.Missing), unlessZero(run.Dropped), stopped)
		missing += max(run.Missing, run.Dropped) // a dropped record leaves a hole too
	}
	s.Table.Trimmed()
	in := p.Input
	s.say("Records: %d. Duplicates: %d. Damaged lines: %d. Other lines: %d.", in.Records, in.Duplicates, in.Damaged, in.OtherLines)
	for _, warning := range in.Warnings {
		s.say("Warning: %s", warning)
	}
	if len(in.Warnings) == maxWarnings {
		s.say("Only the first %d warnings are listed.", maxWarnings)
	}
	if missing > 0 || len(in.Warnings) > 0 {
		s.highlight("The logs are not whole. Missing records: %d. Damaged lines: %d. See Sources.", missing, in.Damaged)
	}
	return s
}
