package caches

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// Sink is a Set as the tap and the hook feed it. It is an interface so that their unit tests can make it
// block, panic or run out of memory. The simulator runs the tap against the real Set.
type Sink interface {
	Open(kube.Scope, view.Stage) (Handle, error)
	Withdraw(kube.Scope)

	SetUp(up bool, detail string)
	SetStarted(time.Time)
	SetUnwatched(scopes map[view.Resource]uint64)
	WatchError(kube.Scope, view.WatchError)
	Relist(kube.Scope)
	Heal(kube.Scope)

	Named(kube.Scope) bool
	StopsInformers() bool
	Limits(kube.Scope) spec.Limits
	MemoryLimit() int64
	AdmitList(scope kube.Scope, objects, keyLength int) bool
	Shed(kube.Scope) bool
}

// Handle is a Cache as its witness uses it. Cache documents the methods.
type Handle interface {
	Replace(contents *ledger.Table, version string, at time.Time)
	Merge(contents *ledger.Table, version string, at time.Time)
	MayHaveTaken(list *ledger.Table, version string, outOfDate bool, at time.Time)
	Repair(list *ledger.Table, version string, at time.Time)
	Resume(version string, at time.Time)
	Presume(version string, at time.Time)
	Rewatch(at time.Time)
	Recall(ledger.Notes)
	TakeBackUnread()
	TakeBackSome()
	MayHaveRead()

	Put(key string, state ledger.State, size int, at time.Time)
	PutReconciled(key string, state ledger.State, version string, at time.Time)
	PutDropped(key string, state ledger.State, version string, at time.Time)
	Delete(key, version string, at time.Time)
	Progress(version string, at time.Time)

	SetCondition(Condition)
	SetDoubt(ledger.Doubt)
	DropIdleDoubt() (dropped bool)
	SetRead(before time.Time, stuck bool)

	Copy(maxObjects int) (contents *ledger.Table, version string, notes ledger.Notes)
	Divergent(now time.Time, limit int) map[string]string
	StaleSince() (onset time.Time, confirmed bool)
	Cost() view.Cost
	Differs() bool
	Differences() map[string]ledger.State
	Unserved() bool
	Shed() bool
	Close()
}
