package crd

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/pin"
)

const (
	defaultInterval = time.Minute
	// handover is how long a subject keeps an entry of its predecessor that it has not asked about.
	handover = time.Minute
)

// Facts is what the witnesses know of a subject.
type Facts struct {
	// Versions are the API versions of the resource that the subject uses.
	Versions []string
	// Started is when the subject's process started; zero if unknown.
	Started time.Time
	// Received reports whether the subject holds the named CRD at that resource version or later. An
	// empty version means its current state, deletion included. It may be nil, and is called with no lock held.
	Received func(crdName, resourceVersion string) bool
}

// Subject is one controller's relation to the definitions that it uses.
type Subject struct {
	follower *Follower
	name     string
	observer view.Observer
	interval time.Duration
	pins     pin.Set
	starts   *starts

	// Guarded by follower.mu.
	entries   map[view.Resource]*entry
	inherited map[view.Resource]bool
	handover  *time.Timer
}

// Subject loads the subject's pins; it needs no API server. If a subject of the same name is still
// open, the new one carries on its drift and counters, so that a reload forgets nothing.
func (f *Follower) Subject(subject spec.Subject, observer view.Observer) (*Subject, error) {
	pins, err := pin.Load(subject.Definitions.Pins)
	if err != nil {
		return nil, err
	}
	s := &Subject{
		follower: f, name: subject.Name, observer: observer, pins: pins,
		interval: cmp.Or(subject.Definitions.PollInterval, defaultInterval),
		entries:  map[view.Resource]*entry{}, inherited: map[view.Resource]bool{},
	}
	s.starts = newStarts(f, subject, s.interval)

	f.mu.Lock()
	defer f.mu.Unlock()
	for other := range f.subjects {
		for resource, e := range other.entries {
			if other.name == s.name && s.entries[resource] == nil {
				s.entries[resource], s.inherited[resource] = e.tracker.hold(s), true
			}
		}
	}
	f.subjects[s] = true
	s.handover = time.AfterFunc(handover, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for resource := range s.inherited {
			s.forgetLocked(resource)
		}
	})
	return s, nil
}

// State returns the state of a resource's definition, or nil if no CRD is known to define it. The
// first call starts the following. It never waits for the API server.
func (s *Subject) State(resource view.Resource, facts Facts, now time.Time) *view.Definition {
	if !strings.Contains(resource.Group, ".") {
		return nil // the API server refuses a CRD in such a group
	}
	e := s.entry(resource)
	if e == nil {
		return nil
	}
	noted := s.starts.note(facts.Started, now)
	unfollowed, lastChange, drifting, restarted := e.tracker.pending(e, noted)
	if restarted {
		// A poll right after a restart settles on which side of it a change fell.
		s.follower.poller.Refresh(resource)
	}
	evidence := drift.Evidence{Pin: s.pins[resource], Versions: facts.Versions}
	if len(unfollowed) > 0 {
		evidence.Received = received(resource, unfollowed, facts)
		evidence.Start = s.starts.find(facts.Started, lastChange, drifting, now)
	}
	return e.tracker.state(e, s, evidence, now)
}

// received returns the number of the newest revision that the subject holds, or zero.
func received(resource view.Resource, unfollowed []drift.Revision, facts Facts) int {
	if facts.Received == nil {
		return 0
	}
	for i, r := range slices.Backward(unfollowed) {
		current := i == len(unfollowed)-1
		if (current || r.ResourceVersion != "") && facts.Received(resource.String(), r.ResourceVersion) {
			return r.Number
		}
	}
	return 0
}

func (s *Subject) entry(resource view.Resource) *entry {
	f := s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.entries[resource] == nil && f.subjects[s] && f.ctx.Err() == nil {
		s.entries[resource] = f.trackerLocked(resource).hold(s)
	}
	delete(s.inherited, resource)
	return s.entries[resource]
}

// Forget drops what is known of a resource. Its definition is no longer followed once no subject uses it.
func (s *Subject) Forget(resource view.Resource) {
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	s.forgetLocked(resource)
}

func (s *Subject) forgetLocked(resource view.Resource) {
	if e := s.entries[resource]; e != nil {
		delete(s.entries, resource)
		delete(s.inherited, resource)
		s.follower.releaseLocked(e)
	}
}

// Close forgets every resource.
func (s *Subject) Close() {
	s.starts.stop()
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	s.handover.Stop()
	delete(s.follower.subjects, s)
	for resource := range s.entries {
		s.forgetLocked(resource)
	}
}
