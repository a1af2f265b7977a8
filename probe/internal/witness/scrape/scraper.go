// Package scrape is the metrics witness. It reads from the subject's own metrics page the version that
// each informer's store has reached.
package scrape

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/config"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

const (
	// While a change is pending the page is read at an interval between these two, which sets how
	// finely lag is measured.
	fastest = 200 * time.Millisecond
	slowest = time.Second
	// idleInterval applies otherwise.
	idleInterval = 4 * time.Second
	// rest is the least pause after a scrape, in multiples of the time that it took.
	rest = 10
)

// Scraper reads one subject's metrics page.
type Scraper struct {
	settings spec.Metrics
	env      witness.Env
	pending  pace.Bell
	stop     func()
	client   *http.Client

	mu    sync.Mutex
	page  Page
	read  time.Time
	err   error
	marks []witness.Running[*mark]
}

// Start begins to scrape. It asks for a new plan after the first scrape, and whenever informers come or go.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	s := &Scraper{settings: *subject.Metrics, env: env, pending: pace.NewBell()}
	s.stop = pace.Go(s.run)
	return s, nil
}

// SetPlan implements witness.Witness.
func (s *Scraper) SetPlan(plan witness.Plan) {
	targets := slices.DeleteFunc(slices.Clone(plan.Targets), func(t witness.Target) bool { return t.Origin == witness.FromRights })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks = witness.Retarget(s.marks, targets, s.newMark, func(m *mark) { m.checker.Shadow.Release() })
}

// Close stops scraping.
func (s *Scraper) Close() {
	s.SetPlan(witness.Plan{})
	s.stop()
	if s.client != nil {
		s.client.CloseIdleConnections()
	}
}

// Discover implements witness.Discoverer.
func (s *Scraper) Discover() (versions map[view.Resource]string, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	versions = map[view.Resource]string{}
	for resource, store := range s.page.Stores {
		versions[resource] = store.Version
	}
	return versions, !s.read.IsZero()
}

// Leading implements witness.LeaderSource.
func (s *Scraper) Leading(since time.Time) (leading, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known = s.page.Leading != nil && !s.read.Before(since)
	return known && *s.page.Leading, known
}

// Holds implements witness.Holder. A gauge speaks for every key.
func (s *Scraper) Holds(resource view.Resource, _, version string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.marks, func(m witness.Running[*mark]) bool {
		return m.Target.Scope.GroupResource() == resource && m.Value.holds(version)
	})
}

// Report implements witness.Witness.
func (s *Scraper) Report(round judge.Round, _ witness.Observations) witness.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := witness.Report{State: new(s.state()), Started: s.page.Started}
	for _, m := range s.marks {
		o := m.Value.observe(round, m.Target)
		// A profile lists what the subject may watch, so a missing gauge is no news there.
		if !o.Facts.NotWatched || m.Target.Origin == witness.Named || round.Standby() || o.Reference.Fault != "" {
			report.Observations = append(report.Observations, o)
		}
	}
	return report
}

func (s *Scraper) state() view.WitnessState {
	state := view.WitnessState{Witness: view.WitnessMetrics}
	switch {
	case s.err != nil:
		state.Detail = s.err.Error()
	case s.read.IsZero():
		state.Detail = "the metrics page has not been read yet"
	case len(s.page.Stores) == 0:
		state.Detail = "the metrics page has no " + storeGauge + " gauge"
	default:
		state.Up = true
	}
	return state
}

func (s *Scraper) run(ctx context.Context) {
	for {
		began := time.Now()
		page, err := s.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		took := time.Since(began)
		waiting := s.publish(page, err, began)
		if !pace.Sleep(ctx, min(max(fastest-took, rest*took), idleInterval), nil) {
			return
		}
		pause := pace.Around(idleInterval)
		if err != nil {
			pause = slowest
		} else if !waiting.IsZero() {
			pause = min(time.Since(waiting)/20, slowest)
		}
		pace.Sleep(ctx, pause-time.Since(began), s.pending)
	}
}

// publish passes a reading on, and returns when the oldest change that is still pending was seen.
func (s *Scraper) publish(page Page, err error, at time.Time) (waiting time.Time) {
	s.mu.Lock()
	if err != nil && s.err == nil {
		s.env.Logger.Warn("The metrics witness is down", "err", err)
	}
	restarted := false
	s.err = err
	if err == nil {
		// The start time is derived from the boot time, which wobbles.
		restarted = page.Started.Sub(s.page.Started).Abs() > 1500*time.Millisecond
		if !restarted {
			page.Started = s.page.Started
		}
		sameInformers := func(a, b Store) bool { return a.Version == b.Version }
		if s.read.IsZero() || !maps.EqualFunc(page.Stores, s.page.Stores, sameInformers) {
			s.env.Replan.Ring()
		}
		s.page = page
		s.read = at
	}
	marks := s.marks
	s.mu.Unlock()

	for _, m := range marks {
		if since, ok := m.Value.take(page, err, restarted, at); ok && (waiting.IsZero() || since.Before(waiting)) {
			waiting = since
		}
	}
	return waiting
}

func (s *Scraper) fetch(ctx context.Context) (Page, error) {
	if s.client == nil {
		// Made here, since the CA file may appear only after we start.
		settings := config.HTTPClientConfig{TLSConfig: config.TLSConfig{
			CAFile: s.settings.CAFile, ServerName: s.settings.ServerName, InsecureSkipVerify: s.settings.Insecure,
		}}
		if s.settings.TokenFile != "" {
			settings.Authorization = &config.Authorization{Type: "Bearer", CredentialsFile: s.settings.TokenFile}
		}
		client, err := config.NewClientFromConfig(settings, "subject")
		if err != nil {
			return Page{}, fmt.Errorf("set up the metrics client: %w", err)
		}
		s.client = client
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.settings.URL, nil)
	if err != nil {
		return Page{}, errors.New("the metrics URL is not valid")
	}
	req.Header.Set("Accept", "text/plain;version=0.0.4")
	resp, err := s.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL can hold a credential
	}
	if err != nil {
		return Page{}, fmt.Errorf("read the metrics page at %s: %w", req.URL.Host, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return Page{}, fmt.Errorf("the metrics page at %s answered %d %s", req.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	page, err := parse(resp.Body)
	if err != nil {
		return Page{}, fmt.Errorf("read the metrics page at %s: %w", req.URL.Host, err)
	}
	return page, nil
}
