package ledger

import (
	"math"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// maxQueue bounds the steps kept for one object, and maxSpare the steps beyond the first two of
	// each object that a whole ledger keeps. Past either, neighbours are merged.
	maxQueue = 64
	maxSpare = 1 << 14
)

// step is a pending change, or a run of them that was merged. If changes from 10 s and 4 s ago are merged,
// the subject is blamed for 4 s and is fresh only if 10 s is within the limit.
type step struct {
	Stamp
	version  string
	count    int32  // the changes in it whose lag can be measured
	untimed  uint16 // the changes in it that the shadow saw, but perhaps late
	deletion bool
}

func stepOf(c Change) step {
	s := step{Stamp: c.Stamp, version: c.Version, deletion: !c.To.Exists()}
	switch {
	case c.Slack == 0:
		s.count = 1
	case c.Slack < AgeUnknown:
		s.untimed = 1
	}
	return s
}

// unexplained stands for a difference that no change we saw accounts for.
func unexplained(version string, at time.Time) step {
	return step{Stamp: Stamp{Seen: at, Slack: AgeUnknown}, version: version}
}

// queue is pending steps, oldest first.
type queue []step

// queues keeps what the queues of one ledger share: where lags go, and a budget of steps.
type queues struct {
	lag   func(view.Lag)
	spare int
}

func (b *queues) push(q queue, s step, limit int) queue {
	if len(q) == 0 {
		// Room for two from the start, so that a stall does not grow with further changes.
		return append(make(queue, 0, 2), s)
	}
	if len(q) < 2 {
		return append(q, s)
	}
	if len(q) < limit && b.spare < maxSpare {
		b.spare++
		return append(q, s)
	}
	// The oldest step is never merged, so the age of a plain stall stays exact.
	closest, span := len(q)-1, s.Seen.Sub(q[len(q)-1].earliest())
	for i := 1; i < len(q)-1; i++ {
		if d := q[i+1].Seen.Sub(q[i].earliest()); d < span {
			closest = i
			span = d
		}
	}
	if closest == len(q)-1 {
		q[closest] = merge(q[closest], s)
		return q
	}
	q[closest] = merge(q[closest], q[closest+1])
	return append(slices.Delete(q, closest+1, closest+2), s)
}

func merge(first, second step) step {
	untimed := int(first.untimed) + int(second.untimed)
	if first.Slack > 0 && first.count == 0 || second.Slack > 0 && second.count == 0 {
		untimed += int(first.count + second.count)
		first.count, second.count = 0, 0 // the span no longer says when they were seen
	}
	second.untimed = uint16(min(untimed, math.MaxUint16))
	second.MaybeLateBy = min(max(second.MaybeLateBy, second.Seen.Sub(first.earliestPossible())), AgeUnknown)
	second.Slack = min(max(second.Slack, second.Seen.Sub(first.earliest())), AgeUnknown)
	second.count = min(first.count+second.count, 1<<20)
	second.deletion = second.deletion || first.deletion
	return second
}

// through counts the steps that reaching version ends.
func (q queue) through(version string) int {
	for i, s := range slices.Backward(q) {
		if Reached(version, s.version) {
			return i + 1
		}
	}
	return 0
}

func (q queue) hasDeletion() bool {
	return slices.ContainsFunc(q, func(s step) bool { return s.deletion })
}

// measure removes the first n steps, which reached the stage at the given time.
func (b *queues) measure(q queue, n int, at time.Time) queue {
	for _, s := range q[:n] {
		if s.count > 0 {
			lag := max(at.Sub(s.Seen)+s.Slack/2, 0)
			b.lag(view.Lag{Duration: lag, Count: int(s.count), Deletion: s.deletion})
		}
		if s.untimed > 0 {
			b.lag(view.Lag{Untimed: int(s.untimed), Deletion: s.deletion})
		}
	}
	return b.drop(q, n)
}

// drop removes the first n steps without measuring them.
func (b *queues) drop(q queue, n int) queue {
	b.spare -= max(len(q)-2, 0) - max(len(q)-n-2, 0)
	if n == len(q) {
		return nil
	}
	if cap(q) > 4*(len(q)-n) {
		return slices.Clone(q[n:])
	}
	return slices.Delete(q, 0, n)
}

// early records a change that the witness had before the reference did.
func (b *queues) early(c Change) {
	if s := stepOf(c); s.count > 0 || s.untimed > 0 {
		b.lag(view.Lag{Count: int(s.count), Untimed: int(s.untimed), Deletion: s.deletion})
	}
}
