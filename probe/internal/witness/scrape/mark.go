package scrape

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// bookmarkAllowance is added to the limit where a store may be scoped more narrowly than our shadow.
// Such a store passes a change outside its scope only with its next bookmark, about once a minute.
const bookmarkAllowance = 2 * time.Minute

// MarkOptions describe one scope to judge by its gauge.
type MarkOptions struct {
	Subject string
	Scope   kube.Scope
	Limits  spec.Limits
	// Guessed is true if nobody told us the informer's scope.
	Guessed  bool
	Need     shadow.Need
	Observer view.Observer
	// Reached is told of every reading, so that the canary can be timed.
	Reached func(id view.ID, version string, at time.Time)
}

// Mark judges the cached stage of one scope by its watermark.
type Mark struct {
	scraper *Scraper
	options MarkOptions

	// These are guarded by the shadow's lock.
	*ledger.Watermark
	trial     judge.Trial
	level     string
	informers int
	taken     bool // it has had a reading
	err       error
}

// Mark begins to judge a scope.
func (s *Scraper) Mark(pool *shadow.Pool, o MarkOptions) *Mark {
	id := view.ID{Subject: o.Subject, Resource: o.Scope.GroupResource(), Stage: view.StageCached, Witness: view.WitnessMetrics}
	m := &Mark{scraper: s, options: o, Watermark: ledger.NewWatermark(func(lag view.Lag) { o.Observer.Lag(id, lag) })}
	o.Need.Follower = m
	m.trial = judge.Trial{ID: id, Shadow: pool.Acquire(o.Scope, o.Need)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks[m] = struct{}{}
	s.pending.Ring()
	return m
}

// Close releases the shadow.
func (m *Mark) Close() {
	m.scraper.mu.Lock()
	delete(m.scraper.marks, m)
	m.scraper.mu.Unlock()
	m.trial.Shadow.Release()
}

// Changed implements ledger.Follower. The first pending change ends the scraper's idle pause.
func (m *Mark) Changed(c ledger.Change) {
	_, was := m.Waiting()
	m.Watermark.Changed(c)
	if _, is := m.Waiting(); is && !was {
		m.scraper.pending.Ring()
	}
}

// Listed implements ledger.Follower.
func (m *Mark) Listed(ref *ledger.Reference, at time.Time) {
	m.Watermark.Listed(ref, at)
	m.scraper.pending.Ring()
}

func (m *Mark) take(page Page, err error, restarted bool, at time.Time) (waiting time.Time, pending bool) {
	m.trial.Shadow.Lock()
	defer m.trial.Shadow.Unlock()
	if m.err = err; err != nil {
		return time.Time{}, false
	}
	store := page.Stores[m.trial.ID.Resource]
	if restarted || store.Informers == 0 {
		m.Restarted()
	}
	if m.informers, m.taken = store.Informers, true; m.informers == 0 {
		m.level = ""
		return time.Time{}, false
	}
	m.level = widen(store.Level, m.trial.Shadow.Trust().Head)
	m.Read(m.level, at)
	m.options.Reached(m.trial.ID, m.level, at)
	return m.Waiting()
}

// Holds reports whether the store has reached a version.
func (m *Mark) Holds(version string) bool {
	m.trial.Shadow.Lock()
	defer m.trial.Shadow.Unlock()
	return ledger.Reached(m.level, version)
}

// Judge gives the verdict.
func (m *Mark) Judge(round judge.Round) judge.Finding {
	m.trial.Shadow.Lock()
	defer m.trial.Shadow.Unlock()
	limit := m.options.Limits.MaxStaleness
	if m.options.Guessed || m.informers > 1 {
		limit += bookmarkAllowance
	}
	return m.trial.Judge(round, m.options.Limits.Grace, limit, func(q ledger.Query) ledger.Evidence {
		e := m.Evidence(q)
		switch {
		case m.err != nil:
			e.Blind, e.Detail = view.CauseWitnessDown, m.err.Error()
		case m.informers == 0 && m.taken:
			return ledger.Evidence{AsOf: q.Now, Blind: view.CauseNotWatched}
		}
		return e
	})
}
