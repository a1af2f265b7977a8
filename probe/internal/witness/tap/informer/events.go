package informer

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

// Event is something that happened to an informer. A change of one object is none: it goes straight to the cache.
type Event interface{ isEvent() }

// These events come from the subject's traffic.
type (
	// WatchBegan is a watch that goes on from a list, or from what the cache holds already.
	WatchBegan struct {
		Watch Watch
		// Reading is what package habit makes of it.
		Reading habit.Reading
		// List is the list that came just before it, unless ListKind is habit.NoList.
		List     List
		ListKind habit.List
		Habits   spec.Habits
	}
	// SnapshotAccepted is a watch whose first events are the whole contents, once the client has kept them.
	SnapshotAccepted struct {
		Watch    Watch
		Snapshot List
	}
	// WatchEnded is the end of the open watch.
	WatchEnded struct {
		Ending Ending
		// Version is where the client would resume.
		Version string
		// At is when the reply ended, which can be earlier than the tap takes that in.
		At time.Time
		// Whole is true if the stream stopped between two events, so that a 410 could be added to it.
		Whole bool
	}
	// WatchRefused is a watch that got an error or no answer.
	WatchRefused struct{ Watch Watch }
	// ListKept is a list whose watch was refused. The client holds what it listed all the same.
	ListKept struct{ List List }
	// RetryFailed is a list or watch that failed while the informer had no watch.
	RetryFailed struct{ Began time.Time }
	// ListedBeside is a list of the same objects that no watch of this informer goes on from.
	ListedBeside struct {
		List    List
		Reading habit.Reading
		// MayBeItsOwn is false if the list only overlaps the informer's scope, or is another library's.
		MayBeItsOwn bool
	}
	// RefillBegan is a watch of the same scope whose first events may become this informer's contents.
	RefillBegan struct{ Refill caches.Refill }
	// Polled is the latest list of a client that keeps its cache by lists alone.
	Polled struct {
		List List
		// Complete is false if more pages are to come.
		Complete bool
	}
	// KeptTrying is a client that lists or tries again and again, and has never had a lasting watch.
	KeptTrying struct {
		Tries   Tries
		Reading habit.Reading
		// Hangs is true if a list is overdue.
		Hangs bool
		// Refill is a list under way, or nil.
		Refill caches.Refill
	}
	// MayBeStarting stands for a client that tried beside another, and may be waiting for its next try.
	MayBeStarting struct{}
	// ProcessRestarted is the first request of what seems to be a new process. Step takes the time of its start.
	ProcessRestarted struct {
		// HasNewWatch is true if the open watch is that process's already.
		HasNewWatch bool
	}
	// RestartConfirmed is an informer that starts from nothing after ProcessRestarted.
	RestartConfirmed struct{}
	// RestartRefuted is an informer from before ProcessRestarted that goes on.
	RestartRefuted struct{}
)

// These events come from the tap itself.
type (
	// Loaded is the informer's file from the tap's last run. Step takes the time at which this run began.
	Loaded struct {
		Traits         Traits
		List           List
		Notes          ledger.Notes
		ClosedByClient bool
	}
	// ReadFailed says that the tap could not follow a watch that is, or may be, this informer's.
	ReadFailed struct{ Err error }
	// Confused says that its copy may be another informer's. Neither had got beyond Version.
	Confused struct{ Version string }
	// MemoryChecked says whether the informer's objects have been dropped to save memory.
	MemoryChecked struct{ Shed bool }
	// Admitted says that an informer that was over the cap on scopes now has a cache.
	Admitted struct{}
	// DoubtCleared says that the cache has no difference left that its doubt covers.
	DoubtCleared struct{}
	// Reviewed is the passing of time.
	Reviewed struct{ Surroundings Surroundings }
	// Assessed is the answer to the action Assess.
	Assessed struct{ Surroundings Surroundings }
	// RetentionChecked asks whether an informer without a watch is still of interest.
	RetentionChecked struct {
		Tries Tries
		// Named is true if the user named the resource, and Unserved if the cluster no longer has it.
		Named, Unserved bool
		// CapReached is true if some informer is over the cap on scopes.
		CapReached bool
	}
	// HealOrdered is the decision to make a client with a stale cache list again.
	HealOrdered struct{ HealAfter time.Duration }
	// RelistOrdered is the decision to make a client with an unknown cache list again.
	RelistOrdered struct{}
	// Dropped is the decision to follow the informer no longer.
	Dropped struct{}
)

func (WatchBegan) isEvent()       {}
func (SnapshotAccepted) isEvent() {}
func (WatchEnded) isEvent()       {}
func (WatchRefused) isEvent()     {}
func (ListKept) isEvent()         {}
func (RetryFailed) isEvent()      {}
func (ListedBeside) isEvent()     {}
func (RefillBegan) isEvent()      {}
func (Polled) isEvent()           {}
func (KeptTrying) isEvent()       {}
func (ProcessRestarted) isEvent() {}
func (RestartConfirmed) isEvent() {}
func (RestartRefuted) isEvent()   {}
func (MayBeStarting) isEvent()    {}
func (Confused) isEvent()         {}
func (Loaded) isEvent()           {}
func (ReadFailed) isEvent()       {}
func (MemoryChecked) isEvent()    {}
func (Admitted) isEvent()         {}
func (DoubtCleared) isEvent()     {}
func (Reviewed) isEvent()         {}
func (Assessed) isEvent()         {}
func (RetentionChecked) isEvent() {}
func (HealOrdered) isEvent()      {}
func (RelistOrdered) isEvent()    {}
func (Dropped) isEvent()          {}

// Watch is a request for a watch.
type Watch struct {
	From    habit.From
	Version string
	Began   time.Time
	// FirstTried is when informers of its scope began to ask for their first lists, if some are still at it.
	FirstTried time.Time
	// Accept is the request's header. It tells apart the informers of one scope, such as a typed and a metadata one.
	Accept     string
	SingleName bool
	// Reflector is true if it has the options of client-go's informer, and ClientGo if it has client-go's User-Agent.
	Reflector, ClientGo bool
	// Library is a fingerprint of its User-Agent.
	Library uint32
	Restart Restart
}

// Restart says whether a watch may go on from one that a restart of the tap interrupted.
type Restart int

// The kinds of restart.
const (
	NoRecentRestart Restart = iota
	RecentRestart
	RecentRestartWithLoss // and the last run may have followed a bare cache of which no file is left
)

// List is a list that the client was given, or the first events of a watch.
type List struct {
	// Contents is nil if the tap did not see them all, or no longer has them.
	Contents *ledger.Table
	// Unreadable is why the tap could not follow it, or nil.
	Unreadable error
	Version    string
	// Began is when it was asked for, and zero if the tap did not see that. At is when it ended.
	Began, At time.Time
	Style     ListStyle
	// OutOfDate is true if the client had been sent a later version before it asked for the list.
	OutOfDate bool
	// Merged is true if the client keeps its own version of an object where that is later than the list's.
	Merged bool
}
