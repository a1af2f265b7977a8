package evidencereport

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// episodeWrites is the blast radius of one episode of one instance. The records of its start and of its
// end both have one.
type episodeWrites struct {
	instance string
	start    int64
	recorded int64
	evidence.BlastRadius
}

func episodeWritesOf(r *evidence.Record) []episodeWrites {
	if r.Episode.Writes == nil {
		return nil
	}
	return []episodeWrites{{r.Instance, r.Episode.Start.UnixMilli(), r.Time.UnixMilli(), r.Episode.BlastRadius}}
}

// mergeWrites keeps the latest record of each episode.
func mergeWrites(a, b []episodeWrites) []episodeWrites {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b episodeWrites) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.instance, b.instance), cmp.Compare(b.recorded, a.recorded))
	})
	return slices.CompactFunc(all, func(a, b episodeWrites) bool { return a.instance == b.instance && a.start == b.start })
}

// sumWrites adds up the episodes of one breach.
func sumWrites(episodes []episodeWrites) evidence.BlastRadius {
	var sum evidence.BlastRadius
	if len(episodes) > 0 {
		sum.Writes = []evidence.Writes{}
	}
	for _, e := range episodes {
		sum.WritesPartial = sum.WritesPartial || e.WritesPartial
		for _, w := range e.Writes {
			i := slices.IndexFunc(sum.Writes, func(other evidence.Writes) bool {
				return other.Group == w.Group && other.Resource == w.Resource && other.Verb == w.Verb
			})
			if i < 0 {
				sum.Writes = append(sum.Writes, w)
				continue
			}
			sum.Writes[i].Count += w.Count
			sum.Writes[i].Objects = distinct(sum.Writes[i].Objects, w.Objects)
		}
	}
	return sum
}

func writeSection(p *page) *section {
	s := &section{
		Title: "What was changed during breaches",
		Intro: "The controller's accepted writes from the first missed change on, Leases and Events aside. Breaches that overlap share writes, so do not add them up.",
		Table: layout.NewTable("Breach", "Resource written", "Verb", "Writes", "First objects"),
	}
	withWrites := 0
	for _, v := range p.Views {
		for _, b := range v.Breaches {
			if len(b.Writes) > 0 {
				withWrites++
			}
			for _, w := range b.Writes {
				writes := count(w.Count)
				if b.WritesPartial {
					writes = "at least " + writes
				}
				s.Table.Add(p.viewName(v)+", from "+clock(b.Onset), view.Resource{Group: w.Group, Name: w.Resource}.String(), w.Verb, writes, strings.Join(w.Objects, ", "))
			}
		}
	}
	if withWrites > 0 {
		s.highlight("A controller changed objects in %d of the breaches. See %s.", withWrites, s.Title)
	}
	s.Table.Trimmed()
	return s
}
