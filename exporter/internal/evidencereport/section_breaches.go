package evidencereport

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

func breachSection(p *page) *section {
	s := &section{
		Title: "Breaches", Intro: "Behind runs from the first missed change to the end, through any short unproven stretch. Stale is the part proven to be over the limit.",
		Table: layout.NewTable("Resource, stage (witness)", "From", "Until", "Behind", "Stale", "Oldest change", "Cause", "Instances"),
	}
	var longest Breach
	var longestIn View
	for _, v := range p.Views {
		for _, b := range v.Breaches {
			until := clock(b.End)
			if !b.Recovered {
				until += " or later"
			}
			if !b.CaughtUpBy.IsZero() {
				until += "; caught up by " + clock(b.CaughtUpBy)
			}
			cause := "within the limit then in force"
			if b.Confirmed {
				cause = string(b.Cause)
			}
			s.Table.Add(p.viewName(v), clock(b.Onset), until, atLeast(b.Duration, !b.Recovered), b.Stale.String(),
				atLeast(b.Peak, !b.Recovered), cause, layout.Some(b.Instances, 3))
			s.words = append(s.words, string(v.Stage), string(v.Witness), cause)
			s.addObjects(p.place(v.Cluster, v.Subject, v.GroupResource()), b)
			if b.Duration >= longest.Duration {
				longest = b
				longestIn = v
			}
		}
	}
	if len(s.Table.Rows) > 0 {
		s.highlight("In the longest breach, %s was behind for %s from %s. See Breaches.",
			p.place(longestIn.Cluster, longestIn.Subject, longestIn.GroupResource()), atLeast(longest.Duration, !longest.Recovered), clock(longest.Onset))
	}
	return s
}

// addObjects says how many objects differed and, if the log names them, which.
func (s *section) addObjects(place string, b Breach) {
	var reasons []string
	for _, reason := range view.AllReasons() {
		if n := b.Divergent[reason]; n > 0 {
			reasons = append(reasons, fmt.Sprintf("%d %s", n, reason))
			s.words = append(s.words, string(reason))
		}
	}
	total := max(view.Total(b.Divergent), len(b.Objects))
	if total == 0 {
		return
	}
	names := "The log names none: that needs --evidence.object-names"
	switch {
	case len(b.Objects) >= view.MaxObjects && view.Total(b.Divergent) < total:
		names = fmt.Sprintf("The first %d that differed at any time: %s", total, strings.Join(b.Objects, ", "))
	case len(b.Objects) == total:
		names = "Named: " + strings.Join(b.Objects, ", ")
	case len(b.Objects) > 0:
		names = fmt.Sprintf("%d of %d are named: %s", len(b.Objects), total, strings.Join(b.Objects, ", "))
	}
	s.say("%s, from %s: %s. %s.", place, clock(b.Onset), cmp.Or(strings.Join(reasons, ", "), layout.Plural(total, "object")), names)
}

func lagSection(p *page) *section {
	s := &section{
		Title: "How long changes took", Intro: "A change counts once for each instance that it reached, and in the period in which its summary ends. A late deletion can be a late revocation.",
		Table: layout.NewTable("Resource, stage (witness)", "Changes", "Slowest", "Deletions", "Slowest deletion"),
	}
	for _, v := range p.Views {
		if v.Fresh+v.Stale == 0 && v.WorstLag+v.WorstDeletionLag == 0 {
			continue // nothing was measured, which the times show
		}
		changes, slowest := lagCells(v.Changes, v.UnfinishedChanges, v.WorstLag, v.ChangesPending)
		deletions, slowestDeletion := lagCells(v.Deletions, v.UnfinishedDeletions, v.WorstDeletionLag, v.DeletionsPending)
		s.Table.Add(p.viewName(v), changes, slowest, deletions, slowestDeletion)
		s.words = append(s.words, string(v.Stage), string(v.Witness))
	}
	s.Table.Trimmed()
	return s
}

func lagCells(arrived, unfinished uint64, worst Seconds, pending bool) (counted, slowest string) {
	switch {
	case unfinished > 0:
		return fmt.Sprintf("%d (%d not seen to arrive)", arrived+unfinished, unfinished), atLeast(worst, true)
	case arrived == 0 && worst == 0:
		return "0", ""
	default:
		return count(arrived), atLeast(worst, pending || arrived == 0)
	}
}
