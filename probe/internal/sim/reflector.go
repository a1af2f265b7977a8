package sim

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// reflector models client-go's, which controller-runtime uses too.
type reflector struct {
	*informer
	streaming bool
	// version is where it would resume, and unusable says that the server has refused to list from there.
	version  int
	unusable bool

	backoff      time.Duration
	backoffReset time.Time
}

func (r *reflector) run(ctx context.Context) {
	for ctx.Err() == nil {
		r.listAndWatch(ctx)
		r.backOff(ctx)
	}
}

func (r *reflector) backOff(ctx context.Context) {
	if time.Since(r.backoffReset) > 2*time.Minute {
		r.backoff = 800 * time.Millisecond
		r.backoffReset = time.Now()
	}
	sleep(ctx, r.between(r.backoff, 2*r.backoff, r.name))
	r.backoff = min(2*r.backoff, 30*time.Second)
}

func (r *reflector) listAndWatch(ctx context.Context) {
	var open *stream
	if r.streaming {
		open = r.streamList(ctx)
	}
	if open == nil && r.plainList(ctx) != nil {
		return
	}
	for ctx.Err() == nil {
		began := time.Now()
		events := 0
		var err error
		if open == nil {
			open, err = r.open(ctx, fromVersion(r.version))
		}
		if err == nil {
			events, err = open.follow(&r.version)
			open = nil
		}
		switch {
		case isWorthRetrying(err):
			r.backOff(ctx)
		case !endedQuietly(err), events == 0 && time.Since(began) < time.Second:
			return
		}
	}
}

func isWorthRetrying(err error) bool {
	return utilnet.IsConnectionRefused(err) || codeOf(err) == http.StatusTooManyRequests
}

// endedQuietly is true of the errors that client-go takes for the ordinary end of a watch.
func endedQuietly(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err)
}

func isUnusableVersion(err error) bool {
	return codeOf(err) == http.StatusGone || codeOf(err) == http.StatusGatewayTimeout
}

// withRetries repeats a request whose connection broke, as client-go's REST client does.
func withRetries[T any](ctx context.Context, try func() (T, error)) (T, error) {
	result, err := try()
	for retries := 0; retries < 10 && endedQuietly(err) && sleep(ctx, time.Second); retries++ {
		result, err = try()
	}
	return result, err
}

func (r *reflector) open(ctx context.Context, query url.Values) (*stream, error) {
	query.Set("allowWatchBookmarks", "true")
	query.Set("timeoutSeconds", strconv.Itoa(int(r.between(5*time.Minute, 10*time.Minute, r.name).Seconds())))
	return withRetries(ctx, func() (*stream, error) { return r.watch(ctx, query) })
}

// streamList fills the cache from a streaming list, and returns its watch. It returns nil to ask for a plain list.
func (r *reflector) streamList(ctx context.Context) *stream {
	for ctx.Err() == nil {
		query := fromVersion(r.version)
		if r.unusable {
			query = url.Values{}
		}
		query.Set("sendInitialEvents", "true")
		query.Set("resourceVersionMatch", "NotOlderThan")
		began := time.Now()
		s, err := r.open(ctx, query)
		if err == nil {
			if err = r.readInitialEvents(s); err == nil {
				return s
			}
			s.close()
		}
		switch {
		case isWorthRetrying(err):
			r.backOff(ctx)
		case isUnusableVersion(err):
			r.unusable = true
		case !endedQuietly(err), time.Since(began) < time.Second:
			return nil
		}
	}
	return nil
}

func (r *reflector) readInitialEvents(s *stream) error {
	objects := map[string]*object{}
	for {
		e, err := s.next()
		switch {
		case err != nil:
			return err
		case e.endsList:
			r.replace(slices.Collect(maps.Values(objects)))
			r.version = e.object.version
			r.unusable = false
			return nil
		case e.kind == added:
			objects[e.object.key] = &e.object
		}
	}
}

func (r *reflector) plainList(ctx context.Context) error {
	query := fromVersion(r.version)
	switch {
	case r.unusable:
		query = url.Values{"limit": {"500"}}
	case r.version == 0:
		query = url.Values{"limit": {"500"}, "resourceVersion": {"0"}}
	}
	listed, err := withRetries(ctx, func() (page, error) { return r.list(ctx, r.scope, query) })
	if isUnusableVersion(err) && !r.unusable {
		r.unusable = true
		return r.plainList(ctx)
	}
	if err != nil {
		return err
	}
	r.replace(listed.objects)
	r.version = listed.version
	r.unusable = false
	return nil
}
