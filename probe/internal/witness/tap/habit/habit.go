// Package habit is the tap's model of what a client does with the lists and watches that it makes.
// The tap sees traffic and not the cache, so every rule that leads from one to the other is here.
//
// Each function answers one question. Where the same traffic fits a healthy client and a broken one,
// the answer carries a doubt: the cause of an unknown verdict, should the two readings come to differ.
// Every doubt has a setting that removes it. The package is pure: it has no clock, lock or I/O.
package habit

import (
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Client is what is known of the maker of a request, from the request itself and from the user.
type Client struct {
	spec.Habits
	// Reflector is true for client-go's informer and those modelled on it. They fill a cache only just
	// before a watch, and list again after a 410.
	Reflector bool
	// Impersonates is true if the request is made under another identity than the subject's.
	Impersonates bool
	// Named is true if the user named the resource.
	Named bool
	// StopsInformers is true if the user says that the subject stops informers on purpose.
	StopsInformers bool
}

// Action is what the tap does to its copy of a cache.
type Action int

// The actions.
const (
	Keep       Action = iota // leave the contents as they are, and go on judging
	TakeList                 // replace them with the list's
	TakeEvents               // replace them with the watch's first events
	Repair                   // take from the list those objects that the cache has wrong
	Presume                  // take the cache to be right up to the watch's version
	Forget                   // the contents are not known until the client lists again
	LeaveOut                 // this is no cache, or no longer one
	Mention                  // no view, but the report names the resource
	JudgeEmpty               // judge a cache that has never been filled
)

// Reading is the answer to one question.
type Reading struct {
	Action Action
	// Doubt, if set, names the habit by which the client may be right where the copy is wrong.
	Doubt view.Cause
}

// From is where a watch starts.
type From int

// The starts.
const (
	FromVersion   From = iota
	FromNothing        // a bare watch: every object comes as ADDED, and nothing marks the last
	StreamingList      // the same, with the last one marked
)

// List is the list that came just before a watch.
type List int

// The kinds of list.
const (
	NoList    List = iota
	SameScope      // complete, with the watch's own namespace and selectors
	OtherList      // of another namespace or selector, or only the first page
)

// Earlier is what the tap knows of the cache that a watch may continue.
type Earlier int

// The pasts.
const (
	NoCache     Earlier = iota
	Ended               // the server or the network ended its last watch
	Closed              // the client closed its last watch, or seemed to exit
	Interrupted         // the tap restarted, and the client got events that the saved copy lacks
)

// Start describes the start of a watch.
type Start struct {
	From       From
	List       List
	Earlier    Earlier
	SingleName bool
}

// OnWatch says what a cache holds when a watch starts.
func (c Client) OnWatch(s Start) Reading {
	switch {
	case s.From == StreamingList:
		return Reading{Action: TakeEvents}
	case s.From == FromNothing:
		return c.onBareWatch(s)
	case s.List == SameScope:
		return Reading{Action: TakeList}
	case s.List == OtherList:
		return c.onOtherList()
	case s.Earlier == Ended || s.Earlier == Closed:
		return Reading{Action: Keep}
	case s.SingleName && !c.Reflector:
		return Reading{Action: Presume} // the version is that of the one object, read by name
	default:
		return Reading{Action: Forget}
	}
}

// onBareWatch is about deletions. A bare watch never sends those that happened before it, and its
// client cannot tell when it has seen every object, so it has no moment at which to drop the rest.
func (c Client) onBareWatch(s Start) Reading {
	switch {
	case c.BareWatches == spec.BareWatchesClear:
		return Reading{Action: TakeEvents}
	case s.List == SameScope && c.PlainLists == "" && s.Earlier != NoCache:
		// If the list was only a read, the cache still has every ghost that it had.
		return c.doubtIf(true, Keep)
	case s.List == SameScope && c.PlainLists != spec.PlainListsRead:
		// Whatever was deleted between the two is a ghost, unless the list was only a read.
		return c.doubtIf(c.PlainLists == "", TakeList)
	case s.Earlier == NoCache:
		return Reading{Action: TakeEvents}
	default:
		// A client that closed its watch may be a new process by now, or have been waiting for something.
		return c.doubtIf(s.Earlier == Closed, Keep)
	}
}

func (c Client) doubtIf(unsure bool, action Action) Reading {
	if unsure && c.BareWatches == "" {
		return Reading{Action: action, Doubt: view.CauseWatchRestarted}
	}
	return Reading{Action: action}
}

// onOtherList is about the objects that only one of the list and the watch covers.
func (c Client) onOtherList() Reading {
	switch c.PlainLists {
	case spec.PlainListsRead:
		return Reading{Action: Presume} // it listed only to learn a version
	case "":
		return Reading{Action: TakeList, Doubt: view.CauseScopesDiffer}
	default:
		return Reading{Action: TakeList}
	}
}

// OnListBesideWatch says what a list does to a cache whose watch does not go on from it. lister made
// the list, which overlaps the cache's scope or is the same.
func (c Client) OnListBesideWatch(lister Client, sameScope bool) Reading {
	switch {
	case c.Reflector || lister.Reflector || lister.Impersonates != c.Impersonates:
		return Reading{Action: Keep}
	case c.PlainLists == "":
		return Reading{Action: Keep, Doubt: view.CauseListBesideWatch}
	case c.PlainLists == spec.PlainListsRefill && sameScope:
		return Reading{Action: Repair}
	default:
		return Reading{Action: Keep}
	}
}

// Stop describes a cache whose watch has ended, and that has stopped asking for another.
type Stop struct {
	// Closed is true if the client ended the watch, and Failed if an error did.
	Closed, Failed bool
	// Renewed is true if it was not the cache's first watch, and Brief if it was too short for
	// anything to have gone stale in it.
	Renewed, Brief bool
	SingleName     bool
	// FromStartup is true if the subject asked for the scope as its process started.
	FromStartup bool
	// Replaced is true if another watch of the same scope has taken its place, and OthersWatched if
	// one of the same resource is open.
	Replaced, OthersWatched bool
	// LeftBehind is true if it is a Reflector's, ended as every connection was lost, and the subject has
	// connected again since without trying to resume it.
	LeftBehind bool
	// TimedOut is true if the server ended the watch at the timeout that the client had asked for.
	TimedOut bool
}

// OnStop says whether a cache that no longer watches is still judged.
func (c Client) OnStop(s Stop) Reading {
	waitedForOneName := s.SingleName && (s.Closed || !s.Renewed && !s.Failed)
	// Informers start with their process, and a program waits for something in the course of its work.
	waitedBriefly := s.Closed && s.Brief && !s.Renewed && !c.Reflector && !s.FromStartup
	wasWait := waitedForOneName || waitedBriefly
	switch {
	case s.Closed && s.Replaced, (s.Closed || s.LeftBehind) && c.StopsInformers:
		return Reading{Action: LeaveOut}
	case wasWait && s.SingleName && c.Named && !s.Replaced && !c.StopsInformers:
		// A client that follows a named resource object by object may still use the one that it let go of.
		return Reading{Action: Keep, Doubt: view.CauseInformerClosed}
	case wasWait:
		return Reading{Action: LeaveOut}
	case !s.Closed && c.StopsInformers && !c.Named:
		return Reading{Action: LeaveOut}
	case s.LeftBehind:
		// A reflector never gives up, so its process may have exited in the outage, as a leader does.
		return Reading{Action: Keep, Doubt: view.CauseInformerClosed}
	case s.TimedOut && !s.Renewed && !c.Reflector && !c.Named:
		// A program may watch for a set time and be done, or may have meant to watch again.
		return Reading{Action: Keep, Doubt: view.CauseInformerClosed}
	case !s.Closed:
		return Reading{Action: Keep} // nobody stops an informer by waiting for the server to end its watch
	case c.Named && !s.OthersWatched:
		return Reading{Action: Keep} // to name a resource is to say that it must be watched
	default:
		return Reading{Action: Keep, Doubt: view.CauseInformerClosed}
	}
}

// Tries describes requests for one scope that repeat, and reach no lasting watch. Those that only an
// informer makes count as a Reflector's.
type Tries struct {
	// Refused is true if they get an answer that waiting will not change: 401, 403 or 500.
	Refused bool
	// Answered is true if the lists succeed.
	Answered bool
	// OthersWatched is true if the subject has a cache of the same resource.
	OthersWatched bool
	// UnlikeInformers is true if the subject has informers, and none of them lists in this style.
	UnlikeInformers bool
	// FailsSinceStartup is true if the lists have failed ever since the subject's process started, and the resource exists.
	FailsSinceStartup bool
}

// OnTries says whether there is a cache behind requests that never reach a watch.
func (c Client) OnTries(t Tries) Reading {
	switch {
	case c.Impersonates && c.Reflector:
		return Reading{Action: Mention} // the rights are a tenant's, and no restart would cure them
	case c.Impersonates:
		return Reading{Action: LeaveOut}
	case c.Reflector:
		return Reading{Action: JudgeEmpty}
	case c.PlainLists == spec.PlainListsRead:
		return Reading{Action: LeaveOut}
	case c.PlainLists == spec.PlainListsRefill && t.Answered && !t.OthersWatched:
		return Reading{Action: TakeList}
	case t.FailsSinceStartup && !t.UnlikeInformers && (t.OthersWatched || !t.Refused):
		// Informers start with their process, but so may a loop that only reads.
		if c.PlainLists == "" {
			return Reading{Action: JudgeEmpty, Doubt: view.CauseNeverSynced}
		}
		return Reading{Action: JudgeEmpty}
	case t.OthersWatched:
		return Reading{Action: LeaveOut} // it has a cache, and reads past it
	case t.Refused && t.UnlikeInformers && c.PlainLists == "" && !c.Named:
		return Reading{Action: LeaveOut} // the program's own list, which it has learnt to do without
	case t.Refused, c.PlainLists == spec.PlainListsStart && t.Answered:
		return Reading{Action: JudgeEmpty}
	case !t.Answered:
		return Reading{Action: LeaveOut} // an outage, or asking whether an optional kind is installed
	case c.Named:
		return Reading{Action: JudgeEmpty, Doubt: view.CauseListedNotWatched}
	default:
		return Reading{Action: Mention}
	}
}

// Unknown describes a cache with an open watch, whose contents the tap does not know.
type Unknown struct {
	// Listed is true if the client may have filled it with a list: one that the tap could not keep, or
	// one from before the tap restarted.
	Listed     bool
	SingleName bool
}

// Relists says whether a 410 makes the client list again. One that never listed would only fail.
func (c Client) Relists(u Unknown) bool { return c.Reflector || u.Listed && !u.SingleName }
