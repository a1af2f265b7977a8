package evidencereport

import (
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
)

// sameChangeMS is how far apart two instances may record one change to a definition.
const sameChangeMS = 5000

// change is a happening, with every instance that recorded it.
type change struct {
	Happening
	place     string
	instances []string
}

func distinctChanges(p *page) []*change {
	var changes []*change
	recent := map[string][]*change{} // by place
	for _, h := range p.Happenings {
		place := p.place(h.Cluster, h.Subject, h.GroupResource())
		if h.Type == evidence.TypeConfig {
			place = p.subject(h.Cluster, "stalewatch")
		}
		// Settings are compared with the last ones however old those are, and anything else with what is recent.
		candidates := slices.DeleteFunc(recent[place], func(c *change) bool {
			if h.Type == evidence.TypeConfig {
				return c.Detail != h.Detail
			}
			return h.Time.Sub(c.Time).Milliseconds() > sameChangeMS
		})
		i := slices.IndexFunc(candidates, func(c *change) bool { return c.isRepeatedBy(h) })
		if i < 0 {
			i = len(candidates)
			candidates = append(candidates, &change{Happening: h, place: place})
			changes = append(changes, candidates[i])
		}
		candidates[i].instances = distinct(candidates[i].instances, []string{h.Instance})
		recent[place] = candidates
	}
	return changes
}

func (c *change) isRepeatedBy(h Happening) bool {
	switch {
	case h.Type == evidence.TypeConfig:
		return true
	case h.Type != c.Type || slices.Contains(c.instances, h.Instance):
		return false
	case h.Type == evidence.TypeDefinition:
		// Two instances time a revert a little differently.
		return slices.Equal(h.Definition.Kinds, c.Definition.Kinds) && slices.Equal(h.Definition.Fields, c.Definition.Fields)
	default:
		return true
	}
}

// changeSection lists a change once, however many instances recorded it.
func changeSection(p *page) *section {
	changes := distinctChanges(p)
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
