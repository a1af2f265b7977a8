package hookd

import (
	"fmt"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// reported is one store or handler of a process, or the reconciles of one handler.
type reported struct {
	sink     caches.Sink
	scope    kube.Scope
	stage    view.Stage
	unscoped bool
	capped   bool
	cache    caches.Handle // nil if it is not judged

	opened   bool // in this session
	state    state
	synced   bool
	snapshot *ledger.Table // non-nil while one is arriving
	dropped  bool          // the contents were dropped for lack of memory
	// stripped says that an object came without its UID or version, and so cannot be compared.
	stripped  bool
	condition *caches.Condition

	work      *work             // nil unless the library reports it; it is replaced, and never changed
	reads     *storeReads       // nil unless this session counts the store's reads
	divergent map[string]string // the outdated objects that we last sent to this session
}

func (v *reported) open() {
	v.opened = true
	v.state = state{}
	v.reads = nil
	v.divergent = nil
	known := v.stage == view.StageCached || v.stage == view.StageHandled || v.stage == view.StageReconciled
	if v.cache == nil && !v.unscoped && known {
		v.admit()
	}
}

func (v *reported) admit() bool {
	var err error
	v.cache, err = v.sink.Open(v.scope, v.stage)
	// The one error is the scope cap, which the set reports itself.
	v.capped = err != nil
	v.synced = false
	v.review(firstReport)
	return !v.capped
}

func (v *reported) close() {
	if v.capped {
		v.sink.Withdraw(v.scope)
		v.capped = false
	}
	if v.cache != nil {
		v.cache.Close()
		v.cache = nil
		v.snapshot = nil
		v.condition = nil
	}
}

func (v *reported) apply(m *message, local func(micros) time.Time) error {
	if v.cache == nil {
		return nil
	}
	switch m.Type {
	case "state":
		v.state = m.state
	case "work":
		v.work = workOf(m.Work, local)
	case "snapshot":
		v.snapshot = ledger.NewTable()
		v.dropped = false
		v.stripped = false
	case "objects":
		return v.objects(m.Objects, local)
	case "synced":
		if v.snapshot == nil {
			return fmt.Errorf("%w: synced with no snapshot", errProtocol)
		}
		if v.dropped {
			v.cache.Resume(m.Version, local(m.At))
		} else {
			v.cache.Replace(v.snapshot, m.Version, local(m.At))
		}
		v.snapshot = nil
		v.synced = true
	case "relists":
		for range min(m.Count, maxCount) {
			v.sink.Relist(v.scope)
		}
	case "failures":
		for range min(m.Count, maxCount) {
			v.sink.WatchError(v.scope, view.WatchErrorOf(m.Code))
		}
	}
	return nil
}

func (v *reported) objects(objects []object, local func(micros) time.Time) error {
	switch {
	case v.snapshot == nil && !v.synced:
		return fmt.Errorf("%w: objects before any snapshot", errProtocol)
	case v.snapshot != nil && v.snapshot.Len()+len(objects) > maxSnapshot:
		return fmt.Errorf("%w: a snapshot has more than %d objects", errProtocol, maxSnapshot)
	}
	for _, o := range objects {
		held := ledger.State{Version: o.Version, UID: ledger.Fingerprint(o.UID)}
		switch {
		case o.Gone && v.snapshot != nil:
			return fmt.Errorf("%w: a deletion within a snapshot", errProtocol)
		case o.Gone:
			v.change(o, ledger.State{}, local(o.At))
		case o.UID == "" || o.Version == "":
			v.stripped = true
		case v.snapshot != nil:
			v.collect(o.Key, held, int(o.Size))
		default:
			v.change(o, held, local(o.At))
		}
	}
	return nil
}

func (v *reported) change(o object, held ledger.State, at time.Time) {
	switch {
	case v.stage == view.StageReconciled && o.Dropped:
		v.cache.PutDropped(o.Key, held, o.Version, at)
	case v.stage == view.StageReconciled:
		v.cache.PutReconciled(o.Key, held, o.Version, at)
	case o.Gone:
		v.cache.Delete(o.Key, o.Version, at)
	default:
		v.cache.Put(o.Key, held, int(o.Size), at)
	}
}

func (v *reported) review(silence string) {
	if v.cache == nil {
		return
	}
	c := caches.Condition{Facts: v.facts(silence)}
	if v.condition == nil || c != *v.condition {
		v.condition = &c
		v.cache.SetCondition(c)
	}
}

func (v *reported) facts(silence string) judge.Facts {
	f := judge.Facts{Stopped: v.state.Stopped, Blocked: v.state.Blocked}
	if v.stage == view.StageReconciled {
		stuck := v.state.Stuck
		f.Queue = judge.Queue{Followed: true, Failing: stuck == "failing", Hanging: stuck == "hanging", Starved: stuck == "starved"}
	}
	switch {
	case silence != "":
		f.WitnessDown = true
		f.Detail = silence
	case v.unreadable() != "":
		f.Unreadable = true
		f.Detail = v.unreadable()
	case v.state.Failing != nil && !f.Stopped && !f.Blocked:
		f.Failing = true
		f.Denied = *v.state.Failing == http.StatusForbidden
		f.Unsynced = !v.synced
	}
	return f
}

// unreadable says why the reported objects cannot be set against a reference, if they cannot.
func (v *reported) unreadable() string {
	switch {
	case v.state.Untracked == "handlers":
		return "an informer has more handlers than the hook follows"
	case v.state.Untracked == "rewritten":
		return "another transport wrapper changes an informer's requests after the hook has seen them; call config.Wrap(hook.Transport) before adding that wrapper"
	case v.state.Untracked == "filtered":
		return "an informer's lister-watcher filters events in the client; use a selector, or leave it unhooked and give it to --hook.out-of-scope"
	case v.state.Untracked != "":
		return "an informer's requests are sharded, or are for several scopes"
	case v.stripped:
		return "cached objects lack their UID or resource version; a transform must keep both"
	default:
		return ""
	}
}
