package crd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// shadowLimit sets the pace at which a CRD's shadow is verified. Definitions seldom change.
const shadowLimit = 3 * time.Minute

// direct reads one CRD by name. That needs rights to that name only, and no other CRD is ever sent to us.
type direct struct {
	tracker *tracker
	last    metav1.ObjectMeta // of the CRD as last read
	invalid error             // why the CRD as last sent cannot be parsed

	// A listed CRD is recorded only when the list ends, because the watch replays later changes from there.
	listing bool
	listed  []byte
	lists   int
}

func (d *direct) scope() kube.Scope {
	return kube.Scope{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
		FieldSelector: "metadata.name=" + d.tracker.resource.String(),
	}
}

// read fetches the CRD once, by list or else by get. object is nil if there is none.
func (d *direct) read(ctx context.Context, client *kube.Client) (object []byte, mayList bool, err error) {
	scope := d.scope()
	list, err := kube.JSON[struct{ Items []json.RawMessage }](ctx, client, kube.Request{Path: scope.Path(), Query: scope.Query()})
	mayList = kube.Code(err) != http.StatusForbidden
	if len(list.Items) > 0 {
		object = list.Items[0]
	}
	if !mayList {
		object, err = kube.JSON[json.RawMessage](ctx, client, kube.Request{Path: scope.Path() + "/" + d.tracker.resource.String()})
	}
	isAbsent := !mayList && kube.Code(err) == http.StatusNotFound
	if err != nil && !isAbsent {
		return nil, mayList, fmt.Errorf("read the CRD: %w", err)
	}
	return object, mayList, nil
}

// watch follows the CRD through a shadow until a right is refused, and reports whether that ever worked.
func (d *direct) watch(ctx context.Context, pool *shadow.Pool) (worked bool) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	handle := pool.Acquire(d.scope(), shadow.Need{Limit: shadowLimit, Inspector: d, Health: func(verified time.Time, err error) {
		switch {
		case kube.Code(err) == http.StatusForbidden:
			stop()
		case err != nil:
			d.tracker.fail(fmt.Errorf("watch the CRD: %w", err))
		case d.invalid == nil:
			d.tracker.verify(verified)
		}
	}})
	<-ctx.Done()
	handle.Release()
	return handle.HasWatched()
}

// BeginList implements shadow.Inspector.
func (d *direct) BeginList() {
	d.listing = true
	d.listed = nil
}

// Inspect implements shadow.Inspector.
func (d *direct) Inspect(_ string, object []byte, stamp ledger.Stamp) {
	switch {
	case d.listing:
		d.listed = bytes.Clone(object)
	case stamp.Slack == 0:
		d.record(object, stamp.Seen, true)
	default:
		d.record(object, time.Time{}, false) // a late event says nothing of the present
	}
}

// EndList implements shadow.Inspector.
func (d *direct) EndList() {
	d.record(d.listed, time.Time{}, false)
	d.listing = false
	d.listed = nil
	d.lists++
}

// record takes a CRD, or its absence if object is nil. live says that it changed just now, at asOf.
func (d *direct) record(object []byte, asOf time.Time, live bool) {
	sighting, meta, err := parseSighting(object, d.last)
	d.invalid = err
	if err != nil {
		d.tracker.fail(fmt.Errorf("read the CRD: %w", err))
		return
	}
	if live {
		sighting.After = asOf
		sighting.By = asOf
	}
	d.last = meta
	d.tracker.record(view.SourceCRD, sighting, asOf)
}

// parseSighting parses a CRD, and dates its change since before by the server's timestamp, which is cut to a second.
func parseSighting(object []byte, before metav1.ObjectMeta) (drift.Sighting, metav1.ObjectMeta, error) {
	now := time.Now()
	sighting := drift.Sighting{By: now}
	var crd metav1.PartialObjectMetadata
	if object == nil {
		return sighting, crd.ObjectMeta, nil
	}
	err := json.Unmarshal(object, &crd)
	if err == nil {
		sighting.Definition, err = model.Parse(object)
	}
	sighting.UID, sighting.ResourceVersion = string(crd.UID), crd.ResourceVersion
	// After several edits managedFields names only the last writer, who may have changed nothing that matters.
	oneEdit := crd.UID == before.UID && crd.Generation <= before.Generation+1
	if oneEdit || crd.Generation <= 1 {
		sighting.Writer = func(kinds []view.ChangeKind) string { return writer(before.ManagedFields, crd.ManagedFields, kinds) }
	}
	sighting.Edited = crd.Generation > 1
	sighting.Written = writtenBy(crd.ObjectMeta, now)
	if written := lastWrite(before.ManagedFields, crd.ManagedFields); !written.IsZero() {
		sighting.By = pace.Earlier(written.Add(time.Second), now)
		if crd.Generation == before.Generation+1 {
			sighting.After = pace.Earlier(written, now)
		}
	}
	return sighting, crd.ObjectMeta, err
}

// writtenBy returns when the CRD's spec was last written, at the latest. It is zero if nothing dates it.
func writtenBy(crd metav1.ObjectMeta, now time.Time) time.Time {
	written := crd.CreationTimestamp.Time
	if crd.Generation > 1 {
		// An injector that rotates the webhook's CA bundle changes nothing that matters.
		written = lastWrite(nil, slices.DeleteFunc(slices.Clone(crd.ManagedFields), ownsOnlyBundle))
		if written.IsZero() {
			return now
		}
	}
	if written.IsZero() {
		return written
	}
	return pace.Earlier(written.Add(time.Second), now)
}
