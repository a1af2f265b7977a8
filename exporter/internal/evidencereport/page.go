package evidencereport

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// page is a report laid out for people. The text and the HTML output both render it, and every
// string in it is printable.
type page struct {
	Period, Headline string
	Breached         bool
	Sections         []*section
}

type section struct {
	Title, Intro string
	Head         []string
	Rows         []row
	Lines        []string
}

type row struct {
	Cells []string
	// Shares are the percentages of a coverage row.
	Shares []share
}

type share struct {
	Name    string
	Percent float64
}

func (s *section) add(cells ...string) *row {
	for i := range cells {
		cells[i] = printable.Line(cells[i])
	}
	s.Rows = append(s.Rows, row{Cells: cells})
	return &s.Rows[len(s.Rows)-1]
}

func (s *section) say(format string, args ...any) {
	s.Lines = append(s.Lines, printable.Line(fmt.Sprintf(format, args...)))
}

func layOut(r *Report) page {
	p := page{Period: fmt.Sprintf("%s to %s UTC (%s)", clock(r.From), clock(r.To), r.Length)}
	named := func(head ...string) []string { return append([]string{"Subject", "Resource", "Stage"}, head...) }
	coverage := &section{Title: "Coverage", Head: named("Limit", "Fresh", "Stale", "Unproven", "Standby", "Breaches")}
	breaches := &section{
		Title: "Breaches", Intro: "Behind runs from the first missed change to the end. Stale is the part proven to be over the limit.",
		Head: named("Onset", "End", "Behind", "Stale", "Peak", "Cause", "Instances"),
	}
	gaps := &section{Title: "Unproven time", Intro: "Stretches of a second or more.", Head: named("From", "To", "Length", "Cause")}
	lags := &section{
		Title: "Worst lag and controls", Intro: "Counts are summed over instances.",
		Head: named("Changes", "Worst lag", "Deletions", "Worst deletion lag", "Controls"),
	}
	clusters := map[string]bool{}
	for _, v := range r.Views {
		clusters[v.Cluster] = true
	}
	subject := func(cluster, name string) string {
		if len(clusters) > 1 {
			return cluster + " / " + name
		}
		return name
	}
	least := r.Length
	for _, v := range r.Views {
		name := []string{subject(v.Cluster, v.Subject), v.GroupResource(), fmt.Sprintf("%s (%s)", v.Stage, v.Witness)}
		cells := func(more ...string) []string { return slices.Concat(name, more) }
		part := func(s Seconds) string { return portion(s, r.Length) }
		line := coverage.add(cells(v.Limit.String(), part(v.Fresh), part(v.Stale), part(v.Unproven), part(v.Standby), strconv.Itoa(len(v.Breaches)))...)
		for i, s := range []Seconds{v.Fresh, v.Stale, v.Unproven, v.Standby} {
			if s > 0 {
				line.Shares = append(line.Shares, share{[]string{"fresh", "stale", "unproven", "standby"}[i], 100 * float64(s) / float64(r.Length)})
			}
		}
		for _, note := range v.Notes {
			if !slices.Contains(coverage.Lines, note) {
				coverage.say("%s", note)
			}
		}
		for _, b := range v.Breaches {
			breaches.add(cells(clock(b.Onset), breachEnd(b), b.Duration.String(), b.Stale.String(), b.Peak.String(), breachCause(b), strings.Join(b.Instances, ", "))...)
			if len(b.Objects) > 0 {
				breaches.say("%s, %s, %s: %s", name[0], name[1], clock(b.Onset), strings.Join(b.Objects, ", "))
			}
		}
		for _, g := range v.Gaps {
			gaps.add(cells(clock(g.From), clock(g.To), g.Duration.String(), string(g.Cause))...)
		}
		if v.MoreGaps > 0 {
			gaps.say("%s: %d shorter stretches are not listed. In all: %s.", strings.Join(name, ", "), v.MoreGaps, byCause(v.UnprovenByCause))
		}
		lags.add(cells(count(v.Changes), v.worst(v.WorstLag), count(v.Deletions), v.worst(v.WorstDeletionLag), strings.Join(v.Controls, " "))...)
		least = min(least, v.Fresh)
	}
	changes := &section{Title: "Definition changes, heals and settings", Head: []string{"Time", "Instance", "Subject", "Resource", "What"}}
	for _, h := range r.Happenings {
		changes.add(clock(h.Time), subject(h.Cluster, h.Instance), h.Subject, h.GroupResource(), h.Detail)
	}
	p.Breached = len(breaches.Rows) > 0
	p.Headline = printable.Line(fmt.Sprintf("Breaches: %d. Least time proven fresh in any view: %s. Cluster: %s.",
		len(breaches.Rows), portion(least, r.Length), strings.Join(slices.Sorted(maps.Keys(clusters)), ", ")))
	if r.Input.Damaged > 0 {
		p.Headline += fmt.Sprintf(" Damaged lines: %d; see Sources.", r.Input.Damaged)
	}
	p.Sections = append([]*section{coverage, breaches, gaps, lags, changes}, appendices(r)...)
	return p
}

func appendices(r *Report) []*section {
	controls := &section{Title: "Controls supported", Head: []string{"Framework", "Control", "Topic", "Evidence here"}}
	for _, c := range r.Controls {
		controls.add(c.Framework, c.ID, c.Topic, c.Support)
	}
	sources := &section{Title: "Sources", Head: []string{"Cluster", "Instance", "Version", "First", "Last", "Records", "Missing", "Dropped", "Clean stop"}}
	for _, run := range r.Runs {
		stopped := "not seen"
		if run.Stopped {
			stopped = "yes"
		}
		sources.add(run.Cluster, run.Instance, run.Version, clock(run.First), clock(run.Last), count(run.Records), count(run.Missing), count(run.Dropped), stopped)
	}
	sources.say("Records: %d. Duplicates: %d. Damaged lines: %d. Other lines: %d.", r.Input.Records, r.Input.Duplicates, r.Input.Damaged, r.Input.OtherLines)
	for _, warning := range r.Input.Warnings {
		sources.say("Warning: %s", warning)
	}
	return []*section{controls, {Title: "What this does not prove", Lines: r.DoesNotProve}, sources}
}

// worst does not show a lag that was never measured as none.
func (v *View) worst(lag Seconds) string {
	if lag == 0 && v.Fresh+v.Stale == 0 {
		return "unknown"
	}
	return lag.String()
}

func breachEnd(b Breach) string {
	if b.Recovered {
		return clock(b.End)
	}
	return clock(b.End) + " or later"
}

func breachCause(b Breach) string {
	if b.Confirmed {
		return string(b.Cause)
	}
	return "within the limit then in force"
}

func byCause(shares map[view.Cause]Seconds) string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, fmt.Sprintf("%s %s", cause, shares[cause]))
	}
	return strings.Join(parts, ", ")
}

// portion never rounds to all or to nothing.
func portion(part, whole Seconds) string {
	switch hundredths := 10000 * int64(part) / int64(whole); {
	case part == 0:
		return "0"
	case hundredths == 0:
		return fmt.Sprintf("%s (<0.01%%)", part)
	default:
		return fmt.Sprintf("%s (%d.%02d%%)", part, hundredths/100, hundredths%100)
	}
}

// String is brief, and the less precise the longer the time.
func (s Seconds) String() string {
	const minute, hour, day = 60_000, 3_600_000, 86_400_000
	switch {
	case s < 1000 && s > 0:
		return fmt.Sprintf("%dms", int64(s))
	case s < 2*minute:
		return strconv.FormatFloat(float64(s/100)/10, 'f', -1, 64) + "s"
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute/1000)
	case s < day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh%02dm", s/day, s%day/hour, s%hour/minute)
	}
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) }

func count(n uint64) string { return strconv.FormatUint(n, 10) }
