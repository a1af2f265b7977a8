package shadow

import (
	"context"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// The last choice is for aggregated APIs that cannot cut an object down to its metadata.
const (
	acceptWhole    = "application/json"
	acceptMetadata = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1," +
		acceptMetadataJSON
	acceptMetadataJSON = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," +
		"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

func accept(whole bool, metadata string) string {
	if whole {
		return acceptWhole
	}
	return metadata
}

// page reads one page of a consistent list.
func (s *Shadow) page(ctx context.Context, scope kube.Scope, query url.Values, whole bool, each func(*wire.Object) error) (wire.ListMeta, error) {
	resp, err := s.pool.client.Do(ctx, kube.Request{Path: scope.Path(), Query: query, Accept: accept(whole, acceptMetadataList)}) //nolint:bodyclose // Finish closes it
	if err != nil {
		return wire.ListMeta{}, err
	}
	defer kube.Finish(resp.Body)
	return wire.ReadList(resp.Body, resp.Header.Get("Content-Type"), each)
}

// stream is an open watch.
type stream struct {
	body   io.Closer
	events *wire.Watch
}

func (w *stream) close() {
	w.events.Release()
	w.body.Close()
}

// watchReader is wire.NewWatch or wire.SkimWatch.
type watchReader func(body io.Reader, contentType string) (*wire.Watch, error)

// open starts a watch from a version, or with none a streaming list.
func (s *Shadow) open(ctx context.Context, from string, timeout time.Duration, whole bool, read watchReader) (*stream, error) {
	query := s.scope.Query()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("timeoutSeconds", strconv.Itoa(int(timeout.Seconds())))
	if from == "" {
		query.Set("sendInitialEvents", "true")
		query.Set("resourceVersionMatch", "NotOlderThan")
	} else {
		query.Set("resourceVersion", from)
	}
	resp, err := s.pool.client.Do(ctx, kube.Request{
		Path: s.scope.Path(), Query: query, Accept: accept(whole, acceptMetadata),
	})
	if err != nil {
		return nil, err
	}
	events, err := read(resp.Body, resp.Header.Get("Content-Type"))
	if err != nil {
		resp.Body.Close()
		return nil, err
	}
	return &stream{body: resp.Body, events: events}, nil
}

// next turns an ERROR event into an error.
func (w *stream) next() (*wire.Event, error) {
	event, err := w.events.Next()
	if err == nil && event.Type == wire.Error {
		return nil, &kube.StatusError{Code: max(event.Code, 400)}
	}
	return event, err
}

func stateOf(o *wire.Object) ledger.State {
	return ledger.State{Version: o.Version, UID: ledger.Fingerprint(o.UID)}
}
