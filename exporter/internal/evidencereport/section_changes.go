package evidencereport

import (
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
)

// sameChangeMS is how far apart two instances may record one change to a definition.
const sameChangeMS = 5000

// changeSection lists a change once, however many instances recorded it.
func changeSection(p *page) *section {
	type change struct {
		Happening
		place     string
		instances []string
	}
	var changes []*change
	latest := map[string]*change{} // by place
	for _, h := range p.Happenings {
		place := p.place(h.Cluster, h.Subject, h.GroupResource())
		if h.Type == evidence.TypeConfig {
			place = p.subject(h.Cluster, "stalewatch")
		}
		last := latest[place]
		repeated := last != nil && last.Detail == h.Detail &&
			(h.Type == evidence.TypeConfig || h.Time.Sub(last.Time).Milliseconds() <= sameChangeMS && !slices.Contains(last.instances, h.Instance))
		if !repeated {
			last = &change{Happening: h, place: place}
			latest[place] = last
			changes = append(changes, last)
		}
		last.instances = distinct(last.instances, []string{h.Instance})
	}

	s := &section{
		Title: "Definition changes, forced relists and settings", Intro: "Settings that stay the same are listed once.",
		Table: layout.NewTable("Of", "Time", "What", "Instances"),
	}
	var loosened []string
	for _, c := range changes {
		s.Table.Add(c.place, clock(c.Time), c.Detail, layout.Some(c.instances, 3))
		if c.Definition != nil && c.Definition.Loosening {
			loosened = distinct(loosened, []string{c.GroupResource()})
		}
	}
	if len(loosened) > 0 {
		s.highlight("The definition of %s was loosened to admit values that it had refused. See Definition changes.", layout.Some(loosened, 2))
	}
	return s
}
