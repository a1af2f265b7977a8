package caches

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

func TestAFirstListBehindTheEarlierProcessIsOneRegression(t *testing.T) {
	now := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		lastEvent, list, reference string
		want                       bool
	}{
		"a list that is behind": {"20", "10", "25", true},
		"a current list":        {"20", "20", "25", false},
		"no earlier process":    {"", "10", "25", false},
		"etcd was restored":     {"20", "10", "10", false},
	} {
		restart := restartState{lastEvent: c.lastEvent}
		cache, reference := ledger.NewCache(func(view.Lag) {}), ledger.NewReference()
		reference.Follow(cache, now)
		cache.Replace(ledger.NewTable(), c.list, now)
		restart.noteList(c.list)
		if restart.confirm(cache) {
			t.Errorf("%s: counted before the reference has listed", name)
		}
		reference.EndList(c.reference, ledger.Stamp{Seen: now})
		if counted, behind := restart.confirm(cache), restart.isBehind(cache); counted != c.want || behind != c.want {
			t.Errorf("%s: counted: %t, behind: %t", name, counted, behind)
		}
		reference.Advance("30")
		cache.Progress("30", now)
		if restart.confirm(cache) || restart.isBehind(cache) {
			t.Errorf("%s: still blamed after it has caught up", name)
		}
	}
}
