// Package caches holds what a per-object witness, the tap or the hook, reports of a subject's caches.
// It starts and stops the shadows to set them against.
package caches

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// ErrScopeCap is Open's error once the subject has as many scopes as it may.
var ErrScopeCap = errors.New("the cap on scopes is reached")

const (
	// maxCachesPerScope bounds the informers and handlers that share one scope.
	maxCachesPerScope = 64
	// maxRemembered bounds both the dropped scopes and the resources with counters.
	maxRemembered = 4096
	// counterLife is how long counters outlive the last cache of their resource.
	counterLife = 10 * time.Minute
)

// Set is all the caches that one witness sees in one subject. It is safe for concurrent use.
type Set struct {
	env        witness.Env
	firstStage view.Stage

	mu   sync.Mutex
	plan witness.Plan
	// named has the resources that are judged always.
	named   map[view.Resource]bool
	state   view.WitnessState
	started time.Time
	// caches are sorted by scope, and then by age, so that no result depends on a map's order. perScope
	// counts them.
	caches    []*Cache
	perScope  map[kube.Scope]int
	refills   map[*Cache]Refill
	closed    map[cacheKey]progress
	dropped   map[kube.Scope]view.Stage
	unwatched map[view.Resource]uint64
	counters  map[view.Resource]*counters
	// findings is the space for those of a report, which each round uses again.
	findings []view.Finding
}

type counters struct {
	findings []view.Finding
	touched  time.Time
}

// NewSet makes a set whose witness is down until told otherwise. firstStage is the earliest stage that
// the witness reports.
func NewSet(env witness.Env, subject spec.Subject, name view.Witness, firstStage view.Stage) *Set {
	return &Set{
		env: env, firstStage: firstStage, plan: witness.Plan{Subject: subject}, state: view.WitnessState{Witness: name},
		perScope: map[kube.Scope]int{}, refills: map[*Cache]Refill{}, dropped: map[kube.Scope]view.Stage{}, counters: map[view.Resource]*counters{},
		closed: map[cacheKey]progress{},
	}
}

// SetPlan implements witness.Witness.
func (s *Set) SetPlan(plan witness.Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan = plan
	s.named = map[view.Resource]bool{}
	for _, resource := range plan.Unresolved {
		s.named[resource] = true
	}
	for _, t := range plan.Targets {
		// A subject that stops other informers on purpose still needs those of its profile's resources.
		if t.Origin == witness.Named || t.Origin == witness.FromProfile && plan.Subject.StopsInformers {
			s.named[t.Scope.GroupResource()] = true
		}
	}
}

// SetUp says whether the witness works.
func (s *Set) SetUp(up bool, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Up = up
	s.state.Detail = detail
}

// SetStarted says when the subject's process started.
func (s *Set) SetStarted(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started.IsZero() && at.Sub(s.started).Abs() > time.Second {
		clear(s.dropped) // they were the old process's
	}
	s.started = at
}

// SetUnwatched counts the scopes of each resource that the subject lists again and again, and never
// watches. The set keeps the map.
func (s *Set) SetUnwatched(scopes map[view.Resource]uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwatched = scopes
}

// Named reports whether the user named the scope's resource.
func (s *Set) Named(scope kube.Scope) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.named[scope.GroupResource()]
}

// StopsInformers reports whether the subject stops informers on purpose.
func (s *Set) StopsInformers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plan.Subject.StopsInformers
}

// Limits returns the limits that apply to a scope.
func (s *Set) Limits(scope kube.Scope) spec.Limits {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limits(scope)
}

func (s *Set) limits(scope kube.Scope) spec.Limits {
	return s.plan.LimitsFor(scope)
}

// WatchError counts a failed list or watch.
func (s *Set) WatchError(scope kube.Scope, reason view.WatchError) {
	s.count(scope, view.FindingWatchErrors, string(reason))
}

// Relist counts a full list after the first.
func (s *Set) Relist(scope kube.Scope) { s.count(scope, view.FindingRelists) }

// Heal counts and records a relist that we forced.
func (s *Set) Heal(scope kube.Scope) {
	s.count(scope, view.FindingHeals)
	s.env.Observer.Event(view.Event{Kind: view.Healed, Time: time.Now(), ID: s.id(scope, s.firstStage)})
}

func (s *Set) count(scope kube.Scope, kind view.FindingKind, labels ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.countersOf(scope.GroupResource(), time.Now()); c != nil {
		f := &c.findings[slices.IndexFunc(c.findings, func(f view.Finding) bool { return f.Kind == kind })]
		f.Counts = maps.Clone(f.Counts) // reports share the old ones
		f.Add(1, labels...)
		f.Last = c.touched
	}
}

func (s *Set) countersOf(resource view.Resource, now time.Time) *counters {
	c := s.counters[resource]
	if c == nil {
		if len(s.counters) >= maxRemembered {
			return nil
		}
		c = &counters{}
		for _, kind := range []view.FindingKind{view.FindingWatchErrors, view.FindingRelists, view.FindingRegressions, view.FindingHeals} {
			c.findings = append(c.findings, view.Finding{Kind: kind, Resource: resource})
		}
		s.counters[resource] = c
	}
	c.touched = now
	return c
}

func (s *Set) id(scope kube.Scope, stage view.Stage) view.ID {
	return view.ID{Subject: s.env.Subject, Resource: scope.GroupResource(), Stage: stage, Witness: s.state.Witness}
}

// Open adds a cache. Until it is given Replace or Resume, it lacks every object and is never fresh.
func (s *Set) Open(scope kube.Scope, stage view.Stage) (Handle, error) {
	scope = scope.Canonical()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admits(scope) {
		if len(s.dropped) == 0 {
			s.env.Logger.Warn("The subject has more scopes than the cap; raise --max-scopes to judge them all",
				"cap", s.plan.Subject.MaxScopes, "fit_in_memory_limit", s.scopesThatFit(), "resource", scope.GroupResource().String())
		}
		if _, known := s.dropped[scope]; !known && len(s.dropped) < maxRemembered {
			s.dropped[scope] = stage
		}
		return nil, ErrScopeCap
	}
	delete(s.dropped, scope)
	id := s.id(scope, stage)
	c := &Cache{set: s, untimed: stage == view.StageReconciled}
	c.progress.processStart = s.started
	c.restart.lastEvent = s.lastEventBeforeRestart(cacheKey{scope, stage})
	c.ledger = ledger.NewCache(func(lag view.Lag) {
		if !c.untimed {
			s.env.Observer.Lag(id, lag)
		}
	})
	c.shadow = s.env.Pool.Acquire(scope, shadow.Need{
		Limit: s.limits(scope).MaxStaleness, Audit: s.plan.Subject.AuditInterval, Follower: c.ledger,
	})
	c.checker = &judge.Checker{
		ID: id, Shadow: c.shadow, RejectAheadClaims: c.ledger.RejectAheadClaims,
		Lacks: readingConfirms,
	}
	after := sort.Search(len(s.caches), func(n int) bool { return compareScopes(s.caches[n].shadow.Scope(), scope) > 0 })
	s.caches = slices.Insert(s.caches, after, c)
	s.perScope[scope]++
	return c, nil
}

func compareScopes(a, b kube.Scope) int {
	return cmp.Or(
		cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Version, b.Version),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Selector, b.Selector), cmp.Compare(a.FieldSelector, b.FieldSelector),
	)
}

func (s *Set) remove(c *Cache) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.caches, c)
	if at < 0 {
		return
	}
	s.caches = slices.Delete(s.caches, at, at+1)
	scope := c.shadow.Scope()
	s.perScope[scope]--
	if s.perScope[scope] == 0 {
		delete(s.perScope, scope)
	}
}

// Withdraw says that the subject no longer has a cache that Open refused.
func (s *Set) Withdraw(scope kube.Scope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.dropped, scope.Canonical())
}

func (s *Set) admits(scope kube.Scope) bool {
	open := s.perScope
	if open[scope] > 0 {
		return open[scope] < maxCachesPerScope
	}
	if len(open) >= s.scopesThatFit() {
		return false
	}
	// A named resource is judged always, though not in scopes without number.
	return len(open) < s.plan.Subject.MaxScopes || s.named[scope.GroupResource()] && len(open) < 2*s.plan.Subject.MaxScopes
}

func (s *Set) all() []*Cache {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.caches)
}

// Close closes every cache that is left.
func (s *Set) Close() {
	for _, c := range s.all() {
		c.Close()
	}
}

// readingConfirms reports whether a direct read bears out that a cache has been wrong for as long as the reference says.
func readingConfirms(suspect ledger.Suspect, truth shadow.Reading) bool {
	// If the reference is behind, a missing object may have been deleted and made again only just now.
	return truth.State != suspect.Held && (suspect.Held.Exists() || truth.Agrees)
}
