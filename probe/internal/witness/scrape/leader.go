package scrape

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/named"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// LeaderScraper reads the work queues of a discovered controller from outside, at whichever pod holds its
// Lease. Nobody has vouched for that page, so it gets no credential, and its absence is only a hint.
//
// Its informer gauges are left alone: from outside, an informer with a selector would look like one that is behind.
type LeaderScraper struct {
	env      witness.Env
	workload spec.Workload
	guesses  []string
	// limit is for how long a reading counts.
	limit time.Duration
	moved pace.Waker
	stop  func()

	mu sync.Mutex
	// holder is empty while nobody renews the Lease.
	holder string
	queues *judge.WorkQueues
	err    error
}

// StartLeader begins to follow the subject's leader.
func StartLeader(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	limits := subject.Defaults.Limits
	s := &LeaderScraper{
		env: env, workload: *subject.Workload, guesses: subject.LeaderPages,
		limit: min(limits.MaxStaleness, limits.MaxReconcileLag), moved: pace.NewWaker(),
	}
	s.stop = pace.Go(s.run)
	return s, nil
}

// SetPlan implements witness.Witness. Work queues name no resource, so the plan does not matter.
func (s *LeaderScraper) SetPlan(witness.Plan) {}

// Close stops scraping.
func (s *LeaderScraper) Close() { s.stop() }

// Report implements witness.Witness. It also learns from the round who leads.
func (s *LeaderScraper) Report(round judge.Round, _ witness.Observations) witness.Report {
	holder := ""
	if round.Leader != nil && round.Leader.Live {
		holder = round.Leader.Holder
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if holder != s.holder {
		s.holder = holder
		s.moved.Wake()
	}
	switch {
	// A reading outlasts one failed scrape, which would otherwise end an episode.
	case s.queues != nil && round.Now.Sub(s.queues.AsOf) <= s.limit:
		return witness.Report{State: &view.WitnessState{Witness: view.WitnessMetrics, Up: true}, Queues: s.queues}
	case s.err != nil && holder != "":
		return witness.Report{Hints: []string{"The leader's work queues are not judged: " + s.err.Error() +
			". A sidecar can read a page that is closed to other pods."}}
	default:
		return witness.Report{}
	}
}

func (s *LeaderScraper) run(ctx context.Context) {
	replica := &leadingReplica{}
	defer func() { replica.close() }()
	for pace.Sleep(ctx, pace.Around(s.limit/3), s.moved) {
		s.mu.Lock()
		holder := s.holder
		s.mu.Unlock()
		if holder != replica.holder {
			replica.close()
			replica = &leadingReplica{holder: holder}
		}
		if holder == "" {
			continue
		}
		queues, err := s.read(ctx, replica)
		s.mu.Lock()
		s.err = err
		if err == nil {
			s.queues = queues
		}
		s.mu.Unlock()
	}
}

// leadingReplica is what is known of one holder of the Lease. No history passes to its successor.
type leadingReplica struct {
	holder string
	// pages is nil while the pod's address is not known, and err then says why.
	pages   *guesser
	address netip.Addr
	err     error
	// locateAt is when its pod is read again. A StatefulSet's pod comes back under its name at another address.
	locateAt time.Time

	histories queueHistories
	started   time.Time
}

func (r *leadingReplica) close() {
	if r.pages != nil {
		r.pages.close()
	}
}

// locate points the replica's pages at its pod.
func (s *LeaderScraper) locate(ctx context.Context, replica *leadingReplica) {
	address, err := s.addressOf(ctx, kube.PodOfHolder(replica.holder))
	replica.err = err
	if err == nil || named.IsOutOfReach(err) {
		replica.locateAt = time.Now().Add(pace.Around(10 * s.limit)) // each refusal is a line in the cluster's audit log
	}
	if address == replica.address {
		return
	}
	replica.close()
	replica.address = address
	replica.pages = nil
	replica.histories = nil
	if err == nil {
		replica.pages = newGuesser(movedTo(address, s.guesses))
	}
}

func (s *LeaderScraper) read(ctx context.Context, replica *leadingReplica) (*judge.WorkQueues, error) {
	if time.Now().After(replica.locateAt) {
		s.locate(ctx, replica)
	}
	if replica.pages == nil {
		return nil, replica.err
	}
	page, err := replica.pages.fetch(ctx)
	switch {
	case err != nil:
		return nil, err
	case page.Leading != nil && !*page.Leading:
		return nil, fmt.Errorf("the metrics page at %s says that its replica does not lead", page.Host)
	case len(page.Queues) == 0:
		return nil, fmt.Errorf("the metrics page at %s has no work-queue metrics", page.Host)
	}
	if hasRestarted(replica.started, page.Started) {
		if !replica.started.IsZero() {
			replica.locateAt = time.Time{} // another pod may have been given the address
		}
		replica.histories = nil
		replica.started = page.Started
	}
	var queues *judge.WorkQueues
	replica.histories, queues = replica.histories.next(page.Queues, time.Now())
	return queues, nil
}

// addressOf reads a pod's address. Whoever may write the Lease chooses the name, so it must be one of the
// subject's own workload.
func (s *LeaderScraper) addressOf(ctx context.Context, podName string) (netip.Addr, error) {
	if podName == s.workload.Name || kube.WorkloadOf(podName) != s.workload.Name {
		return netip.Addr{}, errors.New("the holder of the Lease is no pod of the workload")
	}
	object := named.Object{Scope: kube.Scope{Version: "v1", Resource: "pods", Namespace: s.workload.Namespace}, Name: podName}
	pod, err := named.Get[struct {
		Spec   struct{ HostNetwork bool }
		Status struct{ PodIP string }
	}](ctx, s.env.Client, &object)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("read the pod %s: %w", object.Key(), err)
	}
	// On the node's network any process could answer. A link-local address is never a pod's.
	address, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil || pod.Spec.HostNetwork || !address.IsGlobalUnicast() && !address.IsLoopback() {
		return netip.Addr{}, fmt.Errorf("the pod %s has no address of its own", object.Key())
	}
	return address, nil
}

// movedTo gives each URL another host, and keeps its port.
func movedTo(address netip.Addr, urls []string) []string {
	var moved []string
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil {
			u.Host = net.JoinHostPort(address.String(), u.Port())
			moved = append(moved, u.String())
		}
	}
	return moved
}
