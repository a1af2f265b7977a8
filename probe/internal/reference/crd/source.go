package crd

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/published"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 15 * time.Second
	// pollsPerAttempt is the number of polling intervals between two tries of a right that was refused.
	pollsPerAttempt = 20
)

// run follows the definition by the best means that our rights allow, until ctx ends or the resource
// turns out to have no CRD.
func (t *tracker) run(ctx context.Context, client *kube.Client, poller *published.Poller) {
	s := &source{tracker: t, client: client, poller: poller, direct: direct{tracker: t, client: client}}
	defer s.stopPolling()
	retry := firstRetry
	for {
		began := time.Now()
		wait, err := s.attempt(ctx)
		if ctx.Err() != nil || errors.Is(err, errNative) {
			return
		}
		if time.Since(began) > lastRetry || wait > 0 {
			retry = firstRetry
		}
		if err != nil && s.unsubscribe == nil {
			t.fail(err)
		}
		if wait == 0 {
			wait, retry = retry, min(2*retry, lastRetry)
		}
		if refusal, ok := errors.AsType[*kube.StatusError](err); ok {
			wait = max(wait, refusal.RetryAfter)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait - rand.N(wait/10+1)):
		}
	}
}

var errNative = errors.New("no CRD defines the resource")

// source chooses between reading the CRD and polling what is published.
type source struct {
	tracker     *tracker
	client      *kube.Client
	poller      *published.Poller
	direct      direct
	unsubscribe func()        // nil unless we poll
	refused     bool          // a right has been refused before
	doubt       time.Duration // the next wait after a refusal; zero if we never could watch
}

// attempt follows the definition for as long as one reading lasts. It returns the time to wait before
// the next, or zero to back off.
func (s *source) attempt(ctx context.Context) (time.Duration, error) {
	t := s.tracker
	err := s.direct.read(ctx)
	forbidden := kube.Code(err) == http.StatusForbidden
	if err != nil && !forbidden {
		return 0, err
	}
	if !t.seen() {
		native, err := published.Native(ctx, s.client, t.resource)
		if err != nil && (forbidden || kube.Code(err) != http.StatusForbidden) {
			return 0, err
		}
		if native {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.native = true
			return 0, errNative
		}
	}
	if forbidden {
		s.startPolling(ctx)
		return s.afterRefusal(pollsPerAttempt * t.interval()), nil
	}
	s.stopPolling()
	err = s.direct.follow(ctx)
	if s.direct.watched {
		s.direct.watched, s.doubt = false, time.Second
	}
	if errors.Is(err, errNoWatch) {
		return s.afterRefusal(t.interval()), nil
	}
	return 0, err
}

// afterRefusal returns how long to wait before trying a right again. An API server that is starting
// refuses everyone until it has loaded its roles, so a refusal is doubted at first: once if we never
// had the right, and with a back-off if we did.
func (s *source) afterRefusal(usual time.Duration) time.Duration {
	first := !s.refused
	s.refused = true
	switch {
	case s.doubt > 0 && s.doubt < usual:
		s.doubt *= 2
		return s.doubt / 2
	case first:
		return min(3*time.Second, usual)
	default:
		return usual
	}
}

func (s *source) startPolling(ctx context.Context) {
	if s.unsubscribe != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &polled{tracker: s.tracker}
	unsubscribe := s.poller.Subscribe(&published.Subscription{
		Resource: s.tracker.resource, Interval: s.tracker.interval,
		Report: func(r published.Reading) bool { return ctx.Err() == nil && p.report(r, time.Now()) },
	})
	s.unsubscribe = func() {
		cancel()
		unsubscribe()
	}
}

func (s *source) stopPolling() {
	if s.unsubscribe != nil {
		s.unsubscribe()
		s.unsubscribe = nil
	}
}

// polled turns the poller's readings into sightings.
type polled struct {
	tracker *tracker
	failed  time.Time // when a reading last failed
	lacking time.Time // since when readings have lacked a version that was served
}

func (p *polled) report(r published.Reading, now time.Time) (again bool) {
	if r.Err != nil {
		p.failed, p.lacking = now, time.Time{}
		p.tracker.fail(r.Err)
		return true
	}
	last := p.tracker.current()
	// Discovery fills in gradually when an API server starts, so an absence has to last to be believed.
	if last != nil && slices.ContainsFunc(last.Versions, func(v model.Version) bool {
		return v.Served && (r.Definition == nil || !r.Definition.Serves(v.Name))
	}) {
		if p.lacking.IsZero() {
			p.lacking = now
		}
		if now.Equal(p.lacking) || now.Sub(p.failed) < 10*time.Second {
			return true
		}
	}
	sighting := drift.Sighting{Definition: r.Definition, By: now}
	switch {
	case !p.lacking.IsZero():
		sighting.By = p.lacking
	case last != nil && r.Definition != nil && !r.Modified.IsZero() && onlySchemas(model.Compare(last, r.Definition)):
		sighting.By = earlier(r.Modified, now)
	}
	p.lacking = time.Time{}
	p.tracker.record(view.SourceOpenAPI, sighting, r.AsOf)
	return false
}

// onlySchemas reports whether OpenAPI shows all the differences, so that its date covers them.
func onlySchemas(differences []model.Difference) bool {
	return !slices.ContainsFunc(differences, func(d model.Difference) bool { return d.Kind != view.ChangeSchema })
}
