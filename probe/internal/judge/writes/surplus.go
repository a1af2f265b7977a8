package writes

import (
	"fmt"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// countedInCache reports whether the batch fits a subject that wanted the same number of children throughout, and
// made in each reconcile what its cache lacked. One that spreads its creates over time, and later wants fewer,
// has no reason to keep just as many as it made at first, nor to keep time with its cache.
func (b *batch) countedInCache() bool {
	kept := len(b.children) - b.deleted
	isFirstAndMost := func(made []int) bool { return made[0] == kept && slices.Max(made) == kept }
	if !isFirstAndMost(b.madeBetween(pauses)) && !isFirstAndMost(b.madeBetween(statusWrites)) {
		return false
	}
	enough := b.firstDelete // for children that a relist brought
	if len(b.arrivals) >= kept {
		enough = b.arrivals[kept-1]
	}
	madeMore := slices.ContainsFunc(b.children, func(c *child) bool {
		return c.began.Sub(enough) > reactionTime && c.began.Before(b.firstDelete)
	})
	// Single creates that no event prompted come from a timer, which would have gone on until the cache had one.
	stoppedEarly := kept == 1 && b.unprompted && b.stoppedBefore(enough)
	return !madeMore && !stoppedEarly
}

// hasInnocentReading reports whether a batch that fits a count in the cache fits a careful subject as well.
// Children that differ may each have had a purpose. And a subject that makes one child at a time, waits to see
// them all and then wants fewer will often keep just one.
func (b *batch) hasInnocentReading() bool {
	keptOne := len(b.children)-b.deleted == 1
	// Its creates have shown how far apart its reconciles can be, so with a longer wait it had let the children be.
	waited := b.waitBeforeDeletes > b.longestGap+reactionTime
	return b.differs || waited || keptOne && !b.deletedBeforeSeeingAll
}

// These are the two signs that a create begins a reconcile.
func pauses(c *child) bool       { return c.afterPause }
func statusWrites(c *child) bool { return c.afterStatus }

// madeBetween counts the children of each reconcile.
func (b *batch) madeBetween(beginsReconcile func(*child) bool) []int {
	var made []int
	for _, c := range b.children {
		if made == nil || beginsReconcile(c) {
			made = append(made, 0)
		}
		made[len(made)-1]++
	}
	return made
}

// stoppedBefore reports whether another create was overdue at a moment, even for a backoff that doubles.
func (b *batch) stoppedBefore(moment time.Time) bool {
	return moment.Sub(b.lastCreate) > 2*b.longestGap+reconcilePause
}

func (b *batch) asDuplicates() []verdict {
	note := "one too many for "
	if len(b.surplus) > 1 {
		note = fmt.Sprintf("one of %d too many for ", len(b.surplus))
	}
	return b.verdicts(b.surplus, view.WriteDuplicated, note)
}

// asSuspects returns the children of the later reconciles, if those went on just until the cache had the children
// of the first. That is no proof: a subject that paces its creates may have reached its number at that moment.
func (b *batch) asSuspects() []verdict {
	made := b.madeBetween(pauses)
	wanted := made[0]
	keptEqualRepeats := b.repeats > 0 && b.deleted == 0 && !b.differs
	if !keptEqualRepeats || b.ownerChanged || len(made) < leastSuspects || slices.Max(made) > wanted {
		return nil
	}
	enough := b.arrivals[wanted-1]
	if b.stoppedBefore(enough) || b.lastCreate.Sub(enough) > reactionTime/2 {
		return nil
	}
	return b.verdicts(b.children[wanted:], "", fmt.Sprintf("one of %d equal children of ", len(b.children)))
}

// verdicts ends the note with the owner.
func (b *batch) verdicts(children []*child, kind view.WriteKind, note string) []verdict {
	var found []verdict
	for _, c := range children {
		found = append(found, verdict{
			id: c.id, verb: "create", began: c.began, kind: kind, behind: b.behind, note: note + b.owner.Kind + " " + b.ownerID.key,
		})
	}
	return found
}
