package crd

import (
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
)

// precision is by how much a container's start time, or process_start_time_seconds, can be too early.
const precision = time.Second

// starts finds out when a subject started. It reads pods only while the subject may not have followed a change.
type starts struct {
	follower *Follower
	pods     *podQuery // nil if no pod is known
	interval time.Duration

	mu             sync.Mutex
	started, noted time.Time // what a witness last said, and when it first did
	read           drift.Start
	readAt         time.Time // when the reading began
	reading        bool
}

func newStarts(f *Follower, subject spec.Subject, interval time.Duration) *starts {
	s := &starts{follower: f, interval: interval, read: drift.Start{Unknown: "its pods have not been read yet"}}
	switch definitions := subject.Definitions; {
	case definitions.PodSelector != "":
		s.pods = &podQuery{namespace: definitions.PodNamespace, selector: definitions.PodSelector}
		f.client.Expect(s.pods.scope(), "list")
	case subject.Pod != nil:
		s.pods = &podQuery{namespace: subject.Pod.Namespace, name: subject.Pod.Name}
		f.client.Expect(s.pods.scope(), "get")
	}
	return s
}

// note takes the subject's start as a witness reports it, and returns when that start became known.
func (s *starts) note(started, now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !started.IsZero() && !started.Equal(s.started) {
		s.started, s.noted = started, now
	}
	return s.noted
}

// find returns the best bounds on the subject's start. It never waits: a reading of the pods that it
// starts serves a later call.
func (s *starts) find(facts Facts, lastChange time.Time, drifting bool, now time.Time) drift.Start {
	witnessed := s.witnessed(facts, now)
	if s.pods == nil {
		return witnessed
	}
	start := s.fromPods(lastChange, drifting, now)
	// The tap infers restarts from traffic and can miss one, which the pod then shows.
	missed := start.Earliest.After(facts.Started.Add(precision))
	// A selector matches all the subject's replicas, of which a witness sees only one.
	knowsReplicas := s.listsPods() && (!start.Earliest.IsZero() || s.unread())
	if facts.Started.IsZero() || missed || knowsReplicas {
		return start
	}
	return witnessed
}

func (s *starts) listsPods() bool { return s.pods != nil && s.pods.selector != "" }

// witnessed returns the bounds that the witnesses alone give.
func (s *starts) witnessed(facts Facts, now time.Time) drift.Start {
	if facts.Started.IsZero() {
		return drift.Start{Unknown: "no witness gives its start time, and no pod selector is set"}
	}
	// It cannot have started after we heard that it had.
	heard := s.note(facts.Started, now)
	latest := pace.Later(facts.Started, pace.Earlier(facts.Started.Add(precision), heard))
	return drift.Start{Earliest: facts.Started, Latest: pace.Later(latest, facts.StartedBy)}
}

func (s *starts) unread() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readAt.IsZero()
}

func (s *starts) fromPods(lastChange time.Time, drifting bool, now time.Time) drift.Start {
	s.mu.Lock()
	start := s.read
	// A restart is likeliest just after a change, so the pods are read less often as the change ages. They are
	// read once after a revert too, since the subject may have restarted while the change was in place.
	pause := min(max(now.Sub(lastChange)/4, time.Second), s.interval)
	isNeeded := drifting || s.readAt.Before(lastChange)
	due := isNeeded && !s.reading && now.Sub(s.readAt) >= pause
	s.reading = s.reading || due
	s.mu.Unlock()
	if due {
		s.follower.running.Go(func() {
			read := s.pods.start(s.follower.ctx, s.follower.client)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.read, s.readAt = read, now
			s.reading = false
		})
	}
	return start
}
