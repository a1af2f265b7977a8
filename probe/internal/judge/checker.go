package judge

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// sample is how many of the oldest differences are read. The rest are counted without a read.
const sample = 3

// Checker is what the judge remembers of one cache between rounds. It orders the direct reads that
// must confirm a difference before it counts.
type Checker struct {
	ID     view.ID
	Shadow *shadow.Handle
	// Whole makes direct reads fetch whole objects.
	Whole bool
	// Lacks says whether a direct read bears out that the subject lacks something.
	Lacks func(ledger.Suspect, shadow.Reading) bool
	// RejectAheadClaims, if set, is called when a direct read sides with the reference against a witness that
	// seemed to be ahead of it.
	RejectAheadClaims func(readAt time.Time, grace time.Duration)

	mu                 sync.Mutex
	onset              time.Time // zero unless stale
	failing, refilling streak
	confirmed, read    time.Time
	confirmedOldest    time.Time // the evidence's Oldest as of confirmed
	reading            bool
	pause              time.Duration
	backoff            wait.Backoff
}

// streak is the rounds in a row in which something has been true.
type streak struct{ began time.Time }

// note takes a round, and returns the time of the streak's first one, or zero if there is no streak.
func (s *streak) note(isTrue bool, now time.Time) time.Time {
	if !isTrue {
		s.began = time.Time{}
	} else if s.began.IsZero() {
		s.began = now
	}
	return s.began
}

// Observe calls read while the reference stands still, and returns what it found.
func (k *Checker) Observe(round Round, grace, limit time.Duration, read func(ledger.Query) (ledger.Evidence, Facts)) Observation {
	o := Observation{
		ID: k.ID, Scope: k.Shadow.Scope(), Grace: min(grace, max(limit-ConfirmWindow, 0)), Limit: limit,
		Shadow: k.Shadow.Shadow, Checker: k,
	}
	k.Shadow.DoWithTrust(func(trust ledger.Trust) {
		o.Reference = trust
		o.Evidence, o.Facts = read(ledger.Query{Now: round.Now, Grace: o.Grace, Keys: round.Shared[k.ID], Reference: trust})
	})
	return o
}

// StaleSince returns when the oldest change was seen, if the last verdict was stale.
func (k *Checker) StaleSince() (time.Time, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.onset, !k.onset.IsZero()
}

// decide adds what is remembered to the case, and starts a direct read if one is due.
func (k *Checker) decide(c *Case) Ruling {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.confirmedOldest.Sub(c.Evidence.Oldest) > time.Second && !c.Evidence.Oldest.IsZero() {
		k.confirmed = time.Time{} // an older difference has turned up since that read
	}
	c.Confirmed = k.confirmed
	c.WasStale = !k.onset.IsZero()
	c.FailingSince = k.failing.note(c.Facts.isFailing(), c.Now)
	c.RefillingSince = k.refilling.note(c.Facts.Refilling, c.Now)
	ruling := Decide(c)
	k.onset = time.Time{}
	if ruling.Verdict == view.Stale {
		k.onset = c.Evidence.Oldest
	}
	if (ruling.Verdict != view.Standby || c.hasCache()) && k.shouldRead(c) {
		k.reading = true
		k.read = c.Now
		go k.confirm(new(*c)) // the caller uses the case again
	}
	return ruling
}

func (k *Checker) shouldRead(c *Case) bool {
	e, since := &c.Evidence, c.Now.Sub(k.read)
	switch {
	case k.reading || since < k.pause || c.Reference.Fault != "" || c.Facts.Unobservable():
		return false
	case e.Since(e.LongestAheadSince) > c.Grace && since > time.Second:
		return true
	case len(e.Suspects) == 0:
		return false
	case c.WasStale:
		return since > c.Limit // in case the reference has gone wrong since
	case !c.Now.Before(c.confirmFrom()):
		return !c.isConfirmed()
	default:
		return k.confirmed.Before(e.Oldest) && since > 10*time.Second // it has begun to count as divergence
	}
}

func (k *Checker) confirm(c *Case) {
	e := &c.Evidence
	suspects := e.Suspects[:min(len(e.Suspects), sample)]
	confirmed := len(suspects) > 0
	for _, suspect := range suspects {
		reading, err := k.Shadow.Read(context.Background(), suspect.Key, k.Whole)
		confirmed = confirmed && err == nil && k.Lacks(suspect, reading)
	}
	rejected := false
	if e.Since(e.LongestAheadSince) > c.Grace {
		reading, err := k.Shadow.Read(context.Background(), e.LongestAhead.Key, false)
		rejected = err == nil && reading.Agrees && reading.State != e.LongestAhead.Held
	}
	if rejected {
		k.Shadow.Do(func() { k.RejectAheadClaims(c.Now, c.Grace) })
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if confirmed {
		k.confirmed = c.Now
		k.confirmedOldest = e.Oldest
	}
	if confirmed || rejected || k.pause == 0 {
		k.backoff = pace.NewBackoff(c.Limit / 4)
		k.backoff.Step() // the shortest pause would read again within the same round
	}
	k.pause = k.backoff.Step()
	k.reading = false
}
