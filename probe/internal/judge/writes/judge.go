// Package writes judges what a subject did: it counts its requests, sets each write against what the
// subject could have known, sums up what it changed during an episode, and finds loops. Only Recorder
// takes locks, and nothing here reads a clock.
package writes

import (
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// write is what a judgement needs of one write and its answer.
type write struct {
	began   time.Time
	carried wire.Preconditions
	// replaces is true for an update, in which only a version is a safeguard: its UID comes with any copy.
	replaces bool
	deletes  bool
	code     int
	// ownershipConflict is an apply's 409 for a field that another manager owns.
	ownershipConflict bool
	created           bool
	// answer is the object after the write, as far as the answer tells.
	answer      ledger.State
	terminating bool
	// firstGeneration is true if the answer shows that the object's spec has never changed.
	firstGeneration bool
}

func (w *write) accepted() bool {
	return w.code >= http.StatusOK && w.code < http.StatusMultipleChoices
}

func (w *write) conditional() bool {
	return w.carried.Version != "" || w.carried.Tests || w.carried.UID != "" && !w.replaces
}

// knowledge is the most that the subject can have known of an object when it began a write.
type knowledge struct {
	// holds is the object that it took to exist, or 0 if there is none or no telling which.
	holds ledger.UID
	// lacked are the changes of which nothing had told it, oldest first.
	lacked []ledger.Lacked
	// current is the reference's state, if there is a reference.
	current ledger.State
}

// behind is the age of the oldest change that the subject lacked.
func (k *knowledge) behind(at time.Time) time.Duration {
	if len(k.lacked) == 0 {
		return 0
	}
	return at.Sub(k.lacked[0].Seen)
}

func isDeletion(change ledger.Lacked) bool { return change.Deletion }

// kindOf returns the first kind that fits a write that was refused or changed something, or "". The
// last kind, while_stale, does not depend on the object, and is left to the caller.
func kindOf(w *write, k *knowledge) view.WriteKind {
	if !w.accepted() {
		if carriedOldState(w, k) {
			return view.WriteRefused
		}
		return ""
	}
	hit := w.answer.UID
	if hit == 0 {
		hit = k.current.UID // the answer to an eviction or a binding names no object
	}
	another := k.holds != 0 && hit != 0 && hit != k.holds
	switch {
	case w.created && another:
		return view.WriteRevived
	case w.created, w.carried.Version != "":
		return ""
	case another && w.carried.UID == "":
		return view.WriteHitReplacement
	case len(k.lacked) > 0 && !w.conditional():
		return view.WriteOverwrote
	default:
		return ""
	}
}

// carriedOldState tells a failed precondition from the other reasons for the same status codes.
func carriedOldState(w *write, k *knowledge) bool {
	version, uid := w.carried.Version, w.carried.UID
	replaced := uid != "" && k.current.Exists() && k.current.UID != ledger.Fingerprint(uid)
	deleted := (uid != "" || version != "") && slices.ContainsFunc(k.lacked, isDeletion)
	switch w.code {
	case http.StatusConflict:
		return !w.ownershipConflict && (version != "" || replaced || deleted)
	case http.StatusNotFound:
		return deleted
	case http.StatusUnprocessableEntity:
		return replaced || w.carried.Tests && ledger.Newer(k.current.Version, version)
	default:
		return false
	}
}

// changedNothing reports whether an accepted write answered with a version that existed before it began.
// A version that is new to us proves nothing, since it may be another writer's.
func changedNothing(w *write, cached *ledger.ObjectDiff, last sighting) bool {
	version := w.answer.Version
	// The write that removes the last finalizer deletes the object, and answers with the old version.
	if version == "" || w.created || w.deletes || w.terminating {
		return false
	}
	switch {
	case version == w.carried.Version:
		return true
	case version == last.version && last.at.Before(w.began):
		return true
	case version == cached.Held.Version && cached.LastReceived.Before(w.began):
		return true
	}
	return slices.ContainsFunc(cached.Lacked, func(change ledger.Lacked) bool {
		return change.Version == version && change.Seen.Before(w.began)
	})
}
