// Package drift keeps the recent revisions of a definition, and works out how far a subject is behind
// them. It is pure: times are passed in, and its callers do the locking.
package drift

import (
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// The caps on what is kept.
const (
	MaxRevisions = 16
	MaxFields    = 50
	MaxRecent    = 20
	maxText      = 512
)

// Sighting is one reading of a definition.
type Sighting struct {
	Definition *model.Definition // nil if there is none
	// UID, ResourceVersion and Writer are empty without the right to read CRDs.
	UID, ResourceVersion string
	// Writer names the field manager behind a change of the given kinds.
	Writer func([]view.ChangeKind) string
	// If the definition changed, it did so between After and By.
	After, By time.Time
	// Written is the latest time at which the definition can have been written, or zero if unknown. Edited
	// is true if it is known to have been written since its creation. Both matter for the first sighting only.
	Written time.Time
	Edited  bool
}

// Revision is one material state of a definition.
type Revision struct {
	// Number rises by one with each material change.
	Number int
	// ResourceVersion is that of the write that made this revision. It is empty for a deletion.
	ResourceVersion string

	definition  *model.Definition // for a deletion, the last that existed
	gone        bool
	incarnation int
	after, by   time.Time
	// edited is false for a first revision that may be the only one that the definition ever had.
	edited bool
	// change made this revision, and loosened holds the places that it loosened. The first has neither.
	change   *view.DefinitionChange
	loosened map[model.Place]bool
}

// History holds the latest revisions of one definition. The zero value has seen none.
type History struct {
	revisions []Revision
	uid       string
	// wasAbsent is true if the definition was seen not to exist before its first revision.
	wasAbsent bool
}

// Seen reports whether the definition has ever existed.
func (h *History) Seen() bool { return len(h.revisions) > 0 }

// Current returns the definition, or nil if there is none now.
func (h *History) Current() *model.Definition {
	if !h.Seen() || h.latest().gone {
		return nil
	}
	return h.latest().definition
}

func (h *History) latest() *Revision { return &h.revisions[len(h.revisions)-1] }

// Record takes a sighting, and returns the material change that it shows, or nil. The first
// appearance of a definition is no change.
func (h *History) Record(s Sighting) *view.DefinitionChange {
	if !h.Seen() {
		h.begin(s)
		return nil
	}
	next := Revision{ResourceVersion: s.ResourceVersion, definition: s.Definition, after: s.After, by: s.By, edited: true}
	last := h.latest()
	next.Number, next.incarnation = last.Number+1, last.incarnation
	if s.Definition == nil {
		next.definition, next.gone, next.ResourceVersion = last.definition, true, ""
		h.uid = ""
	} else {
		next.definition = s.Definition.SharedWith(last.definition)
		if last.gone || (s.UID != "" && h.uid != "" && s.UID != h.uid) {
			next.incarnation++
		}
		if s.UID != "" {
			h.uid = s.UID
		}
	}
	differences := compare(last, &next)
	if len(differences) == 0 {
		if last.definition.Partial {
			last.definition = next.definition // which is whole if we have gained the right to read it
		}
		return nil
	}
	change := &view.DefinitionChange{
		Time: s.By, Loosening: model.Loosening(differences), Window: h.window(&next, differences),
	}
	for _, kind := range view.ChangeKinds() {
		if slices.ContainsFunc(differences, func(d model.Difference) bool { return d.Kind == kind }) {
			change.Kinds = append(change.Kinds, kind)
		}
	}
	change.Fields, change.MoreFields = fields(differences)
	if s.Writer != nil && !next.gone {
		change.Manager = s.Writer(change.Kinds)
	}
	next.change = change
	next.loosened = loosenedPlaces(differences)
	h.revisions = appendCapped(h.revisions, next, MaxRevisions)
	return change
}

// begin takes a sighting of a definition that was never seen before.
func (h *History) begin(s Sighting) {
	if s.Definition == nil {
		h.wasAbsent = true
		return
	}
	first := Revision{ResourceVersion: s.ResourceVersion, definition: s.Definition}
	// A first installation leaves nobody behind, so it needs no date.
	if !h.wasAbsent {
		first.by = s.Written
		first.edited = s.Edited
	}
	h.revisions = []Revision{first}
	h.uid = s.UID
}

func loosenedPlaces(differences []model.Difference) map[model.Place]bool {
	places := map[model.Place]bool{}
	for _, d := range differences {
		if d.Loosening {
			places[d.Place] = true
		}
	}
	return places
}

// lastToLoosen returns the latest changes on record that loosened these places.
func (h *History) lastToLoosen(places map[model.Place]bool) []*view.DefinitionChange {
	var changes []*view.DefinitionChange
	for place := range places {
		for _, r := range slices.Backward(h.revisions) {
			if r.loosened[place] {
				changes = append(changes, r.change)
				break
			}
		}
	}
	return changes
}

// window returns how long the changes that next undoes have stood, or zero if it undoes none. A write
// that puts one field back counts even if it edits another, or the window would be easy to hide.
func (h *History) window(next *Revision, differences []model.Difference) time.Duration {
	open := map[model.Place]bool{}
	for _, d := range differences {
		open[d.Place] = true
	}
	var window time.Duration
	for i := len(h.revisions) - 2; i >= 0 && len(open) > 0; i-- {
		differs := map[model.Place]bool{}
		for _, d := range compare(&h.revisions[i], next) {
			differs[d.Place] = true
		}
		// Only what the following revision changed can be undone. Anything else that no longer
		// differs lies within a field that did not exist then.
		for _, d := range compare(&h.revisions[i], &h.revisions[i+1]) {
			if open[d.Place] && !differs[d.Place] {
				delete(open, d.Place)
				window = next.by.Sub(h.revisions[i+1].by)
			}
		}
	}
	return max(window, 0)
}

func existence(kind view.ChangeKind, what string) model.Difference {
	return model.Difference{Place: model.Place{Aspect: "existence"}, Kind: kind, What: what}
}

func compare(old, now *Revision) []model.Difference {
	var differences []model.Difference
	switch {
	case now.gone && !old.gone:
		differences = append(differences, existence(view.ChangeDeleted, "definition deleted"))
	case now.incarnation != old.incarnation:
		differences = append(differences, existence(view.ChangeRecreated, "definition re-created"))
	}
	return append(differences, model.Compare(old.definition, now.definition)...)
}

// fields caps a list of differences. Loosenings come first, so that noise cannot push them out.
func fields(differences []model.Difference) (kept []view.FieldChange, more int) {
	for _, loosening := range []bool{true, false} {
		for _, d := range differences {
			if d.Loosening == loosening && len(kept) < MaxFields {
				kept = append(kept, view.FieldChange{
					Version: d.Version, Path: clip(d.Path), What: clip(d.What), Loosening: d.Loosening,
					DirectionUnknown: d.DirectionUnknown,
				})
			}
		}
	}
	return kept, len(differences) - len(kept)
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

// appendCapped leaves the old slice as it was, since snapshots may still hold it.
func appendCapped[T any](list []T, item T, limit int) []T {
	return slices.Concat(list[max(len(list)+1-limit, 0):], []T{item})
}
