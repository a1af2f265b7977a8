package hookd

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// sink is the part of caches.Set that the hook feeds, and cache that of caches.Cache. A real set
// starts shadows, so tests of the protocol record the calls instead.
type sink interface {
	SetUp(up bool, detail string)
	SetStarted(time.Time)
	Named(kube.Scope) bool
	StopsInformers() bool
	WatchError(kube.Scope, view.WatchError)
	Relist(kube.Scope)
	Withdraw(kube.Scope)
	AdmitList(scope kube.Scope, objects, keyLength int) bool
	Shed(kube.Scope) bool
	open(kube.Scope, view.Stage) (cache, error)
}

type cache interface {
	Replace(contents *ledger.Table, version string, at time.Time)
	Put(key string, state ledger.State, size int, at time.Time)
	Delete(key, version string, at time.Time)
	PutReconciled(key string, state ledger.State, version string, at time.Time)
	PutDropped(key string, state ledger.State, version string, at time.Time)
	Divergent(now time.Time, limit int) map[string]string
	Cost() view.Cost
	SetCondition(caches.Condition)
	Resume(version string, at time.Time)
	Shed() bool
	Close()
}

type setSink struct{ *caches.Set }

func (s setSink) open(scope kube.Scope, stage view.Stage) (cache, error) {
	c, err := s.Open(scope, stage)
	if err != nil {
		return nil, err
	}
	return c, nil
}
