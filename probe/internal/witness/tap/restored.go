package tap

import (
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// provesCopy reports whether a watch shows that the client holds just what was saved. A watch from no
// version shows nothing: the client may have got more deletions before our restart, or restarted too.
func (i *informer) provesCopy(c *call) bool {
	return !i.Bare && !c.snapshot && c.version == i.version
}

// reviewCopy is called when a restored informer goes on with its saved contents. It decides whether
// the differences from before that watch can be blamed on the client.
func (t *tracker) reviewCopy(i *informer, c *call) {
	switch {
	case !i.provesCopy(c):
		i.Doubt = view.CauseWatchRestarted
		i.feed.cache.SetDoubt(ledger.Doubt{Until: c.began.Add(shadowLag), ExceptSkipped: t.cfg.Habits.BareWatches == spec.BareWatchesKeep})
	case i.Doubt != "":
		i.feed.cache.SetDoubt(ledger.Doubt{Until: t.born, ExceptSkipped: true})
	default:
		i.feed.cache.SetDoubt(ledger.Doubt{})
	}
}
