package writes

import (
	"hash/maphash"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	// slowestLoop is the longest mean time between the changes of a loop. The quickest common timer
	// ticks once a second, and nothing in the traffic tells a timer from a loop of the same pace.
	slowestLoop = 800 * time.Millisecond
	// quarters is the number of parts of the window. Each must look like a loop, so a burst does not.
	quarters = 4
	// writesPerOutsideChange is how many changes to one object any other change in its namespace may account for.
	writesPerOutsideChange = 2
	// maxStreaks caps the objects followed at once, for each kind of loop.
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
	outsideChanges    [256]int
	allOutsideChanges int
	// ownChanges and arrivals have the latest versions that the subject made, and that it was sent. Either can
	// come first, since an event can overtake an answer.
	ownChanges, arrivals recentHashes
	skipped              uint64
	// lastFull is when there was last no room for another streak.
	lastFull time.Time
}

// streak is one object that the subject changed a moment ago.
type streak struct {
	loop
	last time.Time
	// looping counts the quarters in a row that looked like a loop.
	looping int
	quarter quarter
}

type quarter struct {
	began                      time.Time
	changes, arrivals, foreign int
	outsideChangesBefore       int
}

func newEchoLoops() *echoLoops {
	return &echoLoops{streaks: map[objectID]*streak{}}
}

// outsideChangesFor returns the counter of the outside changes that could concern an object.
func (e *echoLoops) outsideChangesFor(key string) *int {
	namespace, _ := kube.SplitKey(key)
	if namespace == "" {
		return &e.allOutsideChanges
	}
	return &e.outsideChanges[maphash.String(seed, namespace)%uint64(len(e.outsideChanges))]
}

// changed takes an accepted update or patch. It reports false if that made no new version.
func (e *echoLoops) changed(id objectID, verb, version string, at time.Time) bool {
	hash := hashVersion(id, version)
	if e.ownChanges.has(hash) {
		return false
	}
	e.ownChanges.add(hash)
	if e.arrivals.has(hash) {
		e.countOutsideChange(id, -1) // its event came first, and was taken for another writer's
	}
	s := e.streaks[id]
	if s == nil && len(e.streaks) >= maxStreaks {
		e.skipped++
		return true
	}
	if s == nil {
		s = &streak{loop: loop{objectID: id}, quarter: quarter{began: at, outsideChangesBefore: *e.outsideChangesFor(id.key)}}
		e.streaks[id] = s
	}
	s.verb = verb
	s.last = at
	s.quarter.changes++
	return true
}

// arrived takes an event that was sent to the subject.
func (e *echoLoops) arrived(id objectID, version string) {
	if e.ownChanges.isEmpty() {
		return // a subject that changes nothing costs nothing
	}
	hash := hashVersion(id, version)
	if e.arrivals.has(hash) {
		return // a second informer has it too
	}
	e.arrivals.add(hash)
	if s := e.streaks[id]; s != nil {
		s.quarter.arrivals++
	}
	if !e.ownChanges.has(hash) {
		e.countOutsideChange(id, 1)
	}
}

func (e *echoLoops) countOutsideChange(id objectID, count int) {
	e.allOutsideChanges += count
	if counter := e.outsideChangesFor(id.key); counter != &e.allOutsideChanges {
		*counter += count
	}
	if s := e.streaks[id]; s != nil {
		s.quarter.foreign += count
	}
}

// find closes the quarters that are over, and returns the loops.
func (e *echoLoops) find(now time.Time, window time.Duration) []loop {
	var found []loop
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

func (s *streak) closeQuarter(now time.Time, outsideChanges int) {
	q := s.quarter
	s.quarter = quarter{began: now, outsideChangesBefore: outsideChanges}
	length := now.Sub(q.began)
	unprompted := q.changes - writesPerOutsideChange*(outsideChanges-q.outsideChangesBefore)
	tolerance := 1 + q.changes/20
	echoed := q.arrivals >= q.changes/2
	if time.Duration(unprompted)*slowestLoop < length || q.foreign > tolerance || !echoed {
		s.looping = 0
		return
	}
	if s.looping == 0 {
		s.since = q.began
	}
	s.looping++
	s.perMinute = float64(q.changes) / length.Minutes()
}
