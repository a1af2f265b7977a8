package drift

import (
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// startUp is an allowance for a definition that was never edited. If it is dated this soon after the subject's
// start, the subject is taken to have started with it. A subject may install its own CRD, and the API server
// dates an OpenAPI document only when someone first asks for it.
const startUp = 4 * time.Second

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
	// HoldsBase is true if a witness shows it to hold the revision that Account.Unconfirmed names.
	HoldsBase bool
	// Watching is when stalewatch started.
	Watching time.Time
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
	// confirmed is true once the subject is known to hold sure.base. An account begins at the latest
	// revision, which a subject that ran before stalewatch did may never have followed.
	confirmed bool
	// doubted is true while the drift is unknown for lack of that confirmation.
	doubted bool

	pin         *model.Definition
	pinnedAt    *model.Definition // what pinDrift was worked out for
	pinDrift    []view.FieldChange
	morePinned  int
	pinLoosened bool
	// pinLoosenedBy has the changes on record that made the definition looser than the pin.
	pinLoosenedBy []view.DefinitionChange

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
	return revisions, last, len(a.sure.places) > 0
}

// Unconfirmed describes a revision that was there before the subject was watched.
type Unconfirmed struct {
	ResourceVersion string
	Written         time.Time
	// Edited is true if the definition is known to have had an earlier revision.
	Edited bool
	// Doubted is true if the last State was unknown because of it.
	Doubted bool
}

// Unconfirmed returns the revision that the account began at, until the subject is known to hold it.
func (a *Account) Unconfirmed() *Unconfirmed {
	if a.sure == nil || a.confirmed {
		return nil
	}
	base := &a.sure.base
	return &Unconfirmed{ResourceVersion: base.ResourceVersion, Written: base.by, Edited: base.edited, Doubted: a.doubted}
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
		state.LoosenedBy = a.pinLoosenedBy
	case e.Pin != nil:
		state.PinDrift = []view.FieldChange{{What: "definition not installed"}}
	}
	if a.sure == nil {
		return state
	}
	a.follow(e, state.Pinned && len(state.PinDrift) == 0)
	if exists && len(a.sure.loosenedBy) > 0 {
		state.Loosened = true
		state.LoosenedBy = a.sure.loosenedBy
	}
	switch {
	case len(a.sure.places) == 0 && a.doubted:
		state.DriftKnown = false
		state.Detail = "The definition may have changed after the subject started and before stalewatch did. " +
			"A restart of the subject, or a pin, would settle that."
	case len(a.sure.places) == 0:
	case e.Start.Earliest.IsZero():
		state.DriftKnown = false
		state.Detail = "The definition changed, and whether the subject has restarted since is unknown: " + e.Start.Unknown + "."
	case len(a.perhaps.places) == 0:
		state.DriftKnown = false
		state.Detail = "The definition changed, and the start times do not show whether the subject restarted before or after."
	default:
		// Never zero, which would read as no drift.
		state.Drift = max(now.Sub(a.perhaps.oldest), time.Millisecond)
		state.DriftFrom = a.perhaps.changedBy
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
	hasMovedOn := sure > a.sure.base.Number
	holdsBase := matchesPin || e.HoldsBase || startedWith(&a.sure.base, e)
	a.confirmed = a.confirmed || hasMovedOn || holdsBase
	a.doubted = !a.confirmed && (a.sure.base.edited || !e.Start.Earliest.IsZero())
	a.sure = a.sure.movedTo(sure, a.history)
	a.perhaps = a.perhaps.movedTo(max(perhaps, sure), a.history)
}

// startedWith reports whether the subject's start rules out that it holds a definition older than the
// revision that its account began at.
func startedWith(base *Revision, e Evidence) bool {
	switch {
	case base.by.IsZero():
		return true
	case e.Start.Earliest.IsZero():
		return false
	}
	// A start time can be a second early.
	startedBy := e.Start.Earliest.Add(time.Second)
	if !base.edited {
		startedBy = e.Start.Earliest.Add(startUp)
	}
	// Nothing that happened before stalewatch ran concerns a subject that started after it.
	startedAfterUs := startedBy.After(e.Watching)
	startedAfterBase := !e.Start.Earliest.Before(base.by)
	installedAtStart := !base.edited && startedBy.After(base.by)
	return startedAfterUs || startedAfterBase || installedAtStart
}

func (a *Account) comparePin(pin *model.Definition) {
	current := a.history.latest().definition
	if pin == a.pin && current == a.pinnedAt {
		return
	}
	differences := model.Compare(pin, current)
	a.pin, a.pinnedAt, a.pinLoosened = pin, current, model.Loosening(differences)
	a.pinDrift, a.morePinned = fields(differences)
	a.pinLoosenedBy = inOrder(a.history.lastToLoosen(loosenedPlaces(differences)))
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
