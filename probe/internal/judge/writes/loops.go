package writes

import (
	"hash/maphash"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

const (
	// slowestLoop is the longest mean time between the changes of a loop. The quickest common timer
	// ticks once a second, and nothing in the traffic tells a timer from a loop of the same pace.
	slowestLoop = 800 * time.Millisecond
	// quarters is the number of parts of the window. Each must look like a loop, so a burst does not.
	quarters = 4
	// writesPerOutsideChange is how many changes to one object any other change in its namespace may account for.
	writesPerOutsideChange = 2
	// maxStreaks caps the objects followed at once, for each of the two kinds of loop.
	maxStreaks = 2048
)

// loop is an object that the subject has kept writing for a whole window.
type loop struct {
	objectID
	since     time.Time
	verb      string
	perMinute float64
	// refused is true if the writes fail, all from the same version.
	refused bool
}

// echoLoops finds objects that the subject changes in answer to its own changes: quickly, with each change
// coming back on its watch, and with nothing else that could have prompted them.
type echoLoops struct {
	streaks map[objectID]*streak
	// outsideChanges counts the changes that reached the subject and were not its own updates, by a hash of their
	// namespace. A collision can hide a loop, and cannot invent one.
	outsideChanges    [256]uint64
	allOutsideChanges uint64
	seed              maphash.Seed
	skipped           uint64
	// unpaired is nil unless there are more objects than streaks. It then has a hash of each change of which
	// only the answer or only the event has passed, so that the subject's own changes to the objects that
	// were left out do not pass for outside changes, and hide the loops of the others.
	unpaired map[uint64]struct{}
	// lastFull is when there was last no room for another streak.
	lastFull time.Time
}

// streak is one object that the subject changed a moment ago.
type streak struct {
	loop
	last             time.Time
	written, arrived string // the latest versions
	// unmatched is arrivals less changes. It can be 1 with no other writer, as an event can overtake an answer.
	unmatched int
	// looping counts the quarters in a row that looked like a loop.
	looping int
	quarter quarter
}

type quarter struct {
	began                      time.Time
	changes, arrivals, foreign int
	outsideChangesBefore       uint64
}

func newEchoLoops() *echoLoops {
	return &echoLoops{streaks: map[objectID]*streak{}, seed: maphash.MakeSeed()}
}

// outsideChangesFor returns the counter of the outside changes that could concern an object.
func (e *echoLoops) outsideChangesFor(key string) *uint64 {
	namespace, _ := kube.SplitKey(key)
	if namespace == "" {
		return &e.allOutsideChanges
	}
	return &e.outsideChanges[maphash.String(e.seed, namespace)%uint64(len(e.outsideChanges))]
}

// changed takes an accepted update or patch that may have changed the object.
func (e *echoLoops) changed(id objectID, verb, version string, at time.Time) {
	s := e.streaks[id]
	if s == nil {
		full := len(e.streaks) >= maxStreaks
		if full && e.unpaired == nil {
			e.unpaired = map[uint64]struct{}{}
		}
		if e.unpaired != nil && e.pair(id, version) {
			e.uncountOutsideChange(id) // its event came first
		}
		if full {
			e.skipped++
			return
		}
		s = &streak{loop: loop{objectID: id}, quarter: quarter{began: at, outsideChangesBefore: *e.outsideChangesFor(id.key)}}
		e.streaks[id] = s
	}
	if version == s.written {
		return
	}
	s.written = version
	s.verb = verb
	s.last = at
	s.unmatched--
	s.quarter.changes++
}

func (e *echoLoops) uncountOutsideChange(id objectID) {
	e.allOutsideChanges--
	if counter := e.outsideChangesFor(id.key); counter != &e.allOutsideChanges {
		*counter--
	}
}

// pair takes the answer or the event of a change, and reports whether the other has passed already.
func (e *echoLoops) pair(id objectID, version string) bool {
	type versionID struct {
		objectID
		version string
	}
	hash := maphash.Comparable(e.seed, versionID{id, version})
	if _, passed := e.unpaired[hash]; passed {
		delete(e.unpaired, hash)
		return true
	}
	if len(e.unpaired) >= 2*maxStreaks {
		clear(e.unpaired)
	}
	e.unpaired[hash] = struct{}{}
	return false
}

// arrived takes an event that was sent to the subject.
func (e *echoLoops) arrived(id objectID, version string) {
	if s := e.streaks[id]; s != nil {
		if ledger.Reached(s.arrived, version) {
			return // a second informer has it too
		}
		s.arrived = version
		s.quarter.arrivals++
		if s.unmatched < 1 {
			s.unmatched++
			return
		}
		s.quarter.foreign++
	} else if e.unpaired != nil && e.pair(id, version) {
		return
	}
	e.allOutsideChanges++
	if counter := e.outsideChangesFor(id.key); counter != &e.allOutsideChanges {
		*counter++
	}
}

// find closes the quarters that are over, and returns the loops.
func (e *echoLoops) find(now time.Time, window time.Duration) []loop {
	var found []loop
	if len(e.streaks) < maxStreaks/2 && now.Sub(e.lastFull) > window {
		e.unpaired = nil
	}
	if len(e.streaks) >= maxStreaks {
		e.lastFull = now
	}
	crowded := now.Sub(e.lastFull) < window/quarters
	for id, s := range e.streaks {
		if now.Sub(s.last) > longestPause(window) {
			delete(e.streaks, id)
			continue
		}
		if now.Sub(s.quarter.began) >= window/quarters {
			s.closeQuarter(now, *e.outsideChangesFor(id.key))
			if crowded && s.looping == 0 {
				delete(e.streaks, id) // or objects that are written on a timer would keep every place
			}
		}
		if s.looping >= quarters {
			found = append(found, s.loop)
		}
	}
	return found
}

// longestPause is how long a loop may rest before it counts as ended.
func longestPause(window time.Duration) time.Duration {
	return min(max(window/quarters, 2*time.Second), 10*time.Second)
}

func (s *streak) closeQuarter(now time.Time, outsideChanges uint64) {
	q := s.quarter
	s.quarter = quarter{began: now, outsideChangesBefore: outsideChanges}
	length := now.Sub(q.began)
	unprompted := q.changes - writesPerOutsideChange*int(outsideChanges-q.outsideChangesBefore)
	tolerance := 1 + q.changes/20
	echoed := q.arrivals >= q.changes/2
	if time.Duration(unprompted)*slowestLoop < length || q.foreign > tolerance || !echoed {
		s.looping = 0
		// Writes that never came back must not excuse another writer's later on.
		s.unmatched = max(s.unmatched, -1)
		return
	}
	if s.looping == 0 {
		s.since = q.began
	}
	s.looping++
	s.perMinute = float64(q.changes) / length.Minutes()
}
