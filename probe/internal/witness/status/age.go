package status

import (
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// maxWaitBeforeDating is how long we watch an edit wait before we believe the date that managedFields gives it.
// An edit that only removes fields leaves no time there, so it may have been made just now.
const maxWaitBeforeDating = 10 * time.Second

// datedEdit says for how long an object had been behind when we first saw it.
type datedEdit struct {
	// made is the latest moment at which the edit can have been made, and is zero if that is not known.
	// It is used only once the time believed has passed.
	made, believed time.Time
}

// dateEdit uses the object's creation time if the subject has never answered it. Otherwise it uses the last
// write of anything but the status, because the generation cannot have risen later than that.
func (s *scope) dateEdit(from *source, r *reading, seen time.Time) datedEdit {
	created := from.metadata.Get("creationTimestamp").Time()
	if r.Generation == 1 && !created.IsZero() {
		return datedEdit{made: s.backdate(created, seen), believed: seen}
	}
	written := from.otherWritten
	if from.scaled {
		written = time.Time{}
	}
	if r.Observed == 0 && len(r.authors) == 0 && !created.IsZero() {
		written = created
	}
	if written.IsZero() {
		return datedEdit{}
	}
	return datedEdit{made: s.backdate(written, seen), believed: seen.Add(min(maxWaitBeforeDating, s.limits.MaxReconcileLag/2))}
}

// dateStatus dates the subject's last write of a status, by the event if we saw it happen.
func (s *scope) dateStatus(r *reading, stamp ledger.Stamp) ledger.Stamp {
	if stamp.Slack == 0 || r.statusWritten.IsZero() {
		return stamp
	}
	return ledger.Stamp{Seen: s.backdate(r.statusWritten, stamp.Seen)}
}

// backdate converts a time that the API server wrote to our clock. The result is no later than seen.
func (s *scope) backdate(serverTime, seen time.Time) time.Time {
	age := seen.Sub(s.localTime(serverTime))
	return seen.Add(-max(age, 0))
}

// postpone starts a wait later than it began. The object's age is then only a lower bound.
func postpone(stamp ledger.Stamp, until time.Time) ledger.Stamp {
	if !until.After(stamp.Seen) {
		return stamp
	}
	return ledger.Stamp{Seen: until, Slack: time.Nanosecond}
}
