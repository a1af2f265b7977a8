package writes

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// maxJournal caps the changes kept for an episode that is not declared yet. An episode begins one
	// staleness limit after its onset.
	maxJournal = 4096
	// maxGroups caps the pairs of resource and verb in one blast radius, and maxKeys the objects of each.
	maxGroups, maxKeys = 64, 10
	// maxBursts caps the times kept for each pair.
	maxBursts = 64
	// witnessLag is how long after the subject a witness may learn that it has caught up. A subject that
	// catches up writes at once, and rightly, so a write counts as made while stale only when the
	// verdict is still stale this much later.
	witnessLag = 100 * time.Millisecond
)

// change is one accepted write.
type change struct {
	objectID
	verb            string
	began, answered time.Time
}

// episodes keeps the blast radius of each open episode.
type episodes struct {
	open map[view.ID]*episode
	// journal is a ring of the latest changes. The nth of all that were ever added is at n % maxJournal.
	journal []change
	added   int
	// lostAt is when the last change that the ring dropped was made.
	lostAt  time.Time
	skipped uint64
}

type episode struct {
	onset, start time.Time
	// provenUntil is the last moment at which the view is known to have been stale.
	provenUntil time.Time
	// next is the number of the first change that the radius has not taken yet.
	next   int
	radius view.BlastRadius
}

func newEpisodes() *episodes { return &episodes{open: map[view.ID]*episode{}} }

func (e *episodes) add(c change) {
	if len(e.journal) < maxJournal {
		e.journal = append(e.journal, c)
	} else {
		e.lostAt = e.journal[e.added%maxJournal].began
		e.journal[e.added%maxJournal] = c
	}
	e.added++
}

// update takes one round's results, and gives each stale one its blast radius.
func (e *episodes) update(now time.Time, resources []view.ResourceState) {
	open := map[view.ID]*episode{}
	for _, resource := range resources {
		for i := range resource.Results {
			result := &resource.Results[i]
			if result.Verdict != view.Stale {
				continue
			}
			ep := e.open[result.ID]
			if ep == nil {
				ep = &episode{onset: result.AsOf.Add(-result.Staleness), start: now}
			}
			open[result.ID] = ep
			ep.provenUntil = result.AsOf.Add(-witnessLag)
			e.catchUp(ep)
			// The lists of keys and times are only ever appended to or replaced, so the copy can share them.
			result.BlastRadius = &view.BlastRadius{Changes: slices.Clone(ep.radius.Changes), Partial: ep.radius.Partial}
		}
	}
	e.open = open
}

func (e *episodes) catchUp(ep *episode) {
	if oldest := e.added - len(e.journal); ep.next < oldest {
		ep.next = oldest
		if e.lostAt.After(ep.onset) {
			ep.radius.Partial = true
			e.skipped++
		}
	}
	for ; ep.next < e.added; ep.next++ {
		c := e.journal[ep.next%maxJournal]
		if c.answered.After(ep.provenUntil) {
			return
		}
		if c.began.After(ep.onset) && !count(&ep.radius, c) {
			ep.radius.Partial = true
			e.skipped++
		}
	}
}

// count reports whether there was room for the change.
func count(radius *view.BlastRadius, c change) bool {
	i := slices.IndexFunc(radius.Changes, func(group view.Changes) bool { return group.Resource == c.resource && group.Verb == c.verb })
	if i < 0 {
		if len(radius.Changes) == maxGroups {
			return false
		}
		i = len(radius.Changes)
		radius.Changes = append(radius.Changes, view.Changes{Resource: c.resource, Verb: c.verb})
	}
	group := &radius.Changes[i]
	group.Count++
	if c.key != "" && len(group.Keys) < maxKeys && !slices.Contains(group.Keys, c.key) {
		group.Keys = append(group.Keys, c.key)
		group.KeyTimes = append(group.KeyTimes, c.answered)
	}
	if len(group.Bursts) == maxBursts {
		group.Bursts = view.Coarsen(group.Bursts, maxBursts/2)
	}
	group.Bursts = append(group.Bursts, view.Burst{FromMS: c.answered.UnixMilli(), ToMS: c.answered.UnixMilli(), Count: 1})
	return true
}

// covering says whether a cache's episode had started at a moment and is still open. If one is proven to
// have outlasted the moment, it also returns the earliest such onset.
func (e *episodes) covering(at time.Time) (open bool, onset time.Time) {
	for id, ep := range e.open {
		if !id.Stage.IsCache() || ep.start.After(at) {
			continue
		}
		open = true
		if ep.provenUntil.After(at) && (onset.IsZero() || ep.onset.Before(onset)) {
			onset = ep.onset
		}
	}
	return open, onset
}
