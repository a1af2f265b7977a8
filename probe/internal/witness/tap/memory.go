package tap

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

const (
	// connectionBytes is what one connection is allowed of the memory limit: about twice what it needs.
	connectionBytes = 128 << 10
	// callBytes is the same for a list or watch under observation. It needs a quarter of that, which shedding
	// its scope does not free.
	callBytes = 64 << 10
	// mostCalls applies however much memory there is. It is twice the most scopes that can be judged.
	mostCalls = 10_000
)

// maxCalls caps the lists and watches under observation at once. Others still pass.
func (t *tracker) maxCalls() int {
	if limit := t.sink.MemoryLimit(); limit > 0 {
		return int(min(limit/callBytes, mostCalls))
	}
	return mostCalls
}

// collectInto adds an object to a list, and gives up the list's contents if they would exceed the memory limit.
func (t *tracker) collectInto(l *listing, scope kube.Scope, o *wire.Object, state ledger.State) {
	if l.Contents == nil {
		return
	}
	key := kube.Key(o.Namespace, o.Name)
	l.Contents.Put(key, state, o.Size)
	if !t.sink.AdmitList(scope, l.Contents.Len(), len(key)) {
		l.Contents = nil
	}
}

// reviewShed lets go of the lists of a scope that is shed. Its informers then have to list again, once
// their contents can be kept.
func (t *tracker) reviewShed(s *scope, now time.Time) {
	for _, i := range s.informers {
		if shed := i.feed.cache.Shed(); shed || i.state.Capacity == informer.Shed {
			t.step(i, informer.MemoryChecked{Shed: shed}, now)
		}
	}
	if len(s.listings) > 0 && t.sink.Shed(s.Scope) {
		for _, l := range s.listings {
			l.Contents = nil
		}
	}
}
