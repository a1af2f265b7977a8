// Package scrape is the metrics witness. It reads from the subject's own metrics page the version that
// each informer's store has reached.
package scrape

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/config"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// While a change is pending the page is read at an interval between these two, which sets how
	// finely lag is measured.
	fastest, slowest = 200 * time.Millisecond, time.Second
	// idleInterval applies otherwise.
	idleInterval = 4 * time.Second
	// rest is the least pause after a scrape, in multiples of the time that it took.
	rest = 10
)

// Scraper reads one subject's metrics page.
type Scraper struct {
	settings spec.Metrics
	log      *slog.Logger
	changed  pace.Bell // rung for the owner when the set of informers changes
	pending  pace.Bell
	stop     func()
	client   *http.Client

	mu    sync.Mutex
	page  Page
	read  time.Time
	err   error
	marks map[*Mark]struct{}
}

// Start begins to scrape. It rings changed after the first scrape, and whenever informers come or go.
func Start(settings spec.Metrics, log *slog.Logger, changed pace.Bell) *Scraper {
	s := &Scraper{settings: settings, log: log, changed: changed, pending: pace.NewBell(), marks: map[*Mark]struct{}{}}
	s.stop = pace.Go(s.run)
	return s
}

// Close stops scraping.
func (s *Scraper) Close() {
	s.stop()
	if s.client != nil {
		s.client.CloseIdleConnections()
	}
}

// Page returns the last page that was read, and when; the time is zero if none was.
func (s *Scraper) Page() (Page, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.page, s.read
}

// State says whether the witness works.
func (s *Scraper) State() view.WitnessState {
	s.mu.Lock()
	defer s.mu.Unlock()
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
		s.log.Warn("The metrics witness is down", "err", err)
	}
	restarted := false
	if s.err = err; err == nil {
		// The start time is derived from the boot time, which wobbles.
		restarted = page.Started.Sub(s.page.Started).Abs() > 1500*time.Millisecond
		if !restarted {
			page.Started = s.page.Started
		}
		sameInformers := func(a, b Store) bool { return a.Version == b.Version }
		if s.read.IsZero() || !maps.EqualFunc(page.Stores, s.page.Stores, sameInformers) {
			s.changed.Ring()
		}
		s.page, s.read = page, at
	}
	marks := slices.Collect(maps.Keys(s.marks))
	s.mu.Unlock()

	for _, m := range marks {
		if since, ok := m.take(page, err, restarted, at); ok && (waiting.IsZero() || since.Before(waiting)) {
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
