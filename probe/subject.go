package probe

import (
	"log/slog"
	"net"
	"net/url"
	"os"
	"reflect"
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
	"github.com/stalewatch/stalewatch/probe/internal/witness/scrape"
)

// subject is the running parts for one controller. A reload restarts only those whose settings changed.
type subject struct {
	probe  *Probe
	name   string
	log    *slog.Logger
	replan pace.Bell
	canary atomic.Pointer[canary.Canary]

	// These change only under the probe's lock, and while the planner is stopped.
	spec        spec.Subject
	tap, hook   *intake
	scraper     *scrape.Scraper
	lease       *leader.Follower
	definitions *crd.Subject
	planner     *planner // it outlives reloads, so that one during an outage forgets nothing
	stopPlanner func()

	// These belong to the judging, under the probe's lock.
	shared   map[view.ID]bool
	followed map[view.Resource]time.Time

	mu      sync.Mutex
	plan    plan
	targets []*target
}

func newSubject(p *Probe, name string) *subject {
	s := &subject{
		probe: p, name: name, log: p.options.Logger.With("subject", name), replan: pace.NewBell(),
		stopPlanner: func() {}, followed: map[view.Resource]time.Time{},
	}
	s.planner = &planner{subject: s, resolved: map[string]kube.APIResource{}}
	return s
}

func (s *subject) configure(next spec.Subject) error {
	// Pins are read again even if nothing else has changed.
	definitions, err := s.probe.definitions.Subject(next, s.probe.options.Observer)
	if err != nil {
		return err
	}
	if s.definitions != nil {
		s.definitions.Close()
	}
	s.definitions = definitions
	if reflect.DeepEqual(next, s.spec) {
		return nil
	}

	s.stopPlanner()
	old := s.spec
	s.spec = next
	err = s.configureIntakes(old)
	if !reflect.DeepEqual(old.Metrics, next.Metrics) {
		s.configureScraper()
	}
	if !reflect.DeepEqual(old.Lease, next.Lease) || old.Defaults.Limits != next.Defaults.Limits {
		s.configureLease()
	}
	if !reflect.DeepEqual(old.Canary, next.Canary) {
		s.configureCanary()
	}
	s.mu.Lock()
	if old.Name == "" {
		s.plan = s.firstPlan()
	}
	s.mu.Unlock()
	s.stopPlanner = pace.Go(s.planner.run)
	return err
}

func (s *subject) arrived(id view.ID, key, version string, at time.Time) {
	if c := s.canary.Load(); c != nil {
		c.Arrived(id, key, version, at)
	}
}

func (s *subject) configureScraper() {
	if s.scraper != nil {
		s.scraper.Close()
	}
	if s.scraper = nil; s.spec.Metrics != nil {
		s.scraper = scrape.Start(*s.spec.Metrics, s.log, s.replan)
	}
}

func (s *subject) configureLease() {
	if s.lease != nil {
		s.lease.Close()
	}
	if s.lease = nil; s.spec.Lease == nil {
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
	s.lease = leader.Start(s.probe.options.Client, *s.spec.Lease, identities, s.spec.Defaults.Limits.MaxStaleness)
}

func (s *subject) configureCanary() {
	if old := s.canary.Swap(nil); old != nil {
		old.Close()
	}
	if s.spec.Canary != nil && owns(s.probe.options.Shard, s.name) {
		s.canary.Store(canary.Start(canary.Options{
			Canary: *s.spec.Canary, Subject: s.name, Client: s.probe.options.Client, Pool: s.probe.pool,
			Need: s.need(s.spec.Defaults.Limits), Observer: s.probe.options.Observer, Logger: s.log,
		}))
	}
}

func (s *subject) need(limits spec.Limits) shadow.Need {
	return shadow.Need{Limit: limits.MaxStaleness, Audit: s.spec.AuditInterval}
}

// local reports whether the subject runs beside us.
func (s *subject) local() bool {
	if s.spec.Pod != nil || s.spec.Tap != nil || s.spec.Hook != nil {
		return true
	}
	if s.spec.Metrics == nil {
		return false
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
	s.configureScraper()
	s.tap.close()
	s.hook.close()
	if s.definitions != nil {
		s.definitions.Close()
	}
}
