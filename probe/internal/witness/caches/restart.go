package caches

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// A subject that restarts may list from an API server that is behind, and so lose changes that it has already
// acted on. Its new cache cannot tell, so the set remembers the last event that each closed cache received.
// A bookmark would not do: a list can be older than a bookmark and lack nothing.

type cacheKey struct {
	scope kube.Scope
	stage view.Stage
}

// progress is how far one process of the subject has come in one scope.
type progress struct {
	processStart time.Time
	lastEvent    string
}

func (c *Cache) key() cacheKey { return cacheKey{c.shadow.Scope(), c.checker.ID.Stage} }

// rememberProgress is called as a cache closes.
func (c *Cache) rememberProgress() {
	var reached progress
	c.shadow.Do(func() { reached = c.progress })
	if !ledger.Ordered(reached.lastEvent) || c.isHandler() {
		return
	}
	key, s := c.key(), c.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.closed) >= maxRemembered {
		clear(s.closed)
	}
	s.closed[key] = reached
}

// lastEventBeforeRestart returns the version that an earlier process had reached, or "". s.mu is held.
func (s *Set) lastEventBeforeRestart(key cacheKey) string {
	if earlier := s.closed[key]; !earlier.processStart.Equal(s.started) {
		return earlier.lastEvent
	}
	return ""
}

// restartState compares a cache's first list with what the process before had received.
type restartState struct {
	// lastEvent is the earlier process's. It is cleared unless the first list went back behind it.
	lastEvent string
	listed    bool
	// counted is true once the reference has confirmed the regression.
	counted bool
}

func (r *restartState) noteList(version string) {
	if !r.listed && !ledger.Newer(r.lastEvent, version) {
		r.lastEvent = ""
	}
	r.listed = true
}

// confirm reports true once, when the reference shows that the cluster still has what the list lacked. If it
// does not, etcd was restored, and the restart was the cure.
func (r *restartState) confirm(cache *ledger.Cache) bool {
	reference := cache.ReferencePosition()
	if r.lastEvent == "" || !r.listed || r.counted || reference == "" {
		return false
	}
	r.counted = ledger.Reached(reference, r.lastEvent)
	if !r.counted {
		r.lastEvent = ""
	}
	return r.counted
}

// isBehind reports whether the cache still lacks some of what the earlier process had.
func (r *restartState) isBehind(cache *ledger.Cache) bool {
	return r.listed && ledger.Newer(r.lastEvent, cache.Position()) && ledger.Reached(cache.ReferencePosition(), r.lastEvent)
}

// countRestartRegression is called in each round.
func (c *Cache) countRestartRegression() {
	confirmed := false
	c.shadow.Do(func() { confirmed = c.restart.confirm(c.ledger) })
	if confirmed {
		c.set.count(c.shadow.Scope(), view.FindingRegressions)
	}
}
