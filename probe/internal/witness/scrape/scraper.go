// Package scrape is the metrics witness. It reads from the subject's own metrics page the state of its
// work queues, and the version that each informer's store has reached.
package scrape

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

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

// fetcher reads the page that was named, or the one that was guessed.
type fetcher interface {
	fetch(context.Context) (Page, error)
	close()
}

// Scraper reads one subject's metrics page.
type Scraper struct {
	source  fetcher
	guessed bool
	// longestPause keeps the last reading well within the staleness limit.
	longestPause time.Duration
	env          witness.Env
	pending      pace.Waker
	stop         func()

	mu    sync.Mutex
	tried bool
	page  Page
	read  time.Time
	err   error
	// hadStores is true once the page has shown an informer gauge, and hasWorked once it was a controller's at all.
	hadStores, hasWorked bool
	histories            queueHistories
	queues               *judge.WorkQueues // replaced with each reading, and never changed
	marks                []witness.Running[*mark]
}

// Start begins to scrape. For a named page it asks for a new plan after the first scrape, and whenever
// informers come or go.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	s := &Scraper{
		source: &source{settings: *subject.Metrics}, guessed: subject.Metrics.URL == "", env: env, pending: pace.NewWaker(),
		longestPause: max(subject.Defaults.Limits.MaxStaleness/3, idleInterval),
	}
	if s.guessed {
		s.source = newGuesser(subject.Metrics.Guesses)
	}
	s.stop = pace.Go(s.run)
	return s, nil
}

// SetPlan implements witness.Witness.
func (s *Scraper) SetPlan(plan witness.Plan) {
	// Beside a named page, rights choose the resources only if it has no gauges.
	targets := slices.DeleteFunc(slices.Clone(plan.Targets), func(t witness.Target) bool { return t.Origin == witness.FromRights && !s.guessed })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks = witness.Retarget(s.marks, targets, s.newMark, func(m *mark) { m.checker.Shadow.Release() })
}

// Close stops scraping.
func (s *Scraper) Close() {
	s.SetPlan(witness.Plan{})
	s.stop()
	s.source.close()
}

// Discover implements witness.Discoverer. A guessed page adds evidence on the resources that are judged
// anyway, and chooses none.
func (s *Scraper) Discover() (versions map[view.Resource]string, known bool) {
	if s.guessed {
		return nil, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	versions = map[view.Resource]string{}
	for resource, store := range s.page.Stores {
		versions[resource] = store.Version
	}
	return versions, s.tried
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
	if s.guessed && s.read.IsZero() {
		return witness.Report{Hints: s.hints()}
	}
	report := witness.Report{
		State: new(s.state()), Hints: s.hints(), Started: s.page.Started, Queues: s.queues,
		LastSign: view.SignOfLife{Source: view.SignMetrics, Time: s.read},
	}
	// Most controllers export no informer gauge. Their page then says nothing of caches, and that is no fault.
	if !s.hadStores && (s.guessed || s.hasWorked) && !round.Standby() {
		return report
	}
	for _, m := range s.marks {
		o := m.Value.observe(round, m.Target)
		// A profile lists what the subject may watch, so a missing gauge is normal there.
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
	case !s.page.isControllers() && !s.guessed:
		state.Detail = "the metrics page has neither work-queue metrics nor the gauge " + storeGauge
	default:
		state.Up = true
	}
	return state
}

// hints says what a guess did not find.
func (s *Scraper) hints() []string {
	switch {
	case !s.guessed:
		return nil
	case s.read.IsZero() && s.err != nil:
		return []string{"No metrics page was found, so the work queues are not judged: " + s.err.Error() +
			". Name the page with --controller.metrics-url or the annotation stalewatch.io/metrics-url, which can send a token."}
	case !s.read.IsZero() && !s.page.isControllers():
		return []string{"The metrics page at " + s.page.Host + " has no work-queue metrics, so it serves only as a sign of life."}
	default:
		return nil
	}
}

func (s *Scraper) run(ctx context.Context) {
	for {
		began := time.Now()
		page, err := s.source.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		took := time.Since(began)
		waiting := s.publish(page, err, began)
		if !pace.Sleep(ctx, min(max(fastest-took, rest*took), idleInterval), nil) {
			return
		}
		pause, waker := pace.Around(idleInterval), s.pending
		switch {
		case err != nil:
			pause, waker = slowest, nil
		case len(page.Stores) == 0:
			// No gauge waits for a change, so a page that is costly to render can be read less often.
			pause, waker = min(max(pause, 5*rest*took), s.longestPause), nil
		case !waiting.IsZero():
			pause = min(time.Since(waiting)/20, slowest)
		}
		pace.Sleep(ctx, pause-time.Since(began), waker)
	}
}

// publish passes a reading on, and returns when the oldest change that is still pending was seen.
func (s *Scraper) publish(page Page, err error, at time.Time) (waiting time.Time) {
	s.mu.Lock()
	s.logChange(page, err)
	sameInformers := func(a, b Store) bool { return a.Version == b.Version }
	informersChanged := err == nil && !maps.EqualFunc(page.Stores, s.page.Stores, sameInformers)
	if !s.guessed && (!s.tried || informersChanged) {
		s.env.Replan.Wake()
	}
	restarted := false
	s.tried = true
	s.err = err
	if err == nil {
		restarted = hasRestarted(s.page.Started, page.Started)
		if restarted {
			s.histories = nil
		} else {
			page.Started = s.page.Started
		}
		s.histories, s.queues = s.histories.next(page.Queues, time.Now())
		s.hadStores = s.hadStores || len(page.Stores) > 0
		s.hasWorked = s.hasWorked || page.isControllers()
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

func (s *Scraper) logChange(page Page, err error) {
	_, notFound := errors.AsType[notFoundError](err)
	switch {
	case err != nil && s.err == nil && !notFound:
		s.env.Logger.Warn("The metrics witness is down", "err", err)
	case err == nil && s.guessed && page.Host != s.page.Host:
		s.env.Logger.Info("Found the subject's metrics page", "host", page.Host)
	}
}

// hasRestarted compares two start times. They are derived from the boot time, which wobbles.
func hasRestarted(before, now time.Time) bool {
	return now.Sub(before).Abs() > 1500*time.Millisecond
}
