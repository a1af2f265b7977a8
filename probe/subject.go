package probe

import (
	"context"
	"log/slog"
	"net"
	"net/url"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/canary"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd"
	"github.com/stalewatch/stalewatch/probe/internal/reference/leader"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/reference/traces"
	"github.com/stalewatch/stalewatch/probe/internal/reference/workload"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// subject is the running parts for one controller. A reload restarts only those whose settings changed.
type subject struct {
	probe  *Probe
	name   string
	log    *slog.Logger
	replan pace.Waker
	canary atomic.Pointer[canary.Canary]

	// These change only under the probe's lock, and while the planner is stopped.
	spec        spec.Subject
	witnesses   []runningWitness
	witnessErr  error // why some did not start
	lease       *leader.Follower
	workload    *workload.Follower
	definitions *crd.Subject
	planner     *planner // it outlives reloads, so that one during an outage forgets nothing
	stopPlanner func()

	// These belong to the judging, under the probe's lock.
	shared map[view.ID]bool
	totals map[view.Resource]*shadowTotals
	// lastActive is when the subject last wrote a status, and lastStandby when another replica last led.
	lastActive, lastStandby time.Time
	// lastStall is when work last stood still in a queue.
	lastStall time.Time
	lastSign  view.SignOfLife
	// foundWorkload is the key of the workload as last read.
	foundWorkload string
	followed      map[view.Resource]time.Time

	mu      sync.Mutex
	plan    plan
	found   found
	clues   clues
	targets []witness.Running[*targetShadow]
}

// targetShadow keeps a reference for a target of the plan, whether or not a witness needs one.
type targetShadow struct {
	shadow *shadow.Handle
	gone   bool // it was not served in the last round
}

func newSubject(p *Probe, name string) *subject {
	s := &subject{
		probe: p, name: name, log: p.options.Logger.With("subject", name), replan: pace.NewWaker(),
		stopPlanner: func() {}, totals: map[view.Resource]*shadowTotals{}, followed: map[view.Resource]time.Time{},
	}
	s.definitions = p.definitions.Subject(name, p.options.Observer)
	s.planner = &planner{subject: s, resolved: map[string]kube.APIResource{}, sampler: traces.NewSampler(p.options.Client)}
	return s
}

func (s *subject) configure(next spec.Subject) error {
	// Pins are read again even if nothing else has changed.
	if err := s.definitions.Configure(next); err != nil {
		return err
	}
	if reflect.DeepEqual(next, s.spec) && s.witnessErr == nil {
		return nil
	}

	s.stopPlanner()
	old := s.spec
	s.spec = next
	s.witnessErr = s.configureWitnesses(old)
	if !reflect.DeepEqual(old.Lease, next.Lease) || old.Defaults.Limits != next.Defaults.Limits {
		s.configureLease()
	}
	if !reflect.DeepEqual(old.Workload, next.Workload) || old.Defaults.Limits != next.Defaults.Limits {
		s.configureWorkload()
	}
	if !reflect.DeepEqual(old.Canary, next.Canary) {
		s.configureCanary()
	}
	if old.Name == "" {
		s.adopt(s.firstPlan())
	} else {
		s.adopt(s.plan)
	}
	s.stopPlanner = pace.Go(s.planner.run, func(ctx context.Context) { s.planner.sampler.Run(ctx, s.replan) })
	return s.witnessErr
}

// adopt hands a plan to the witnesses.
func (s *subject) adopt(next plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan = next
	shared := witness.Plan{Subject: s.spec, Targets: next.targets, Found: next.found}
	for _, u := range next.unresolved {
		shared.Unresolved = append(shared.Unresolved, u.resource)
	}
	// The last witness needs whole objects. By asking first it spares a new shadow a second list.
	for _, w := range slices.Backward(s.witnesses) {
		w.SetPlan(shared)
	}
	acquire := func(t witness.Target) *targetShadow {
		return &targetShadow{shadow: s.probe.pool.Acquire(t.Scope, t.Need)}
	}
	s.targets = witness.Retarget(s.targets, next.targets, acquire, func(t *targetShadow) { t.shadow.Release() })
}

func (s *subject) arrived(id view.ID, key, version string, at time.Time) {
	if c := s.canary.Load(); c != nil {
		c.Arrived(id, key, version, at)
	}
}

func (s *subject) configureLease() {
	if s.lease != nil {
		s.lease.Close()
	}
	s.lease = nil
	if s.spec.Lease == nil {
		return
	}
	var identities []string
	if identity := s.spec.Lease.Identity; identity != "" {
		identities = append(identities, identity)
		// Replicas sign with their host name, which under hostNetwork is the node's.
		if host, err := os.Hostname(); err == nil && s.spec.Pod != nil && identity == s.spec.Pod.Name {
			identities = append(identities, host)
		}
	}
	var directory *leader.Directory
	if s.spec.Discovered {
		directory = s.probe.leases
	}
	s.lease = leader.Start(s.probe.options.Client, directory, *s.spec.Lease, identities, s.spec.Defaults.Limits.MaxStaleness)
}

func (s *subject) configureCanary() {
	if old := s.canary.Swap(nil); old != nil {
		s.probe.closingCanaries.Go(old.Close) // it waits for the API server, and the judge must not
	}
	if s.spec.Canary != nil && owns(s.probe.options.Shard, s.name) {
		s.canary.Store(canary.Start(canary.Options{
			Canary: *s.spec.Canary, Subject: s.name, Client: s.probe.options.Client, Pool: s.probe.pool,
			Need: s.need(s.spec.Defaults.Limits), Observer: s.probe.options.Observer, Logger: s.log,
		}))
	}
}

func (s *subject) need(limits spec.Limits) shadow.Need {
	limit := limits.MaxStaleness
	// Discovery brings hundreds of kinds that are judged on status alone, against a limit several times as long.
	// Their references can be verified half as often.
	if s.spec.Discovered && s.spec.Metrics == nil && !s.seesInformers() {
		limit = max(limit, min(2*limit, limits.MaxReconcileLag/2))
	}
	return shadow.Need{Limit: limit, Audit: s.spec.AuditInterval}
}

// local reports whether the subject runs beside us.
func (s *subject) local() bool {
	if s.spec.Pod != nil || s.seesInformers() {
		return true
	}
	if s.spec.Metrics == nil {
		return false
	}
	if len(s.spec.Metrics.Guesses) > 0 {
		return true // they are all on loopback
	}
	u, err := url.Parse(s.spec.Metrics.URL)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func (s *subject) close() {
	s.stopPlanner()
	s.adopt(plan{})
	s.spec = spec.Subject{}
	s.configureCanary()
	s.configureLease()
	s.configureWorkload()
	for _, w := range s.witnesses {
		w.Close()
	}
	s.definitions.Close()
}
