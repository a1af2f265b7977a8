package report

import (
	_ "embed" // for the page's template
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

//go:embed page.html
var pageSource string

// Most sidecars are never asked for the page, so they do not parse it.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"clock": func(t time.Time) string { return t.Format("Jan 2 15:04:05") },
	}).Parse(pageSource))
})

// WriteHTML writes the status page, which needs no script and no other file.
func (r *Report) WriteHTML(w io.Writer) error {
	var page strings.Builder
	err := pageTemplate().Execute(&page, struct {
		*Report
		Timeline timeline
	}{r, timelineOf(r)})
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, printable.Text(page.String()))
	return err
}

const longestTimeline = 24 * time.Hour

type timeline struct {
	From, Middle time.Time
	Lanes        []lane
}

// lane holds the episodes of one view.
type lane struct {
	view.ID
	Bars []bar
}

// bar places an episode, in percent of the timeline's width.
type bar struct {
	Episode
	OnsetAt, StartAt, Behind, Stale float64
}

// timelineOf spans the recent episodes, and no time from before stalewatch ran.
func timelineOf(r *Report) timeline {
	now := r.GeneratedAt
	recent := slices.DeleteFunc(slices.Clone(r.Episodes), func(e Episode) bool {
		return !e.End.IsZero() && now.Sub(e.End) > longestTimeline
	})
	span := time.Hour
	for _, e := range recent {
		span = max(span, now.Sub(e.Onset))
	}
	span = max(min(span, longestTimeline, now.Sub(r.RunningSince)), time.Second)
	t := timeline{From: now.Add(-span), Middle: now.Add(-span / 2)}
	place := func(at time.Time) float64 {
		if at.IsZero() {
			return 100
		}
		return min(max(100*float64(at.Sub(t.From))/float64(span), 0), 100)
	}
	for _, e := range recent {
		id := view.ID{Subject: e.Subject, Resource: view.Resource{Group: e.Group, Name: e.Resource}, Stage: e.Stage, Witness: e.Witness}
		i := slices.IndexFunc(t.Lanes, func(l lane) bool { return l.ID == id })
		if i < 0 {
			i, t.Lanes = len(t.Lanes), append(t.Lanes, lane{ID: id})
		}
		onset, start := place(e.Onset), place(e.Start)
		t.Lanes[i].Bars = append(t.Lanes[i].Bars,
			bar{Episode: e, OnsetAt: onset, StartAt: start, Behind: max(start-onset, 0), Stale: place(e.End) - start})
	}
	return t
}
