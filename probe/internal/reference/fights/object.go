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
	// maxMoves is how many of an object's latest moves are kept.
	maxMoves = 16
)

// move is one manager's taking of fields from another.
type move struct {
	at       time.Time
	from, to string // from is empty for a re-creation: a deletion leaves no name
	fields   []field
}

// object is what is kept of an object whose ownership has changed.
type object struct {
	owners []wire.Ownership
	// earlier is the fingerprint from before we kept its owners.
	earlier uint32
	changed time.Time
	moves   []move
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
	o.moves = append(slices.Delete(o.moves, 0, max(len(o.moves)+1-maxMoves, 0)), m)
	for _, f := range m.fields {
		takes := o.takes(f, m.to, time.Time{})
		if len(takes) >= takesForFight && takes[len(takes)-takesForFight].After(o.thirdLast) {
			o.thirdLast = takes[len(takes)-takesForFight]
		}
	}
}

func (o *object) movedSince(t time.Time) bool {
	return len(o.moves) > 0 && o.moves[len(o.moves)-1].at.After(t)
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

// describe names the fields that were fought over since a time, and who did so.
func (o *object) describe(key string, since, now time.Time) view.Example {
	e := view.Example{Key: key, Time: o.moves[len(o.moves)-1].at}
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
	if slices.Contains(e.Fields, uidField.path) {
		e.Note = "deleted and made again; the API server's audit log names who deletes it"
	}
	e.PerMinute = float64(o.count) / max(now.Sub(o.began), time.Second).Minutes()
	return e
}
