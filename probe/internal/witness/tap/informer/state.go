// Package informer is the state machine for one informer of the subject, as the tap sees it from outside.
//
// Step takes a State, an Event and the time. It returns the next State, and the Actions that the caller
// must carry out. The package uses no clock, lock, socket or file, so the same input always gives the
// same output. Which informer a request belongs to is for the caller to work out, and what a client
// does with its lists and watches is for package habit.
package informer

import (
	"errors"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// ErrOverflow is why a list or watch is unreadable if the tap had to drop some of its bytes.
var ErrOverflow = errors.New("the traffic came faster than it could be read")

// State is all that the tap remembers of an informer, except for its objects. Only Step changes it.
type State struct {
	Phase    Phase
	Contents Contents
	Capacity Capacity
	Process  Process
	Traits

	// Version is where the client would resume: the version of its last list, or the end of its last watch.
	Version string
	// Ending is how its last watch ended.
	Ending Ending
	// Reported is the condition that the judge was last given.
	Reported caches.Condition

	// readError is why the tap could not follow a list or watch. New contents clear it.
	readError error
	watches   int

	created time.Time
	// loadedAt is when it was read from a file, or zero.
	loadedAt time.Time
	// BeganAt and EndedAt are the times of its last watch.
	BeganAt, EndedAt time.Time
	// firstEndedAt is when its first watch ended, or zero.
	firstEndedAt time.Time
	// polledAt is the time of the last list that filled it without a watch.
	polledAt time.Time
	// retriedAt is when it last began a list or watch that failed.
	retriedAt time.Time
	// disconnectedAt is when the subject last had no connection on which to resume the watch. It is zero
	// unless this is a reflector that has been waiting for one since its last watch.
	disconnectedAt time.Time

	// heals and relists pace the two kinds of 410 that the tap sends: for a stale cache, and for an unknown one.
	heals, relists backoff
	// ignoredExpiries counts those 410s since the client's last list.
	ignoredExpiries int
}

// New returns the state of an informer of which nothing is known yet.
func New(capacity Capacity, now time.Time) State {
	return State{Capacity: capacity, created: now}
}

// Phase is where an informer is in its life.
type Phase int

// The phases.
const (
	Unsynced Phase = iota // it has never got as far as a watch
	Restored              // it was read from a file of the tap's last run, and has not watched since
	Watching              // it has an open watch
	Idle                  // its last watch has ended
	Closed                // it is no longer followed
)

// Contents is what the tap knows of the objects in the client's cache.
type Contents int

// The kinds of contents.
const (
	Empty   Contents = iota // no watch has gone on from a list yet
	Known                   // the tap saw what filled the cache
	Unknown                 // the tap did not see that, or could not keep it
)

// Capacity says whether the sidecar's limits allow the informer to be judged.
type Capacity int

// The capacities.
const (
	WithinLimits Capacity = iota
	OverCap               // the subject has more scopes than may be judged
	Shed                  // its objects were dropped to save memory
)

// Process is what is known of the process that made the informer's last watch.
type Process int

// The states of a process.
const (
	Running        Process = iota
	MayHaveExited          // its bare watch ended, and it then had no connection for a while
	SeemsRestarted         // the subject closed every connection and then listed, which the same process can do too
	Exited                 // a new process has started its informers
)

// Uncertainty says why the tap's copy of a cache cannot stand for the client's.
type Uncertainty int

// The uncertainties. New contents end each of them.
const (
	Certain     Uncertainty = iota
	NeverFilled             // there is no copy
	Unreadable              // the tap could not follow a list or watch
	ListUnknown             // the copy lacks the list that the watch goes on from
)

// Uncertainty returns the first reason that applies. A doubt about single objects is none: see Traits.Doubt.
func (s *State) Uncertainty() Uncertainty {
	switch {
	case s.Contents == Empty:
		return NeverFilled
	case s.readError != nil:
		return Unreadable
	case s.Contents == Unknown:
		return ListUnknown
	default:
		return Certain
	}
}

// Traits are what is known of the client. They are saved with the contents, so the JSON must not change.
type Traits struct {
	// Accept, SingleName and Reflector are those of its last Watch.
	Accept     string `json:"accept"`
	SingleName bool   `json:"singleName"`
	Reflector  bool   `json:"reflector"`
	// Library is that of its last Watch, or 0 if that is not known.
	Library uint32 `json:"library,omitempty"`
	// Bare is true if it watches from no version, and Listed if it has been known to list.
	Bare   bool `json:"bare"`
	Listed bool `json:"listed"`
	// ListStyle is that of its first list. Later ones may differ, as client-go's do.
	ListStyle ListStyle `json:"listStyle,omitempty"`
	// Merges is true if it keeps its own version of an object where that is later than a list's.
	Merges bool `json:"merges,omitempty"`
	// Stopped is true if it has given up watching while its process went on.
	Stopped bool `json:"stopped"`
	// LostGhosts is true if it may hold deleted objects, and a restart of the tap lost the record of them.
	LostGhosts bool `json:"lostGhosts,omitempty"`
	// Doubt names the habit by which the client may have caught up without the tap seeing it.
	Doubt view.Cause `json:"doubt,omitempty"`
}

// ListStyle is how a client asks for a whole list. A library's informers all ask in one style, so a list
// in another style is the program's own. The empty style is not known, and may be any.
type ListStyle string

// StyleMarked is the style of a list that only an informer makes.
const StyleMarked ListStyle = "marked"

// Ending is how a watch ended.
type Ending struct {
	By EndedBy
	// Code is that of the watch's ERROR event, or of the latest failed try since. It is 0 if there was none.
	Code int
	// WithError is true if the watch itself ended with an ERROR event.
	WithError bool
	// Forced is true if the tap had asked for the end, to make the client list again.
	Forced bool
	// Stuck is true if the client had stopped reading the watch.
	Stuck bool
}

// EndedBy is who ended a watch.
type EndedBy int

// Those who can end a watch.
const (
	ByServer  EndedBy = iota
	ByTimeout         // the server, at the timeout that the client had asked for
	ByNetwork
	ByClient
	ByClientUnread // the client, whose last events may not have reached its cache
)

// ClosedByClient reports whether the client ended the watch itself.
func (e Ending) ClosedByClient() bool { return e.By == ByClient || e.By == ByClientUnread }

// MustRelist reports whether the watch cannot be resumed. The client can then begin its list before the
// tap has taken in the end.
func (e Ending) MustRelist() bool { return e.WithError || e.Forced || e.ClosedByClient() }

// OfEarlierProcess reports whether the subject has restarted since the informer's last watch, or seems to have.
func (s *State) OfEarlierProcess() bool { return s.Process == SeemsRestarted || s.Process == Exited }

// CutOff reports whether it is a reflector that has had no watch since the subject lost every connection.
func (s *State) CutOff() bool { return !s.disconnectedAt.IsZero() }

// Replaces reports whether s has taken the place of an informer that has no watch. One that had run
// beside it from the start, or for long, or whose own watch ended no later, is another cache.
func (s *State) Replaces(old *State) bool {
	startedLater := s.created.Sub(old.created) >= Settle
	overlappedBriefly := old.EndedAt.Sub(s.created) < OverlapWindow
	sameClient := s.Library == old.Library && s.Reflector == old.Reflector && s.Bare == old.Bare
	outlastedIt := s.firstEndedAt.IsZero() || s.firstEndedAt.Sub(old.EndedAt) > CloseDelay
	return s.Phase == Watching && sameClient && startedLater && overlappedBriefly && outlastedIt
}

// Outline is the part of a State that a log shows. The enums are logged as their numbers.
type Outline struct {
	Phase                        Phase
	Contents                     Contents
	Process                      Process
	Ending                       Ending
	Version                      string
	Habit                        view.Cause
	Hidden, DoubtAll, Incomplete bool
}

// Outline returns the part of the state that a log shows.
func (s *State) Outline() Outline {
	return Outline{
		Phase: s.Phase, Contents: s.Contents, Process: s.Process, Ending: s.Ending, Version: s.Version,
		Habit: s.Reported.Habit, Hidden: s.Reported.Hidden, DoubtAll: s.Reported.DoubtAll, Incomplete: s.Reported.Incomplete,
	}
}
