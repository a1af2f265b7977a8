package evidencereport

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// episodeWrites is the blast radius of one episode, as one of its records has it. Each record holds all
// the writes since the onset.
type episodeWrites struct {
	run                    string
	onset, start, recorded int64
	// ended is true if the episode was seen to end in fresh time, so that no write of it is missing.
	ended bool
	// counted is the time whose writes belong to the report.
	counted interval
	evidence.BlastRadius
}

// episodeWritesOf reads a record's writes. Those from before the breach began go to the period in which
// it did, so that adjacent periods add up.
func episodeWritesOf(r *evidence.Record, began int64, period interval) []episodeWrites {
	e := r.Episode
	if e.Writes == nil {
		return nil
	}
	if began >= period.from {
		period.from = 0
	}
	return []episodeWrites{{
		run: r.Instance + "/" + r.Run, onset: e.Onset.UnixMilli(), start: e.Start.UnixMilli(), recorded: r.Time.UnixMilli(),
		ended: e.Outcome == view.Fresh, counted: period, BlastRadius: e.BlastRadius,
	}}
}

// mergeWrites orders the records by run and episode. Of each episode it keeps the last record, and the last
// one within the period. A later record's times may be too coarse to cut at the period's end.
func mergeWrites(a, b []episodeWrites) []episodeWrites {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b episodeWrites) int {
		return cmp.Or(cmp.Compare(a.run, b.run), cmp.Compare(a.start, b.start), cmp.Compare(a.recorded, b.recorded))
	})
	var kept []episodeWrites
	for i, e := range all {
		isLast := i+1 == len(all) || !e.sameEpisode(all[i+1])
		isLastInPeriod := !isLast && e.recorded < e.counted.to && all[i+1].recorded >= e.counted.to
		if isLast || isLastInPeriod {
			kept = append(kept, e)
		}
	}
	return kept
}

func (e episodeWrites) sameEpisode(other episodeWrites) bool {
	return e.run == other.run && e.start == other.start
}

// bursts returns when one group's writes were made. A record without times spans its whole episode.
func (e episodeWrites) bursts(w evidence.Writes) []view.Burst {
	if len(w.Bursts) == 0 {
		return []view.Burst{{FromMS: e.onset, ToMS: e.recorded, Count: w.Count}}
	}
	bursts := slices.Clone(w.Bursts)
	for i := range bursts {
		bursts[i].FromMS += e.onset
		bursts[i].ToMS += e.onset
	}
	return bursts
}

// within returns the writes that are known to lie in a time. It is partial if others may.
func (e episodeWrites) within(counted interval) evidence.BlastRadius {
	unfinished := !e.ended && e.recorded < counted.to
	radius := evidence.BlastRadius{WritesPartial: e.WritesPartial || unfinished}
	for _, w := range e.Writes {
		cut := evidence.Writes{Group: w.Group, Resource: w.Resource, Verb: w.Verb}
		for _, burst := range e.bursts(w) {
			switch {
			case counted.has(burst.FromMS) && counted.has(burst.ToMS):
				cut.Count += burst.Count
			case burst.FromMS < counted.to && burst.ToMS >= counted.from:
				radius.WritesPartial = true
			}
		}
		for i, object := range w.Objects {
			writtenInTime := i < len(w.ObjectsMS) && counted.has(e.onset+w.ObjectsMS[i])
			if cut.Count == w.Count || writtenInTime {
				cut.Objects = append(cut.Objects, object)
			}
		}
		if cut.Count > 0 {
			radius.Writes = append(radius.Writes, cut)
		}
	}
	return radius
}

// lastWrite is when the record's last write was made, at the latest.
func (e episodeWrites) lastWrite() (last int64) {
	for _, w := range e.Writes {
		for _, burst := range e.bursts(w) {
			last = max(last, burst.ToMS)
		}
	}
	return last
}

func totalOf(radius evidence.BlastRadius) (total uint64) {
	for _, w := range radius.Writes {
		total += w.Count
	}
	return total
}

// sumWrites adds up the episodes of one breach, in the order of mergeWrites. An episode that follows another
// of the same run reaches back to its own onset, so the writes that the earlier one had are left out of it.
func sumWrites(records []episodeWrites) evidence.BlastRadius {
	if len(records) == 0 {
		return evidence.BlastRadius{}
	}
	sum := evidence.BlastRadius{Writes: []evidence.Writes{}}
	takenUntil := map[string]int64{} // by run
	for len(records) > 0 {
		n := 1
		for n < len(records) && records[n].sameEpisode(records[0]) {
			n++
		}
		last := records[n-1]
		counted := last.counted
		counted.from = max(counted.from, takenUntil[last.run])
		radius := last.within(counted)
		if earlier := records[0].within(counted); totalOf(earlier) > totalOf(radius) {
			radius = earlier
		}
		addWrites(&sum, radius)
		takenUntil[last.run] = max(takenUntil[last.run], last.lastWrite()+1)
		records = records[n:]
	}
	return sum
}

func addWrites(sum *evidence.BlastRadius, more evidence.BlastRadius) {
	sum.WritesPartial = sum.WritesPartial || more.WritesPartial
	for _, w := range more.Writes {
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

func writeSection(p *page) *section {
	s := &section{
		Title: "What was changed during breaches",
		Intro: "The controller's accepted writes from the first missed change on, Leases and Events aside. A breach that the period cuts has only its writes in the period. Breaches that overlap share writes, so do not add them up.",
		Table: layout.NewTable("Breach", "Resource written", "Verb", "Writes", "First objects"),
	}
	withWrites := 0
	for _, v := range p.Views {
		for _, b := range v.Breaches {
			if len(b.Writes) > 0 {
				withWrites++
			}
			if len(b.Writes) == 0 && b.WritesPartial {
				s.say("%s, from %s: no write is on record in the period, but the log does not rule one out.", p.viewName(v), clock(b.Onset))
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
