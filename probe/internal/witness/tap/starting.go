package tap

import (
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// Several informers of one scope can be failing to start. When the first gets through, the others still
// have empty caches, and may wait a minute before they try again. Only the pace of the tries shows that
// there are several: client-go waits for at least 800 ms between two, and other libraries for longer.

// shortestRetry is a little less than that.
const shortestRetry = 700 * time.Millisecond

// startingInformers counts the informers of a scope that have not filled their caches yet.
type startingInformers struct {
	count       int
	first, last time.Time
	// predecessors is how many the earlier process had. Their tries may have drifted apart before the tap sees any.
	predecessors int
	// unseen is true if they have tried while no connection got through the tap.
	unseen bool
	// fromNothing is true if one of them has asked for a list in the way that only a new informer of client-go does.
	fromNothing bool
	// These count the tries since burstBegan. An informer whose streaming list fails goes on to a plain one
	// at once, so the two kinds are not added up.
	burstBegan       time.Time
	streaming, plain int
}

// isFirstTry reports whether a call that reached no informer was made by one that has not filled its cache yet.
func (s *scope) isFirstTry(c *call) bool {
	if c.startsReflector() {
		return true
	}
	// Other libraries' first lists look like any read, so they count only while the scope has had no answer.
	stillStarting := s.askedAtStartup && (!s.answered || s.starting.count > 0)
	followsItsList := c.mergesLists && c.watch // that client tries its watch even after its list has failed
	return stillStarting && !c.versioned() && !c.reply.accepted() && !followsItsList
}

// tried takes a first list that has ended, and that no watch has gone on from yet.
func (r *startingInformers) tried(c *call) {
	if r.count == 0 || c.began.Sub(r.last) > informer.LongestBackoff {
		*r = startingInformers{first: c.began, count: r.predecessors}
	}
	r.last = c.began
	r.fromNothing = r.fromNothing || c.startsReflector() && !c.streaming
	if c.began.Sub(r.burstBegan) > shortestRetry {
		r.burstBegan = c.began
		r.streaming = 0
		r.plain = 0
	}
	// After a 429 no plain list follows.
	if c.streaming && c.reply.code != http.StatusTooManyRequests {
		r.streaming++
	} else {
		r.plain++
	}
	r.count = max(r.count, r.streaming, r.plain)
}

// triedUnseen is for a new process whose connections failed at some time between the two given. It may have
// started as many informers as the one before had, and each may now be waiting for its next try.
func (r *startingInformers) triedUnseen(from, until time.Time) {
	r.count = r.predecessors
	r.first = from
	r.last = until
	r.unseen = true
}

// synced takes a watch that goes on from a first list.
func (r *startingInformers) synced() {
	r.count = max(r.count-1, 0)
	r.predecessors = max(r.predecessors-1, 0)
	r.burstBegan = time.Time{}
}

// mayBeBackingOff reports whether one of them has been trying for a while, and may be waiting for its next try.
func (r *startingInformers) mayBeBackingOff(now time.Time) bool {
	tried := r.last.Sub(r.first)
	return r.count > 0 && tried > shortestRetry && now.Sub(r.last) < informer.LongestWaitAfter(tried)
}

// reviewStarting keeps the scope from being fresh while one of its informers may still be empty, and nothing
// else would show that. It reports whether that is so.
func (t *tracker) reviewStarting(s *scope, now time.Time) bool {
	if !s.starting.mayBeBackingOff(now) {
		return false
	}
	anotherWatches := slices.ContainsFunc(s.informers, func(i *tracked) bool { return i.watch != nil })
	if !anotherWatches && !s.starting.unseen {
		return false
	}
	if s.unsynced == nil {
		s.unsynced = t.newInformer(s)
		s.unsyncedIsGuess = true
	}
	t.step(s.unsynced, informer.MayBeStarting{}, now)
	return true
}

// stillStarting counts the scope's informers of client-go that have begun to fill their caches, and have no watch yet.
func (s *scope) stillStarting(now time.Time) int {
	asking := 0
	for _, c := range s.syncing {
		if c.startsReflector() && !c.singleName {
			asking++
		}
	}
	if s.starting.mayBeBackingOff(now) {
		return max(asking, s.starting.count)
	}
	return asking
}
