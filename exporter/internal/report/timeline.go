package report

import (
	"slices"
	"time"
)

const longestTimeline = 24 * time.Hour

type timeline struct {
	From  time.Time
	Lanes []lane
}

// lane holds the episodes of one view.
type lane struct {
	Name string
	Bars []bar
}

// bar places an episode, in percent of the timeline's width.
type bar struct {
	OnsetAt, StartAt, Behind, Stale float64
}

// Timeline spans the recent episodes, and no time from before stalewatch ran.
func (p *page) Timeline() timeline {
	now := p.GeneratedAt
	recent := slices.DeleteFunc(slices.Clone(p.Episodes), func(e Episode) bool {
		return !e.End.IsZero() && now.Sub(e.End) > longestTimeline
	})
	span := time.Hour
	for _, e := range recent {
		span = max(span, now.Sub(e.Onset))
	}
	span = max(min(span, longestTimeline, now.Sub(p.RunningSince)), time.Second)
	t := timeline{From: now.Add(-span)}
	place := func(at time.Time) float64 {
		if at.IsZero() {
			return 100
		}
		return min(max(100*float64(at.Sub(t.From))/float64(span), 0), 100)
	}
	for _, e := range recent {
		name := p.Place(e.Subject, e.Name()) + ", " + string(e.Stage)
		i := slices.IndexFunc(t.Lanes, func(l lane) bool { return l.Name == name })
		if i < 0 {
			i = len(t.Lanes)
			t.Lanes = append(t.Lanes, lane{Name: name})
		}
		onset, start := place(e.Onset), place(e.Start)
		t.Lanes[i].Bars = append(t.Lanes[i].Bars,
			bar{OnsetAt: onset, StartAt: start, Behind: max(start-onset, 0), Stale: place(e.End) - start})
	}
	return t
}
