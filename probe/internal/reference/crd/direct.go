package crd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

const (
	crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	// A watch is short, because only its orderly end proves that it was not stalled.
	watchSeconds = 60
	overdue      = 10 * time.Second
	// watchesPerList makes us list now and then: after an etcd restore, a resumed watch skips changes.
	watchesPerList = 10
	maxEvent       = 16 << 20
)

var (
	errNoWatch = errors.New("we may read the CRD but not watch it")
	errExpired = errors.New("the watch cannot be resumed")
)

// direct reads one CRD by name. That needs rights to that name only, and no other CRD is ever sent to us.
type direct struct {
	tracker *tracker
	client  *kube.Client

	version string   // to watch from; empty if we cannot
	watched bool     // a watch was allowed
	broken  bool     // the last watch failed
	meta    metadata // of the CRD as last read
}

func (d *direct) query() url.Values {
	return url.Values{"fieldSelector": {"metadata.name=" + d.tracker.resource.String()}}
}

// read fetches the CRD as it is now.
func (d *direct) read(ctx context.Context) error {
	if d.broken {
		// A list would pass over a change that was made and undone while we were cut off.
		_ = d.watch(ctx, 1, false) // the list below tells whether the server can be read
	}
	began := time.Now()
	list, err := kube.JSON[struct {
		Metadata metadata          `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}](ctx, d.client, kube.Request{Path: crdPath, Query: d.query()})
	var object json.RawMessage
	switch {
	case kube.Code(err) == http.StatusForbidden:
		d.version, d.broken = "", false
		object, err = kube.JSON[json.RawMessage](ctx, d.client, kube.Request{Path: crdPath + "/" + d.tracker.resource.String()})
		if kube.Code(err) == http.StatusNotFound {
			err = nil
		}
	case err == nil && list.Metadata.ResourceVersion == "":
		err = errors.New("the reply is not a list")
	case err == nil:
		d.version, d.broken = list.Metadata.ResourceVersion, false
		if len(list.Items) > 0 {
			object = list.Items[0]
		}
	}
	if err == nil {
		err = d.take(object, began, false)
	}
	if err != nil {
		return fmt.Errorf("read the CRD: %w", err)
	}
	return nil
}

// follow watches on from the last read. It returns nil when it is time to read again.
func (d *direct) follow(ctx context.Context) error {
	if d.version == "" {
		return errNoWatch
	}
	for range watchesPerList {
		began := time.Now()
		err := d.watch(ctx, watchSeconds+rand.N(watchSeconds/4), true)
		switch {
		case kube.Code(err) == http.StatusForbidden:
			return errNoWatch
		case kube.Code(err) == http.StatusGone, errors.Is(err, errExpired):
			return nil
		case err != nil:
			d.broken = true
			return fmt.Errorf("watch the CRD: %w", err)
		case time.Since(began) < time.Second:
			d.broken = true
			return nil // something ends watches at once, so back off
		}
		d.tracker.verify(time.Now())
	}
	return nil
}

// watch records events until the server ends the stream. live says that they arrive as they happen.
func (d *direct) watch(ctx context.Context, seconds int, live bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+overdue)
	defer cancel()
	query := d.query()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", d.version)
	query.Set("timeoutSeconds", strconv.Itoa(seconds))
	resp, err := d.client.Do(ctx, kube.Request{Path: crdPath, Query: query})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	d.watched = true
	return d.consume(resp.Body, live)
}

func (d *direct) consume(stream io.Reader, live bool) error {
	limited := &io.LimitedReader{R: stream}
	decoder := json.NewDecoder(limited)
	for {
		limited.N = maxEvent
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		switch err := decoder.Decode(&event); {
		case err != nil && limited.N == 0:
			return fmt.Errorf("an event is larger than %d MiB", maxEvent>>20)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case event.Type == "ERROR":
			return errExpired // whatever the error, a list is the way on
		}
		meta, err := parseMetadata(event.Object)
		if err != nil {
			return err
		}
		var asOf time.Time // a replayed event says nothing of the present
		if live {
			asOf = time.Now()
		}
		switch event.Type {
		case "ADDED", "MODIFIED":
			err = d.take(event.Object, asOf, live)
		case "DELETED":
			err = d.take(nil, asOf, live)
		}
		if err != nil {
			return err
		}
		d.version = meta.ResourceVersion
	}
}

// take records a CRD, or its absence if object is nil.
func (d *direct) take(object json.RawMessage, asOf time.Time, live bool) error {
	now := time.Now()
	sighting := drift.Sighting{By: now}
	var meta metadata
	if object != nil {
		var err error
		if meta, err = parseMetadata(object); err != nil {
			return err
		}
		if sighting.Definition, err = model.Parse(object); err != nil {
			return err
		}
		before := d.meta
		sighting.UID, sighting.ResourceVersion = meta.UID, meta.ResourceVersion
		sighting.Writer = func(kinds []view.ChangeKind) string { return meta.writer(before, kinds) }
		if written := meta.written(before); !live && !written.IsZero() {
			// We learn of it late, so go by the server's timestamp, which is cut to a second.
			sighting.By = earlier(written.Add(time.Second), now)
			if meta.Generation == before.Generation+1 {
				sighting.After = earlier(written, now)
			}
		}
	}
	if live {
		sighting.By, sighting.After = asOf, asOf
	}
	d.meta = meta
	d.tracker.record(view.SourceCRD, sighting, asOf)
	return nil
}
