package tap

import (
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// overlapWindow is how soon after a relist a second one may be the same client's.
const overlapWindow = 30 * time.Second

// setback is the last list that took a cache of the scope back in time.
type setback struct {
	from string // the version that the cache had reached
	at   time.Time
}

// shareSetback is called before a list fills a cache. A client may relist twice, and open the second
// watch before it closes the first. That looks like a new cache, but it has lost the same ground.
func (s *scope) shareSetback(i *informer, l *listing) {
	switch {
	case i.filled && ledger.Newer(i.version, l.version):
		s.setback = setback{from: i.version, at: l.at}
	case !i.filled && l.at.Sub(s.setback.at) < overlapWindow:
		i.feed.cache.Progress(s.setback.from, l.at)
	}
}
