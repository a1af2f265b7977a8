package discover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apidiscovery "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	requestsPerSecond = 100
	requestTimeout    = 20 * time.Second
	pageSize          = 250
	// maxAttempts is how often a request is sent to a server that answers 429.
	maxAttempts = 3

	acceptMetadata  = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	acceptDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
)

// LimitRate wraps a transport, as rest.Config.Wrap wants.
func LimitRate(next http.RoundTripper) http.RoundTripper {
	return limitedTransport{next, rate.NewLimiter(requestsPerSecond, requestsPerSecond/2)}
}

type limitedTransport struct {
	next    http.RoundTripper
	limiter *rate.Limiter
}

func (t limitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.limiter.Wait(r.Context()); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(r)
}

// reader asks the API server, and keeps account of what it was not shown.
type reader struct {
	Options

	mu     sync.Mutex
	unseen map[string][]string // by reason
	failed map[string]error    // by kind

	// staleGroups are those whose aggregated API server does not answer.
	staleGroups []string
	// notes are further warnings.
	notes []string
}

func (r *reader) couldNotSee(what string, err error) {
	reason := err.Error()
	switch {
	case kube.Code(err) == http.StatusForbidden && len(r.Namespaces) == 0:
		reason = "no right to list them in all namespaces; try --namespace"
	case kube.Code(err) == http.StatusForbidden:
		reason = "no right to list them"
	case errors.Is(err, context.DeadlineExceeded):
		reason = fmt.Sprintf("no answer within %s", requestTimeout)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unseen == nil {
		r.unseen = map[string][]string{}
	}
	r.unseen[reason] = append(r.unseen[reason], what)
}

func (r *reader) warnings() []string {
	warnings := []string{}
	for _, reason := range slices.Sorted(maps.Keys(r.unseen)) {
		names := slices.Compact(slices.Sorted(slices.Values(r.unseen[reason])))
		warnings = append(warnings, fmt.Sprintf("Could not see %s: %s.", strings.Join(names, ", "), reason))
	}
	return append(warnings, r.notes...)
}

// resources lists what can be watched, each at its preferred version. Aggregated discovery takes two
// requests for any number of groups, and answers for an aggregated API that is down.
func (r *reader) resources(ctx context.Context) ([]kube.APIResource, error) {
	var all []kube.APIResource
	for _, path := range []string{"/api", "/apis"} {
		var groups apidiscovery.APIGroupDiscoveryList
		err := r.get(ctx, kube.Request{Path: path, Accept: acceptDiscovery}, func(response *http.Response) error {
			return json.NewDecoder(response.Body).Decode(&groups)
		})
		if err == nil && groups.Kind != "APIGroupDiscoveryList" {
			err = errors.New("it has no aggregated discovery, which came with Kubernetes 1.30")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the cluster: %w: check --kubeconfig and --context", err)
		}
		for _, group := range groups.Items {
			all = append(all, r.resourcesOf(group)...)
		}
	}
	return all, nil
}

func (r *reader) resourcesOf(group apidiscovery.APIGroupDiscovery) []kube.APIResource {
	var found []kube.APIResource
	seen := map[string]bool{}
	for _, version := range group.Versions {
		if version.Freshness == apidiscovery.DiscoveryFreshnessStale {
			r.couldNotSee(group.Name+"/"+version.Version, errors.New("its aggregated API server does not answer"))
			r.staleGroups = append(r.staleGroups, group.Name)
			continue
		}
		for _, resource := range version.Resources {
			if seen[resource.Resource] || !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "watch") {
				continue
			}
			seen[resource.Resource] = true
			found = append(found, kube.APIResource{
				Group: group.Name, Version: version.Version, Name: resource.Resource,
				Namespaced: resource.Scope == apidiscovery.ScopeNamespace,
				HasStatus: slices.ContainsFunc(resource.Subresources, func(s apidiscovery.APISubresourceDiscovery) bool {
					return s.Subresource == "status"
				}),
			})
		}
	}
	return found
}

func (r *reader) get(ctx context.Context, request kube.Request, read func(*http.Response) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		response, err := r.Client.Do(ctx, request) //nolint:bodyclose // Finish closes it
		if err == nil {
			err = read(response)
			kube.Finish(response.Body)
		}
		if kube.Code(err) != http.StatusTooManyRequests || attempt == maxAttempts {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(max(kube.RetryAfter(err), time.Second)):
		}
	}
}

// listing is a list that is read page by page.
type listing struct {
	scope  kube.Scope
	accept string
	// enough, if set, is asked after each page that is not the last.
	enough func() bool
}

// list holds one item at a time. It reports whether it stopped before the end.
func list[T any](ctx context.Context, r *reader, l listing, each func(T)) (partial bool, err error) {
	query := l.scope.Query()
	query.Set("limit", strconv.Itoa(pageSize))
	for {
		var meta metav1.ListMeta
		err := r.get(ctx, kube.Request{Path: l.scope.Path(), Query: query, Accept: l.accept}, func(response *http.Response) error {
			return decodePage(json.NewDecoder(response.Body), &meta, each)
		})
		if err != nil || meta.Continue == "" {
			return false, err
		}
		if meta.Continue == query.Get("continue") || l.enough != nil && l.enough() {
			return true, nil
		}
		query.Set("continue", meta.Continue)
	}
}

func decodePage[T any](page *json.Decoder, meta *metav1.ListMeta, each func(T)) error {
	_, err := page.Token()
	for err == nil && page.More() {
		var key json.Token
		key, err = page.Token()
		switch {
		case err != nil:
		case key == "items":
			err = decodeItems(page, each)
		case key == "metadata":
			err = page.Decode(meta)
		default:
			err = page.Decode(new(json.RawMessage))
		}
	}
	if err == nil {
		_, err = page.Token() // or a page that was cut off would pass for the last
	}
	return err
}

func decodeItems[T any](page *json.Decoder, each func(T)) error {
	if opening, err := page.Token(); err != nil || opening == nil {
		return err
	}
	for page.More() {
		var item T
		if err := page.Decode(&item); err != nil {
			return err
		}
		each(item)
	}
	_, err := page.Token()
	return err
}
