package evidencereport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// sharedGap is an unproven stretch, and the views of one subject that have it.
type sharedGap struct {
	UnprovenStretch
	subject string
	views   []string
}

// gapSection lists a stretch once, however many views it left unproven.
func gapSection(p *page) *section {
	s := &section{
		Title: "Unproven time", Intro: "Stretches of a second or more. Those that begin and end within a second of each other share a line.",
		Table: layout.NewTable("Resources", "From", "Until", "Length", "Cause"),
	}
	viewsOf := map[string]int{}
	for _, v := range p.Views {
		viewsOf[p.subject(v.Cluster, v.Subject)]++
		if v.MoreGaps > 0 {
			s.say("%s: %d shorter stretches are not listed. In all: %s.", p.viewName(v), v.MoreGaps, byCause(v.UnprovenByCause))
		}
	}
	gaps := sharedGaps(p)
	for _, g := range gaps {
		resources := strings.Join(g.views, "; ")
		if len(g.views) == viewsOf[g.subject] {
			resources = "all of " + g.subject
		}
		s.Table.Add(resources, clock(g.From), clock(g.To), g.Duration.String(), string(g.Cause))
		s.words = append(s.words, string(g.Cause))
	}
	if len(gaps) > 0 {
		longest := slices.MaxFunc(gaps, func(a, b sharedGap) int { return cmp.Compare(a.Duration, b.Duration) })
		s.highlight("The longest unproven stretch is %s from %s, for %s. See Unproven time.", longest.Duration, clock(longest.From), longest.subject)
	}
	return s
}

func sharedGaps(p *page) []sharedGap {
	near := func(a, b time.Time) bool { return a.Sub(b).Abs() < time.Second }
	var all, ofSubject []sharedGap
	for i, v := range p.Views {
		subject := p.subject(v.Cluster, v.Subject)
		for _, gap := range v.Gaps {
			at := slices.IndexFunc(ofSubject, func(g sharedGap) bool { return g.Cause == gap.Cause && near(g.From, gap.From) && near(g.To, gap.To) })
			if at < 0 {
				at = len(ofSubject)
				ofSubject = append(ofSubject, sharedGap{UnprovenStretch: gap, subject: subject})
			}
			ofSubject[at].views = append(ofSubject[at].views, p.viewName(v))
		}
		if i+1 == len(p.Views) || p.subject(p.Views[i+1].Cluster, p.Views[i+1].Subject) != subject {
			slices.SortStableFunc(ofSubject, func(a, b sharedGap) int { return a.From.Compare(b.From) })
			all = append(all, ofSubject...)
			ofSubject = nil
		}
	}
	return all
}

func byCause(shares map[view.Cause]Seconds) string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, fmt.Sprintf("%s %s", cause, shares[cause]))
	}
	return strings.Join(parts, ", ")
}
