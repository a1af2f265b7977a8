package tap

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// sink and cache are what the tap uses of package caches.
type sink interface {
	SetUp(up bool, detail string)
	SetStarted(time.Time)
	SetUnwatched(scopes map[view.Resource]uint64)
	Named(kube.Scope) bool
	StopsInformers() bool
	Limits(kube.Scope) spec.Limits
	WatchError(kube.Scope, view.WatchError)
	Relist(kube.Scope)
	Heal(kube.Scope)
	MemoryLimit() int64
	AdmitList(scope kube.Scope, objects, keyLength int) bool
	Shed(kube.Scope) bool
	open(kube.Scope) (cache, error)
	Withdraw(kube.Scope)
}

type cache interface {
	Replace(contents *ledger.Table, version string, at time.Time)
	Repair(list *ledger.Table, version string, at time.Time)
	Resume(version string, at time.Time)
	Presume(version string, at time.Time)
	Rewatch(at time.Time)
	TakeBackUnread()
	Put(key string, s ledger.State, size int, at time.Time)
	Delete(key, version string, at time.Time)
	Progress(version string, at time.Time)
	SetDoubt(ledger.Doubt)
	DropIdleDoubt(now time.Time) (dropped bool)
	SetRead(before time.Time, stuck bool)
	SetCondition(caches.Condition)
	Copy(maxObjects int) (contents *ledger.Table, version string, skipped []string)
	RecallSkipped(keys []string)
	StaleSince() (onset time.Time, confirmed bool)
	Differs() bool
	Unserved() bool
	Shed() bool
	Close()
}

type setSink struct{ *caches.Set }

func (s setSink) open(scope kube.Scope) (cache, error) { return s.Open(scope, view.StageDelivered) }
