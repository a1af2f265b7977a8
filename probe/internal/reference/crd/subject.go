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

const defaultInterval = time.Minute

// Facts is what the witnesses know of a subject.
type Facts struct {
	// Versions are the API versions of the resource that the subject uses.
	Versions []string
	// Started is when the subject's process started; zero if unknown.
	Started time.Time
	// StartedBy is set if the witness knows only that it started between Started and this time.
	StartedBy time.Time
	// Received reports whether the subject holds the named CRD at that resource version or later. An
	// empty version means its current state, deletion included. It may be nil, and is called with no lock held.
	Received func(crdName, resourceVersion string) bool
}

// Subject is one controller's relation to the definitions that it uses. It is for one goroutine at a time.
type Subject struct {
	follower *Follower
	name     string
	observer view.Observer
	interval time.Duration
	pins     pin.Set
	starts   *starts
	trackers map[view.Resource]*tracker
}

// Subject makes a subject, which must be configured before use.
func (f *Follower) Subject(name string, observer view.Observer) *Subject {
	return &Subject{follower: f, name: name, observer: observer, trackers: map[view.Resource]*tracker{}}
}

// Configure loads the subject's pins; it needs no API server. Drift and counters carry on.
func (s *Subject) Configure(subject spec.Subject) error {
	pins, err := pin.Load(subject.Definitions.Pins)
	if err != nil {
		return err
	}
	s.pins = pins
	s.interval = cmp.Or(subject.Definitions.PollInterval, defaultInterval)
	s.starts = newStarts(s.follower, subject, s.interval)
	return nil
}

// State returns the state of a resource's definition, or nil if no CRD is known to define it. The
// first call starts the following. It never waits for the API server.
func (s *Subject) State(resource view.Resource, facts Facts, now time.Time) *view.Definition {
	if !strings.Contains(resource.Group, ".") {
		return nil // the API server refuses a CRD in such a group
	}
	if s.trackers[resource] == nil {
		s.trackers[resource] = s.follower.join(s, resource)
	}
	t := s.trackers[resource]
	noted := s.starts.note(facts.Started, now)
	backlog, restarted := t.pending(s, noted)
	if restarted {
		// A poll right after a restart settles on which side of it a change fell.
		s.follower.poller.Refresh(resource)
	}
	evidence := drift.Evidence{Pin: s.pins[resource], Versions: facts.Versions, Watching: s.follower.started}
	base := backlog.unconfirmed
	if base != nil && base.ResourceVersion != "" && facts.Received != nil {
		evidence.HoldsBase = facts.Received(resource.String(), base.ResourceVersion)
	}
	switch {
	case len(backlog.revisions) > 0:
		evidence.Received = received(resource, backlog.revisions, facts)
		evidence.Start = s.starts.find(facts, backlog.last, backlog.drifting || (base != nil && base.Doubted), now)
	case base == nil || base.Written.IsZero():
	case base.Edited || !s.starts.listsPods():
		evidence.Start = s.starts.find(facts, base.Written, base.Doubted, now)
	default:
		// A definition that shows no edit is not worth a list of pods.
		evidence.Start = s.starts.witnessed(facts, now)
	}
	return t.state(s, evidence, now)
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

// Forget drops what is known of a resource. Its definition is no longer followed once no subject uses it.
func (s *Subject) Forget(resource view.Resource) {
	if t := s.trackers[resource]; t != nil {
		delete(s.trackers, resource)
		s.follower.leave(s, t)
	}
}

// Close forgets every resource.
func (s *Subject) Close() {
	for resource := range s.trackers {
		s.Forget(resource)
	}
}
