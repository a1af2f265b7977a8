package scrape

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// bookmarkAllowance is added to the limit where a store may be scoped more narrowly than our shadow.
// Such a store passes a change outside its scope only with its next bookmark, about once a minute.
const bookmarkAllowance = 2 * time.Minute

// mark follows the cached stage of one scope by the version that its gauge has reached.
type mark struct {
	scraper *Scraper
	checker *judge.Checker

	// These are used only within the shadow's Do.
	*ledger.Watermark
	level     string
	informers int
	taken     bool // it has had a reading
	err       error
}

func (s *Scraper) newMark(t witness.Target) *mark {
	id := view.ID{Subject: s.env.Subject, Resource: t.Scope.GroupResource(), Stage: view.StageCached, Witness: view.WitnessMetrics}
	m := &mark{scraper: s, Watermark: ledger.NewWatermark(func(lag view.Lag) { s.env.Observer.Lag(id, lag) })}
	t.Need.Follower = m
	m.checker = &judge.Checker{ID: id, Shadow: s.env.Pool.Acquire(t.Scope, t.Need)}
	s.pending.Wake()
	return m
}

// Changed implements ledger.Follower. The first pending change ends the scraper's idle pause.
func (m *mark) Changed(c ledger.Change) {
	_, was := m.Waiting()
	m.Watermark.Changed(c)
	if _, is := m.Waiting(); is && !was {
		m.scraper.pending.Wake()
	}
}

// Listed implements ledger.Follower.
func (m *mark) Listed(ref *ledger.Reference, at time.Time) {
	m.Watermark.Listed(ref, at)
	m.scraper.pending.Wake()
}

// take passes on a reading, and returns when the oldest change that is still pending was seen.
func (m *mark) take(page Page, err error, restarted bool, at time.Time) (waiting time.Time, pending bool) {
	m.checker.Shadow.DoWithTrust(func(trust ledger.Trust) {
		m.err = err
		if err != nil {
			return
		}
		store := page.Stores[m.checker.ID.Resource]
		if restarted || store.Informers == 0 {
			m.Restarted()
		}
		m.informers = store.Informers
		m.taken = true
		if m.informers == 0 {
			m.level = ""
			return
		}
		m.level = widen(store.Level, trust.Head)
		m.Read(m.level, at)
		m.scraper.env.Arrived(m.checker.ID, "", m.level, at)
		waiting, pending = m.Waiting()
	})
	return waiting, pending
}

func (m *mark) holds(version string) (holds bool) {
	m.checker.Shadow.Do(func() { holds = ledger.Reached(m.level, version) })
	return holds
}

func (m *mark) observe(round judge.Round, t witness.Target) judge.Observation {
	// The scope is a guess if nobody gave us the informer's.
	mayBeNarrower := t.Origin != witness.Named && len(t.Resource.Namespaces) == 0 && t.Scope.Selector+t.Scope.FieldSelector == ""
	// Rights say in which namespaces it may watch, and nothing of its selectors.
	mayBeNarrower = mayBeNarrower || t.Origin == witness.FromRights
	m.checker.Shadow.Do(func() { mayBeNarrower = mayBeNarrower || m.informers > 1 })
	limit := t.Resource.Limits.MaxStaleness
	if mayBeNarrower {
		limit += bookmarkAllowance
	}
	return m.checker.Observe(round, t.Resource.Limits.Grace, limit, func(q ledger.Query) (ledger.Evidence, judge.Facts) {
		switch {
		case m.err != nil:
			return m.Evidence(q), judge.Facts{WitnessDown: true, Detail: m.err.Error()}
		case m.informers == 0 && m.taken:
			return ledger.Evidence{AsOf: q.Now}, judge.Facts{NotWatched: true}
		default:
			return m.Evidence(q), judge.Facts{}
		}
	})
}
