package hookd

import "github.com/stalewatch/stalewatch/probe/internal/judge/ledger"

// collect adds an object to the snapshot that is arriving. If memory is short, the whole snapshot is dropped.
func (v *reported) collect(key string, held ledger.State, size int) {
	if v.dropped {
		return
	}
	v.snapshot.Put(key, held, size)
	if !v.sink.AdmitList(v.scope, v.snapshot.Len(), len(key)) {
		v.snapshot = ledger.NewTable()
		v.dropped = true
	}
}

// wantsSnapshot reports whether contents were dropped for lack of memory, and could now be kept.
func (v *reported) wantsSnapshot() bool {
	if v.cache == nil {
		return false
	}
	shed := v.cache.Shed()
	v.dropped = v.dropped || shed
	return v.dropped && v.snapshot == nil && !shed && !v.sink.Shed(v.scope)
}
