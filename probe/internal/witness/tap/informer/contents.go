package informer

import (
	"cmp"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

// takeList replaces the contents with those of a list. They are unknown if the tap lacks the list's objects.
func (t *transition) takeList(l List) {
	seen := !l.Began.IsZero()
	if t.Contents != Empty {
		t.do(Action{Kind: WithdrawCopy})
		if seen && t.Phase != Restored {
			t.do(Action{Kind: CountRelist})
		}
	}
	if seen {
		t.ignoredExpiries = 0
	}
	t.ListStyle = cmp.Or(t.ListStyle, l.Style)
	t.Merges = t.Merges || l.Merged
	if l.Contents == nil {
		t.do(Action{Kind: Resume, Version: l.Version, At: l.At})
		t.setContents(Unknown, l.Version, l.Unreadable)
		return
	}
	t.noteRollback(l)
	if t.Contents == Empty && seen {
		l.At = t.now // the new cache has not followed the changes since the list, and must not date them before now
	}
	if !l.Merged {
		t.do(Action{Kind: Replace, Contents: l.Contents, Version: l.Version, At: l.At})
		t.setContents(Known, l.Version, l.Unreadable)
		return
	}
	t.do(Action{Kind: Merge, Contents: l.Contents, Version: l.Version, At: l.At})
	t.setContents(Known, l.Version, l.Unreadable)
	t.Doubt = view.CauseVersionRegression // it shows only while the client may hold a version that the cluster lacks
}

// presume takes the cache to be right up to a version, though the tap saw no list.
func (t *transition) presume(version string, at time.Time) {
	if t.Contents != Empty {
		t.do(Action{Kind: WithdrawCopy})
	}
	t.ignoredExpiries = 0
	t.do(Action{Kind: Presume, Version: version, At: at})
	t.setContents(Known, version, nil)
}

func (t *transition) setContents(contents Contents, version string, readError error) {
	t.Contents = contents
	t.Version = version
	t.readError = readError
	t.Doubt = ""
}

// noteRollback is about a list that is older than the cache. A client may relist twice, and open the second
// watch before it closes the first. That looks like a new cache, but it has gone back just as far.
func (t *transition) noteRollback(l List) {
	switch {
	case t.Contents == Empty:
		t.do(Action{Kind: InheritRollback, At: l.At})
	case ledger.Newer(t.Version, l.Version):
		t.do(Action{Kind: RecordRollback, Version: t.Version, At: l.At})
	}
}

func (t *transition) listedBeside(e ListedBeside) {
	l := e.List
	doubt := e.Reading.Doubt
	if e.Reading.Action == habit.Repair && l.OutOfDate {
		doubt = view.CauseListBesideWatch // clients that refill differ in what they take from an older list
	}
	switch {
	case doubt != "":
		if t.Doubt != doubt || l.OutOfDate {
			t.do(Action{Kind: WithdrawCopy})
		}
		t.doubtUpTo(doubt, l.Version, l.At)
		if e.MayBeItsOwn && l.Contents != nil {
			t.do(Action{Kind: MayHaveTaken, Contents: l.Contents, Version: l.Version, OutOfDate: l.OutOfDate, At: l.At})
		}
	case e.Reading.Action == habit.Repair && l.Contents != nil:
		t.do(Action{Kind: Repair, Contents: l.Contents, Version: l.Version, At: l.At})
		t.do(Action{Kind: WithdrawCopy})
	}
}

// doubtUpTo says that the client may have the changes up to a version, though the tap's copy lacks them.
func (t *transition) doubtUpTo(cause view.Cause, version string, at time.Time) {
	t.Doubt = cause
	// The cause goes first: a write is not judged while its object is in a doubt of unknown kind.
	t.do(Action{Kind: Assess})
	t.do(Action{Kind: SetDoubt, Doubt: ledger.Doubt{Version: version, Until: at}})
}

// DoubtMayClear reports whether the doubt is to end once it covers no difference. After a restart the tap
// does not know when an object was deleted. If the doubt stayed, every later missed delete would read as unknown.
func (s *State) DoubtMayClear() bool {
	return s.Doubt == view.CauseWatchRestarted && s.Phase != Restored
}

// keptTrying judges an empty cache, unless the client's lists show that it has filled one before.
func (t *transition) keptTrying(e KeptTrying) {
	if e.Tries.Held != "" && t.Version == "" {
		t.Version = e.Tries.Held
		t.do(Action{Kind: Resume, Version: t.Version, At: t.now})
	}
	t.report(e.condition())
}

func (t *transition) polled(e Polled) {
	l := e.List
	if e.Complete && l.Contents != nil && l.At.After(t.polledAt) {
		t.polledAt = l.At
		// The cache changes the table that it is given, and a watch may yet go on from this list.
		t.do(Action{Kind: Replace, Contents: ledger.CopyOf(l.Contents), Version: l.Version, At: l.At})
	}
	var c caches.Condition
	c.Polls = true
	if l.Unreadable != nil {
		c.Unreadable = true
		c.Detail = l.Unreadable.Error()
	}
	t.report(c)
}
