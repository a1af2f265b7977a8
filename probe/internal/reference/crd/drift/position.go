package drift

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// maxBlamed caps the changes that are named for one place, and for one finding.
const maxBlamed = 5

// position is a revision that a subject holds, with what has changed since.
type position struct {
	base Revision
	at   int // the number of the revision that places was worked out for
	// places has each place that differs, so that reverting one change leaves the age of the others.
	places map[model.Place]placeHistory
	oldest time.Time

	// changedBy has the changes that made a place differ, and loosenedBy those that loosened one.
	changedBy, loosenedBy []view.DefinitionChange
}

// placeHistory is how one place came to differ from the base.
type placeHistory struct {
	first *view.DefinitionChange
	// loosenings is empty unless the place admits more than it did.
	loosenings []*view.DefinitionChange
}

func (p *position) advance(r *Revision) {
	// To a subject that holds no definition, its return is a first installation.
	if r.Number == p.base.Number || p.base.gone {
		*p = position{base: *r, at: r.Number}
	}
	if r.Number == p.at {
		return
	}
	places := map[model.Place]placeHistory{}
	var firsts, loosenings []*view.DefinitionChange
	for _, d := range compare(&p.base, r) {
		place := p.places[d.Place].after(r, d)
		places[d.Place] = place
		firsts = append(firsts, place.first)
		loosenings = append(loosenings, place.loosenings...)
	}
	p.at = r.Number
	p.places = places
	p.changedBy = inOrder(firsts)
	p.loosenedBy = inOrder(loosenings)
	if len(p.changedBy) > 0 {
		p.oldest = p.changedBy[0].Time
	}
}

// after returns the history once revision r has been applied. The place then differs from the base by d.
func (s placeHistory) after(r *Revision, d model.Difference) placeHistory {
	if s.first == nil {
		s.first = r.change
	}
	switch {
	case !d.Loosening:
		s.loosenings = nil
	case len(s.loosenings) == 0 || r.loosened[d.Place]:
		// The first ones and the latest are kept.
		s.loosenings = append(slices.Clone(s.loosenings[:min(len(s.loosenings), maxBlamed-1)]), r.change)
	}
	return s
}

// inOrder lists each change once, oldest first. Beyond maxBlamed it keeps the first ones and the latest.
func inOrder(changes []*view.DefinitionChange) []view.DefinitionChange {
	var distinct []view.DefinitionChange
	seen := map[*view.DefinitionChange]bool{}
	for _, change := range changes {
		if !seen[change] {
			seen[change] = true
			distinct = append(distinct, *change)
		}
	}
	slices.SortStableFunc(distinct, func(a, b view.DefinitionChange) int { return a.Time.Compare(b.Time) })
	if len(distinct) > maxBlamed {
		distinct = slices.Delete(distinct, maxBlamed-1, len(distinct)-1)
	}
	return distinct
}

func (p *position) movedTo(number int, h *History) *position {
	at := slices.IndexFunc(h.revisions, func(r Revision) bool { return r.Number == number })
	if number <= p.base.Number || at < 0 {
		return p
	}
	moved := &position{base: h.revisions[at]}
	for i := at; i < len(h.revisions); i++ {
		moved.advance(&h.revisions[i])
	}
	return moved
}
