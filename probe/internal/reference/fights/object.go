package fights

import (
	"bytes"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	// takesForFight is how often one manager must take one field within the window. Two corrections of
	// drift stay below it.
	takesForFight = 3
	// minPause is the shortest pause that a fight is taken to make between two rounds.
	minPause = 5 * time.Second
	// remakeReaction is how soon a writer deletes an object that it objects to, or makes one that it misses.
	remakeReaction = 5 * time.Second
	// maxMoves is how many of an object's moves are kept.
	maxMoves = 16
)

// move is one manager's taking of fields from another, its setting them back, or its making the object again.
type move struct {
	at       time.Time
	from, to string // from is empty unless the fields changed hands: the other writer leaves no name
	fields   []field
}

// object is what is kept of an object whose ownership has changed.
type object struct {
	owners []wire.Ownership
	// earlier is the fingerprint from before we kept its owners.
	earlier mark
	changed time.Time
	// deletedAt and remadeAt are zero unless that happened while the object was kept.
	deletedAt, remadeAt time.Time
	// stored is higher for an object that changed later, also within one tick of the clock.
	stored uint64
	moves  []move
	// thirdLast is the time of the oldest of the latest three takes of one field by one manager.
	thirdLast time.Time
	// count is the number of moves since began, with no pause as long as the window.
	count int
	began time.Time
	size  int
}

func (o *object) setOwners(owners []wire.Ownership) {
	o.owners = o.owners[:0]
	for _, owner := range owners {
		o.owners = append(o.owners, wire.Ownership{Manager: bytes.Clone(owner.Manager), Fields: bytes.Clone(owner.Fields)})
	}
	clear(o.owners[len(o.owners):cap(o.owners)])
}

func (o *object) add(m move, window time.Duration) {
	if !o.movedSince(m.at.Add(-window)) {
		o.moves, o.count = nil, 0
		o.began = m.at
	}
	o.count++
	o.moves = append(o.moves, m)
	if len(o.moves) > maxMoves {
		i := o.leastTelling(m.at.Add(-window))
		o.moves = slices.Delete(o.moves, i, i+1)
	}
	for _, f := range m.fields {
		takes := o.takes(f, m.to, time.Time{})
		if len(takes) >= takesForFight && takes[len(takes)-takesForFight].After(o.thirdLast) {
			o.thirdLast = takes[len(takes)-takesForFight]
		}
	}
}

// leastTelling picks a move to forget, other than the last. Were it always the oldest, a fight over many fields,
// one at a time, would push out each take before it was repeated.
func (o *object) leastTelling(since time.Time) (index int) {
	fewest := len(o.moves)
	for i, m := range o.moves[:len(o.moves)-1] {
		repeatedLater := countRepeats(m, o.moves[i+1:])
		if !m.at.After(since) || repeatedLater >= takesForFight {
			return i
		}
		if repeats := repeatedLater + countRepeats(m, o.moves[:i]); repeats <= fewest {
			index, fewest = i, repeats
		}
	}
	return index
}

// countRepeats counts the moves in which the same manager took any of the same fields.
func countRepeats(m move, others []move) (count int) {
	isTaken := func(f field) bool { return slices.Contains(m.fields, f) }
	for _, other := range others {
		if other.to == m.to && slices.ContainsFunc(other.fields, isTaken) {
			count++
		}
	}
	return count
}

func (o *object) movedSince(t time.Time) bool {
	return len(o.moves) > 0 && o.moves[len(o.moves)-1].at.After(t)
}

// isRemadeAsInAFight reports whether the create answers the delete, or the delete had answered the create before.
// An object that is wanted only now and then also comes and goes, but stays for a while each time.
func (o *object) isRemadeAsInAFight(at time.Time) bool {
	if o.deletedAt.IsZero() {
		return true // the first time cannot be timed, and is no fight by itself
	}
	lived := o.deletedAt.Sub(o.remadeAt)
	wasAbsent := at.Sub(o.deletedAt)
	return min(lived, wasAbsent) <= remakeReaction || areEvenTurns(lived, wasAbsent)
}

func (o *object) changedHandsAt(at time.Time) bool {
	return slices.ContainsFunc(o.moves, func(m move) bool { return m.from != "" && m.at.Equal(at) })
}

// takes returns the times at which a manager took a field, in order.
func (o *object) takes(f field, manager string, since time.Time) (times []time.Time) {
	for _, m := range o.moves {
		if m.to == manager && m.at.After(since) && slices.Contains(m.fields, f) {
			times = append(times, m.at)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// weigh estimates the bytes that the object holds.
func (o *object) weigh(key string) int {
	size := 256 + len(key) + sizeOf(o.owners)
	for _, m := range o.moves {
		size += 96 + len(m.from) + len(m.to)
		for _, f := range m.fields {
			size += 32 + len(f.path)
		}
	}
	return size
}

func sizeOf(owners []wire.Ownership) (size int) {
	for _, owner := range owners {
		size += 64 + len(owner.Manager) + len(owner.Fields)
	}
	return size
}

// hasEnded reports whether the object has been left alone for much longer than at any time in its fight.
func (o *object) hasEnded(now time.Time) bool {
	longestPause := minPause
	for i := 1; i < len(o.moves); i++ {
		longestPause = max(longestPause, o.moves[i].at.Sub(o.moves[i-1].at))
	}
	return !o.movedSince(now.Add(-3 * longestPause))
}

// describe names the fields that were fought over since a time, and who did so.
func (o *object) describe(key string, since, now time.Time) view.Example {
	e := view.Example{Key: key, Since: o.began, Time: o.moves[len(o.moves)-1].at, Ended: o.hasEnded(now)}
	for _, m := range o.moves {
		for _, f := range m.fields {
			if len(o.takes(f, m.to, since)) >= takesForFight {
				e.Fields = append(e.Fields, f.path)
				e.Managers = append(e.Managers, m.from, m.to)
			}
		}
	}
	e.Fields = slices.Compact(slices.Sorted(slices.Values(e.Fields)))
	e.Managers = slices.Compact(slices.Sorted(slices.Values(e.Managers)))
	e.Managers = slices.DeleteFunc(e.Managers, func(name string) bool { return name == "" })
	switch {
	case slices.Contains(e.Fields, uidField.path):
		e.Note = "deleted and made again, by two writers or by one with a late cache; the API server's audit log names who deletes it"
	case len(e.Managers) < 2:
		e.Note = "set back again and again; the API server's audit log names the other writer"
	}
	e.PerMinute = float64(o.count) / max(now.Sub(o.began), time.Second).Minutes()
	return e
}
