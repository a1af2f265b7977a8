package status

import (
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// maxSecondLook is how long we watch an edit wait before we believe the date that managedFields gives it.
// An edit that only removes fields leaves no time there, so it may have been made just now.
const maxSecondLook = 10 * time.Second

// datedEdit says for how long an object had been behind when we first saw it.
type datedEdit struct {
	// made is the latest moment at which the edit can have been made, and is zero if that is not known.
	// It counts from believed on.
	made, believed time.Time
}

// dateEdit goes by the object's creation if nothing has answered that, and otherwise by the last write of
// anything but its status. The generation rose no later than that.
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
	return datedEdit{made: s.backdate(written, seen), believed: seen.Add(min(maxSecondLook, s.limits.MaxReconcileLag/2))}
}

// dateStatus dates the subject's last write of a status, by the event if we saw it happen.
func (s *scope) dateStatus(r *reading, stamp ledger.Stamp) ledger.Stamp {
	if stamp.Slack == 0 || r.statusWritten.IsZero() {
		return stamp
	}
	return ledger.Stamp{Seen: s.backdate(r.statusWritten, stamp.Seen)}
}

// backdate puts a time that the API server wrote on our clock. It is no later than when we saw it.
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
