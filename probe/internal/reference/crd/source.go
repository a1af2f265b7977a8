package crd

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/published"
)

// pollsPerAttempt is the number of polling intervals between two tries of a right that was refused.
const pollsPerAttempt = 20

// follow feeds a tracker by the best means that our rights allow, until ctx ends or the resource turns
// out to have no CRD.
func (f *Follower) follow(ctx context.Context, t *tracker) {
	crd := &direct{tracker: t}
	polling := &published.Subscription{Resource: t.resource, Interval: t.interval, Report: (&polled{tracker: t}).report}
	defer f.poller.Unsubscribe(polling)
	var isPolling bool
	afterFailure := pace.NewBackoff(15 * time.Second)
	// An API server that is starting refuses everyone until it has loaded its roles. So a refusal is soon
	// tried again: once if we never had the right, and with a back-off if we did.
	afterRefusal := wait.Backoff{Duration: 3 * time.Second, Factor: 100_000, Steps: 1}
	for pause := time.Duration(0); pace.Sleep(ctx, pause, nil); {
		began, lists := time.Now(), crd.lists
		object, mayList, err := crd.read(ctx, f.client)
		if object == nil && !t.seen() {
			err = f.checkNative(ctx, t.resource, err)
		}
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, errNative):
			t.markNative()
			return
		case errors.Is(err, errRefused), t.seen() && kube.Code(err) == http.StatusForbidden:
			isPolling = true
			f.poller.Subscribe(polling)
			pause = min(afterRefusal.Step(), pollsPerAttempt*t.interval())
		case err != nil:
			if !isPolling {
				t.fail(err)
			}
			pause = max(afterFailure.Step(), kube.RetryAfter(err))
		default:
			isPolling = false
			f.poller.Unsubscribe(polling)
			afterFailure = pace.NewBackoff(15 * time.Second)
			if mayList && crd.watch(ctx, f.pool) {
				afterRefusal = wait.Backoff{Duration: time.Second, Factor: 2, Steps: 16}
			}
			if crd.lists == lists && ctx.Err() == nil {
				crd.record(object, began, false) // no shadow has brought anything newer
			}
			pause = min(afterRefusal.Step(), t.interval()*19/20)
		}
	}
}

var (
	errNative  = errors.New("no CRD defines the resource")
	errRefused = errors.New("we may not read the CRD")
)

// checkNative asks discovery about a resource whose CRD a read did not find, or failed to.
func (f *Follower) checkNative(ctx context.Context, resource view.Resource, readErr error) error {
	refused := kube.Code(readErr) == http.StatusForbidden
	if readErr != nil && !refused {
		return readErr
	}
	native, err := published.Native(ctx, f.client, resource)
	switch {
	case native:
		return errNative
	case refused:
		return cmp.Or(err, errRefused)
	case kube.Code(err) == http.StatusForbidden:
		return nil // the CRD can be watched without discovery
	default:
		return err
	}
}

// polled turns the poller's readings into sightings.
type polled struct {
	tracker *tracker
	failed  time.Time // when a reading last failed
	lacking time.Time // since when readings have lacked a version that was served
}

func (p *polled) report(r published.Reading) (again bool) {
	now := time.Now()
	if r.Err != nil {
		p.failed = now
		p.lacking = time.Time{}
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
	sighting := drift.Sighting{Definition: r.Definition, By: now, Written: r.Modified}
	switch {
	case !p.lacking.IsZero():
		sighting.By = p.lacking
	case last != nil && r.Definition != nil && !r.Modified.IsZero() && onlySchemas(model.Compare(last, r.Definition)):
		sighting.By = pace.Earlier(r.Modified, now)
	}
	p.lacking = time.Time{}
	p.tracker.record(view.SourceOpenAPI, sighting, r.AsOf)
	return false
}

// onlySchemas reports whether OpenAPI shows all the differences, so that its date covers them.
func onlySchemas(differences []model.Difference) bool {
	return !slices.ContainsFunc(differences, func(d model.Difference) bool { return d.Kind != view.ChangeSchema })
}
