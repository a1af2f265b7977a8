package tap

import (
	"maps"
	"sync"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const detailUnobserved = "the subject has more watches open than stalewatch's memory limit lets it follow"

// unobservedWatches counts the open watches that pass unread. Each may feed a cache that nothing judges.
type unobservedWatches struct {
	mu   sync.Mutex
	open map[view.Resource]int
}

// count counts a watch until it ends. The resource is zero if it is not known.
func (u *unobservedWatches) count(resource view.Resource) *proxy.Hooks {
	u.add(resource, 1)
	return &proxy.Hooks{End: func(proxy.Ending) { u.add(resource, -1) }}
}

func (u *unobservedWatches) add(resource view.Resource, n int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.open == nil {
		u.open = map[view.Resource]int{}
	}
	u.open[resource] += n
	if u.open[resource] == 0 {
		delete(u.open, resource)
	}
}

// addTo counts them as scopes that were dropped, and keeps the views of their resources from being fresh.
func (u *unobservedWatches) addTo(report *witness.Report) {
	u.mu.Lock()
	open := maps.Clone(u.open)
	u.mu.Unlock()
	for _, watches := range open {
		report.ScopesDropped += watches
	}
	var capped []judge.Observation
	for i := range report.Observations {
		if o := &report.Observations[i]; open[o.Resource] > 0 {
			delete(open, o.Resource)
			capped = append(capped, judge.Observation{ID: o.ID, Limit: o.Limit, Facts: judge.Facts{OverCap: true, Detail: detailUnobserved}})
		}
	}
	report.Observations = append(report.Observations, capped...)
}
