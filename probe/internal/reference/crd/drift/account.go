package drift

import (
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// Start bounds the moment at which the subject's process started.
type Start struct {
	// Earliest and Latest are zero if nothing is known; Unknown then says why.
	Earliest, Latest time.Time
	Unknown          string
}

// Evidence is what is known of a subject at one moment.
type Evidence struct {
	Start Start
	// Received is the number of the newest revision that a witness shows the subject to hold.
	Received int
	// Pin is the definition that the subject shipped with, or nil.
	Pin *model.Definition
	// Versions are the API versions that the subject uses.
	Versions []string
}

// Account is one subject's position in a history.
type Account struct {
	history *History
	// sure is the newest revision that the subject has followed, and perhaps is the newest that it may
	// have: start times and the times of changes are both known only within bounds.
	sure, perhaps *position

	pin         *model.Definition
	pinnedAt    *model.Definition // what pinDrift was worked out for
	pinDrift    []view.FieldChange
	morePinned  int
	pinLoosened bool

	changes    map[view.ChangeKind]uint64
	loosenings uint64
	recent     []view.DefinitionChange
}

// NewAccount starts a subject off at the latest revision.
func NewAccount(h *History) *Account {
	a := &Account{history: h, changes: map[view.ChangeKind]uint64{}}
	for _, kind := range view.ChangeKinds() {
		a.changes[kind] = 0
	}
	a.Advance(nil)
	return a
}

// Advance must be called after each History.Record, with its result.
func (a *Account) Advance(change *view.DefinitionChange) {
	if !a.history.Seen() {
		return
	}
	latest := a.history.latest()
	if a.sure == nil {
		a.sure, a.perhaps = &position{base: *latest}, &position{base: *latest}
	}
	a.sure.advance(latest)
	a.perhaps.advance(latest)
	if change == nil {
		return
	}
	a.changes = maps.Clone(a.changes) // snapshots hold the old one
	for _, kind := range change.Kinds {
		a.changes[kind]++
	}
	if change.Loosening {
		a.loosenings++
	}
	a.recent = appendCapped(a.recent, *change, MaxRecent)
}

// Unfollowed returns the revisions that the subject is not known to have followed, oldest first, and
// the time of the last. drifting is false if they cancel out.
func (a *Account) Unfollowed() (revisions []Revision, last time.Time, drifting bool) {
	if a.sure == nil {
		return nil, time.Time{}, false
	}
	for _, r := range a.history.revisions {
		if r.Number > a.sure.base.Number {
			revisions, last = append(revisions, r), r.by
		}
	}
	return revisions, last, len(a.sure.onsets) > 0
}

// State judges the subject. It leaves Source and Up to the caller.
func (a *Account) State(e Evidence, now time.Time) *view.Definition {
	state := &view.Definition{
		DriftKnown: true, Pinned: e.Pin != nil, Changes: a.changes, Loosenings: a.loosenings, Recent: a.recent,
	}
	exists := a.history.Current() != nil
	switch {
	case e.Pin != nil && exists:
		a.comparePin(e.Pin)
		state.PinDrift, state.MorePinDrift, state.Loosened = a.pinDrift, a.morePinned, a.pinLoosened
	case e.Pin != nil:
		state.PinDrift = []view.FieldChange{{What: "definition not installed"}}
	}
	if a.sure == nil {
		return state
	}
	a.follow(e, state.Pinned && len(state.PinDrift) == 0)
	state.Loosened = state.Loosened || (exists && a.sure.loosened)
	switch {
	case len(a.sure.onsets) == 0:
	case e.Start.Earliest.IsZero():
		state.DriftKnown = false
		state.Detail = "The definition changed, and whether the subject has restarted since is unknown: " + e.Start.Unknown + "."
	case len(a.perhaps.onsets) == 0:
		state.DriftKnown = false
		state.Detail = "The definition changed, and the start times do not show whether the subject restarted before or after."
	default:
		// Never zero, which would read as no drift.
		state.Drift = max(now.Sub(a.perhaps.oldest), time.Millisecond)
		state.Detail = a.describe(e.Versions)
	}
	return state
}

// follow moves the positions as far as the evidence carries them.
func (a *Account) follow(e Evidence, matchesPin bool) {
	sure, perhaps := a.sure.base.Number, a.perhaps.base.Number
	for _, r := range a.history.revisions {
		if r.Number == e.Received || !e.Start.Earliest.Before(r.by) {
			sure = max(sure, r.Number)
		}
		if e.Start.Latest.After(r.after) {
			perhaps = max(perhaps, r.Number)
		}
	}
	// A change to exactly what the subject shipped with leaves it nothing to follow.
	if latest := a.history.latest(); matchesPin && latest.incarnation == a.sure.base.incarnation {
		sure = latest.Number
	}
	a.sure = a.sure.movedTo(sure, a.history)
	a.perhaps = a.perhaps.movedTo(max(perhaps, sure), a.history)
}

func (a *Account) comparePin(pin *model.Definition) {
	current := a.history.latest().definition
	if pin == a.pin && current == a.pinnedAt {
		return
	}
	differences := model.Compare(pin, current)
	a.pin, a.pinnedAt, a.pinLoosened = pin, current, model.Loosening(differences)
	a.pinDrift, a.morePinned = fields(differences)
}

func (a *Account) describe(used []string) string {
	latest := a.history.latest()
	if latest.gone {
		return "The definition was deleted."
	}
	if at := slices.IndexFunc(used, func(v string) bool { return !latest.definition.Serves(v) }); at >= 0 {
		return "The subject uses version " + used[at] + ", which is not served."
	}
	return "The definition changed after the subject started."
}

// position is a revision that a subject holds, with what has changed since.
type position struct {
	base Revision
	at   int // the number of the revision that onsets was worked out for
	// onsets tells since when each place has differed, so that reverting one change leaves the age of the others.
	onsets   map[model.Place]time.Time
	oldest   time.Time
	loosened bool
}

func (p *position) advance(r *Revision) {
	// To a subject that holds no definition, its return is a first installation.
	if r.Number == p.base.Number || p.base.gone {
		*p = position{base: *r, at: r.Number}
	}
	if r.Number == p.at {
		return
	}
	differences := compare(&p.base, r)
	onsets := make(map[model.Place]time.Time, len(differences))
	p.at, p.oldest, p.loosened = r.Number, r.by, model.Loosening(differences)
	for _, d := range differences {
		onset, earlier := p.onsets[d.Place]
		if !earlier {
			onset = r.by
		}
		if onsets[d.Place] = onset; onset.Before(p.oldest) {
			p.oldest = onset
		}
	}
	p.onsets = onsets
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
