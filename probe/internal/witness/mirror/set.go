// Package mirror holds what a per-object witness, the tap or the hook, reports of a subject's caches.
// It starts and stops the shadows to set them against.
package mirror

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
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

// Options are a set's fixed surroundings.
type Options struct {
	Subject  string
	Witness  view.Witness
	Pool     *shadow.Pool
	Observer view.Observer
	Logger   *slog.Logger
	// Arrived is told of every object that reaches a stage, so that the canary can be timed.
	Arrived func(id view.ID, key, version string, at time.Time)
}

// Rules are the settings that can change while a set lives.
type Rules struct {
	Defaults spec.Limits
	// Limits has the resources with limits of their own; Named, those that are judged always.
	Limits         map[view.Resource]spec.Limits
	Named          map[view.Resource]bool
	MaxScopes      int
	Audit          time.Duration
	StopsInformers bool
}

// Set is all the caches that one witness sees in one subject. It is safe for concurrent use.
type Set struct {
	options Options

	mu       sync.Mutex
	rules    Rules
	state    view.WitnessState
	started  time.Time
	caches   map[*Cache]struct{}
	dropped  map[kube.Scope]view.Stage
	counters map[view.Resource]*counters
}

type counters struct {
	view.Traffic
	touched time.Time
}

// NewSet makes a set whose witness is down until told otherwise.
func NewSet(options Options, rules Rules) *Set {
	if options.Arrived == nil {
		options.Arrived = func(view.ID, string, string, time.Time) {}
	}
	return &Set{
		options: options, rules: rules, state: view.WitnessState{Witness: options.Witness},
		caches: map[*Cache]struct{}{}, dropped: map[kube.Scope]view.Stage{}, counters: map[view.Resource]*counters{},
	}
}

// SetRules changes the rules. The set keeps their maps.
func (s *Set) SetRules(rules Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = rules
}

// SetUp says whether the witness works.
func (s *Set) SetUp(up bool, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Up, s.state.Detail = up, detail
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

// Named reports whether the user named the scope's resource.
func (s *Set) Named(scope kube.Scope) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules.Named[scope.GroupResource()]
}

// StopsInformers reports whether the subject stops informers on purpose.
func (s *Set) StopsInformers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules.StopsInformers
}

// Limits returns the limits that apply to a scope.
func (s *Set) Limits(scope kube.Scope) spec.Limits {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limits(scope)
}

func (s *Set) limits(scope kube.Scope) spec.Limits {
	if limits, ok := s.rules.Limits[scope.GroupResource()]; ok {
		return limits
	}
	return s.rules.Defaults
}

// WatchError counts a failed list or watch.
func (s *Set) WatchError(scope kube.Scope, reason view.WatchError) {
	s.count(scope, func(t *view.Traffic) { t.WatchErrors[reason]++ })
}

// Relist counts a full list after the first.
func (s *Set) Relist(scope kube.Scope) { s.count(scope, func(t *view.Traffic) { t.Relists++ }) }

// Heal counts and records a relist that we forced.
func (s *Set) Heal(scope kube.Scope) {
	s.count(scope, func(t *view.Traffic) { t.Heals++ })
	s.options.Observer.Event(view.Event{Kind: view.Healed, Time: time.Now(), ID: s.id(scope, view.StageDelivered)})
}

func (s *Set) count(scope kube.Scope, add func(*view.Traffic)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.countersOf(scope.GroupResource(), time.Now()); c != nil {
		add(&c.Traffic)
	}
}

func (s *Set) countersOf(resource view.Resource, now time.Time) *counters {
	c := s.counters[resource]
	if c == nil {
		if len(s.counters) >= maxRemembered {
			return nil
		}
		c = &counters{Traffic: view.Traffic{WatchErrors: map[view.WatchError]uint64{}}}
		s.counters[resource] = c
	}
	c.touched = now
	return c
}

func (s *Set) id(scope kube.Scope, stage view.Stage) view.ID {
	return view.ID{Subject: s.options.Subject, Resource: scope.GroupResource(), Stage: stage, Witness: s.options.Witness}
}

// Open adds a cache. Until it is given Replace or Resume, it lacks every object and is never fresh.
func (s *Set) Open(scope kube.Scope, stage view.Stage) (*Cache, error) {
	scope = scope.Canonical()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admits(scope) {
		if len(s.dropped) == 0 {
			s.options.Logger.Warn("The subject has more scopes than the cap; raise --max-scopes to judge them all",
				"cap", s.rules.MaxScopes, "resource", scope.GroupResource().String())
		}
		if _, known := s.dropped[scope]; !known && len(s.dropped) < maxRemembered {
			s.dropped[scope] = stage
		}
		return nil, ErrScopeCap
	}
	delete(s.dropped, scope)
	id := s.id(scope, stage)
	c := &Cache{set: s, ledger: ledger.NewCache(func(lag view.Lag) { s.options.Observer.Lag(id, lag) })}
	c.shadow = s.options.Pool.Acquire(scope, shadow.Need{
		Limit: s.limits(scope).MaxStaleness, Audit: s.rules.Audit, Follower: c.ledger,
	})
	c.trial = judge.Trial{
		ID: id, Shadow: c.shadow, Overrule: c.ledger.Overrule,
		Lacks: func(suspect ledger.Suspect, truth shadow.Reading) bool { return truth.State != suspect.Held },
	}
	s.caches[c] = struct{}{}
	return c, nil
}

func (s *Set) admits(scope kube.Scope) bool {
	open := map[kube.Scope]int{}
	for c := range s.caches {
		open[c.shadow.Scope()]++
	}
	if open[scope] > 0 {
		return open[scope] < maxCachesPerScope
	}
	// A named resource is judged always, though not in scopes without number.
	return len(open) < s.rules.MaxScopes || s.rules.Named[scope.GroupResource()] && len(open) < 2*s.rules.MaxScopes
}

func (s *Set) all() []*Cache {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.caches))
}

// Close closes every cache that is left.
func (s *Set) Close() {
	for _, c := range s.all() {
		c.Close()
	}
}
