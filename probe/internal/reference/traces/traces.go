// Package traces finds a subject's kinds where its rights are a wildcard, and so name none. It samples the
// metadata of each kind that the wildcard covers, and notes which field managers have worked on it.
package traces

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// The first firstRequests go out at once, and later ones at one in each requestInterval. That keeps an
	// idle sidecar quiet on a cluster with hundreds of definitions.
	firstRequests   = 100
	requestInterval = 15 * time.Second
	// maxManagers bounds the names that are kept for one kind.
	maxManagers = 16
)

// Kind is a resource that a wildcard covers, with the managers that were seen to work on it.
type Kind struct {
	kube.APIResource
	Namespaces []string // none means all
	// StatusWriters wrote the status of some object, and Finalizers added a finalizer to one. Both are sorted.
	StatusWriters, Finalizers []string
}

// Wildcard is the right to list and watch every resource of an API group, or with "*" of all groups.
type Wildcard struct {
	Group      string
	Namespaces []string // none means all
}

// Task says what to look through, and what is known of the subject so far.
type Task struct {
	Wildcards []Wildcard
	// Names are the subject's and its workload's. Kinds that resemble one are sampled first.
	Names []string
	// Lease is the key of the Lease that the subject renews, or empty.
	Lease string
	// Pause is the time between two passes over the kinds.
	Pause time.Duration
}

// Result is what has been found so far.
type Result struct {
	Kinds []Kind // by group and name
	// LeaseManager is the field manager that renews the Lease, or empty.
	LeaseManager string
	// Pending is true until the first pass has ended, or has used up its first requests.
	Pending bool
	// Err says why the kinds could not be listed.
	Err error
}

// Sampler passes over the kinds again and again, since a kind shows its controller only once it has objects.
type Sampler struct {
	client   *kube.Client
	requests *rate.Limiter
	newTask  pace.Waker

	mu           sync.Mutex
	task         Task
	kinds        map[view.Resource]Kind
	leaseManager string
	settled      bool
	err          error
}

// NewSampler makes a sampler that does nothing until it runs and has a task.
func NewSampler(client *kube.Client) *Sampler {
	return &Sampler{
		client: client, requests: rate.NewLimiter(rate.Every(requestInterval), firstRequests), newTask: pace.NewWaker(),
		kinds: map[view.Resource]Kind{},
	}
}

// Look sets the task, and returns what is known now.
func (s *Sampler) Look(task Task) Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(task.Wildcards, s.task.Wildcards) || task.Lease != s.task.Lease {
		s.newTask.Wake()
	}
	s.task = task
	if len(task.Wildcards) == 0 {
		return Result{}
	}
	byName := func(a, b Kind) int { return strings.Compare(a.Group+"/"+a.Name, b.Group+"/"+b.Name) }
	return Result{Kinds: slices.SortedFunc(maps.Values(s.kinds), byName), LeaseManager: s.leaseManager, Pending: !s.settled, Err: s.err}
}

// Run samples until ctx ends. It wakes changed whenever the result is another.
func (s *Sampler) Run(ctx context.Context, changed pace.Waker) {
	var sampled []Wildcard
	var passed time.Time
	for {
		s.mu.Lock()
		task := s.task
		s.mu.Unlock()
		pause := time.Hour
		if len(task.Wildcards) > 0 {
			s.readLease(ctx, task.Lease, changed)
			if time.Since(passed) >= task.Pause || !reflect.DeepEqual(sampled, task.Wildcards) {
				s.pass(ctx, task, changed)
				sampled = task.Wildcards
				passed = time.Now()
			}
			pause = task.Pause - time.Since(passed)
		}
		if !pace.Sleep(ctx, pause, s.newTask) {
			return
		}
	}
}

func (s *Sampler) pass(ctx context.Context, task Task, changed pace.Waker) {
	defer s.settle(changed)
	if s.requests.Wait(ctx) != nil {
		return
	}
	kinds, err := coveredKinds(ctx, s.client, task.Wildcards)
	s.takeKinds(kinds, err, changed)
	slices.SortStableFunc(kinds, func(a, b Kind) int { return likeness(b, task.Names) - likeness(a, task.Names) })
	for _, kind := range kinds {
		if s.requests.Tokens() < 1 {
			s.settle(changed)
		}
		for _, scope := range kind.scopes() {
			if s.requests.Wait(ctx) != nil {
				return
			}
			// A kind that cannot be listed now is tried again in the next pass.
			if found, err := sample(ctx, s.client, scope); err == nil {
				s.takeSample(scope.GroupResource(), found, changed)
			}
		}
	}
}

func (s *Sampler) settle(changed pace.Waker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.settled {
		s.settled = true
		changed.Wake()
	}
}

// takeKinds keeps what is known of the kinds that are still served.
func (s *Sampler) takeKinds(served []Kind, err error, changed pace.Waker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	if err != nil {
		return
	}
	kinds := map[view.Resource]Kind{}
	for _, kind := range served {
		resource := kind.Scope().GroupResource()
		kind.StatusWriters = s.kinds[resource].StatusWriters
		kind.Finalizers = s.kinds[resource].Finalizers
		kinds[resource] = kind
	}
	if !reflect.DeepEqual(kinds, s.kinds) {
		s.kinds = kinds
		changed.Wake()
	}
}

// takeSample adds to what earlier samples showed, so that a kind is not lost with its last object.
func (s *Sampler) takeSample(resource view.Resource, found managers, changed pace.Waker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind := s.kinds[resource]
	before := len(kind.StatusWriters) + len(kind.Finalizers)
	kind.StatusWriters = union(kind.StatusWriters, found.statusWriters)
	kind.Finalizers = union(kind.Finalizers, found.finalizers)
	s.kinds[resource] = kind
	if len(kind.StatusWriters)+len(kind.Finalizers) > before {
		changed.Wake()
	}
}

func (s *Sampler) readLease(ctx context.Context, key string, changed pace.Waker) {
	s.mu.Lock()
	known := s.leaseManager != ""
	s.mu.Unlock()
	if key == "" || known {
		return
	}
	if manager := leaseManager(ctx, s.client, key); manager != "" {
		s.mu.Lock()
		s.leaseManager = manager
		s.mu.Unlock()
		changed.Wake()
	}
}

// union returns a new list, since the old one may have been handed out.
func union(known, more []string) []string {
	all := slices.Clone(known)
	for _, name := range more {
		if len(all) < maxManagers && !slices.Contains(all, name) {
			all = append(all, name)
		}
	}
	slices.Sort(all)
	return all
}

// likeness counts the words of the names that occur in a kind's group or name.
func likeness(kind Kind, names []string) int {
	count := 0
	for _, name := range names {
		for word := range strings.SplitSeq(name, "-") {
			if len(word) > 2 && strings.Contains(kind.Name+"."+kind.Group, word) {
				count++
			}
		}
	}
	return count
}

func (k Kind) scopes() []kube.Scope {
	if len(k.Namespaces) == 0 {
		return []kube.Scope{k.Scope()}
	}
	var scopes []kube.Scope
	for _, namespace := range k.Namespaces {
		scope := k.Scope()
		scope.Namespace = namespace
		scopes = append(scopes, scope)
	}
	return scopes
}
