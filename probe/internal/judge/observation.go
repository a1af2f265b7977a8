// Package judge turns what witnesses observe into verdicts. Decide gives the verdict on one cache and
// Explain names its cause; both are pure. Around them, a Checker confirms differences by direct reads,
// Resource merges the caches of one view, and History follows verdicts over time.
package judge

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Round is one pass of the judge over a subject.
type Round struct {
	Now time.Time
	// Leader is nil if the subject is not known to elect one.
	Leader *view.Leader
	// LastStandby is the last round in which another replica led, or zero.
	LastStandby time.Time
	// WorkersReturn is true if current work-queue metrics show that this replica serves its queues, and
	// that nothing has stood still in any of them for half the limit.
	WorkersReturn bool
	// Queues is nil unless the work-queue metrics of this replica are current, and it is no standby.
	Queues *WorkQueues
	// SeesInformers is true if a witness that would show every informer is up, and Programs has the names
	// under which the subject's process is seen to write. Each witness gets what the earlier ones know.
	SeesInformers bool
	Programs      []string
	// Shared has the views that several caches contributed to in the last round.
	Shared map[view.ID]bool
}

// Standby reports whether another replica of the subject leads.
func (r Round) Standby() bool { return r.Leader != nil && r.Leader.Standby }

// Observation is what a witness knows of one cache at one moment. It holds no verdict and no cause.
type Observation struct {
	view.ID
	Scope        kube.Scope
	Grace, Limit time.Duration
	Facts        Facts
	// The rest is zero for a cache that is not set against a reference. Facts then says why.
	Evidence  ledger.Evidence
	Reference ledger.Trust
	Shadow    *shadow.Shadow
	Checker   *Checker
}

// Facts are what a witness knows of a cache beyond its contents. The zero value is an informer with
// an open watch, in full sight of the witness.
type Facts struct {
	// These keep the witness from seeing the cache.
	Unreadable           bool // its evidence cannot be parsed, or comes too fast
	WitnessDown          bool
	Starting             bool // the witness has had no first reading
	NoWitness            bool
	NotWatched           bool // the witness works, and shows no such cache
	OverCap              bool // the subject has more scopes than may be judged
	NoObservedGeneration bool
	OtherManager         bool // the subject writes no status here

	// These describe the informer.
	Denied      bool // its lists or watches are refused for lack of rights
	Unsynced    bool // it lists, and reaches no lasting watch
	Failing     bool // its lists or watches fail
	Reopening   bool // it is between two watches
	Refilling   bool // it has been sent a list that the witness cannot count yet
	WatchClosed bool // its watch ended, and it has not asked for another
	Stopped     bool // it no longer tries to list or watch
	Blocked     bool // a handler has not returned
	Polls       bool // it keeps its cache by lists alone
	OnlyListed  bool // it lists again and again, and may keep nothing
	// Habit names what leaves it open whether the subject lacks the objects at risk.
	Habit view.Cause

	// ImpossibleGeneration is true if some status claims a generation that its object never had.
	ImpossibleGeneration bool
	// Unfinished is true if a reconcile was begun, and its object's status has not been written for the limit.
	Unfinished bool
	// Attributed is true if the reconciled stage is known to be the subject's work.
	Attributed bool
	// Queue is set at the reconciled stage by a witness that sees the work queues.
	Queue Queue
	// Workers is set at the reconciled stage from the subject's work-queue metrics.
	Workers Workers
	// Detail gives specifics. It may quote the API server, and never names an object.
	Detail string
}

// Unobservable reports whether the witness cannot see the cache.
func (f Facts) Unobservable() bool { return f.unobservableCause() != "" }

// isFailing reports whether the informer's lists or watches get errors.
func (f Facts) isFailing() bool { return f.Failing || f.Denied }
