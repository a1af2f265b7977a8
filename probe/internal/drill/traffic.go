package drill

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// traffic sees the requests that the proxy forwards. It records the writes, and sets off a fault at its moment.
type traffic struct {
	next    http.RoundTripper
	history *history
	// actors has the actor of each token.
	actors  map[string]actor
	ignored []string

	mu       sync.Mutex
	writes   []write
	refusals []string
	// counts has the number of writes so far, by a moment without its nth.
	counts map[moment]int
	// states are those that answers have shown, so that a write that changed nothing is not recorded.
	states map[string]bool
	// lastRequest is by actor. lastWatch is the controller's, by resource.
	lastRequest map[actor]time.Time
	lastWatch   map[view.Resource]time.Time
	// locks are the paths of the leader locks that the controller has made.
	locks   []string
	trigger trigger
}

// trigger is called once, and holds up the write meanwhile: before it is sent, or before its answer is.
type trigger struct {
	at            moment
	before, after func(write)
}

func newTraffic(h *history, tokens map[string]string, ignored []string) *traffic {
	t := &traffic{
		history: h, ignored: ignored, actors: map[string]actor{}, counts: map[moment]int{}, states: map[string]bool{},
		lastRequest: map[actor]time.Time{}, lastWatch: map[view.Resource]time.Time{},
	}
	for name, token := range tokens {
		t.actors[token] = actor(name)
	}
	return t
}

// RoundTrip implements http.RoundTripper.
func (t *traffic) RoundTrip(r *http.Request) (*http.Response, error) {
	who := t.actors[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	info := kube.ParseRequest(r.Method, r.URL)
	resource := info.GroupResource()
	isIgnored := resource.IsRoutine() || slices.Contains(t.ignored, resource.String())
	t.mu.Lock()
	t.lastRequest[who] = time.Now()
	if who == byController && info.Verb == "watch" && !isIgnored {
		t.lastWatch[resource] = time.Now()
	}
	t.mu.Unlock()

	if who == "" || who == byDrill || !isStoredWrite(r, info) {
		return t.next.RoundTrip(r)
	}
	isLock, err := writesLock(r, resource)
	switch {
	case err != nil:
		return nil, err
	case isLock && who == byController && info.Verb == "create":
		return t.forwardNewLock(r)
	case isLock || isIgnored:
		return t.next.RoundTrip(r)
	default:
		return t.forwardWrite(r, info, who)
	}
}

func isStoredWrite(r *http.Request, info kube.RequestInfo) bool {
	isWrite := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, info.Verb)
	isReview := info.Group == "authorization.k8s.io" || info.Group == "authentication.k8s.io"
	isCall := slices.Contains([]string{"token", "exec", "attach", "portforward", "proxy"}, info.Subresource)
	return info.WellFormed && isWrite && !isReview && !isCall && !r.URL.Query().Has("dryRun")
}

// leaderAnnotation marks a ConfigMap or Endpoints that serves as a lock, as they did before there were Leases.
const leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"

// writesLock reports whether a request is part of a leader election.
func writesLock(r *http.Request, resource view.Resource) (bool, error) {
	if r.Body == nil || resource.Name != "configmaps" && resource.Name != "endpoints" {
		return resource.String() == "leases.coordination.k8s.io", nil
	}
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(leaderAnnotation)), err
}

// forward returns the answer, and its body too.
func (t *traffic) forward(r *http.Request) (*http.Response, []byte, error) {
	// The write may be stored although its sender is killed, and then we must know.
	r = r.Clone(context.WithoutCancel(r.Context()))
	r.Header.Del("Accept-Encoding")
	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	if err != nil {
		return nil, nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, body, nil
}

func (t *traffic) forwardNewLock(r *http.Request) (*http.Response, error) {
	response, body, err := t.forward(r)
	if err != nil {
		return nil, err
	}
	if lock, _ := wire.ReadMeta(bytes.NewReader(body), response.Header.Get("Content-Type")); lock.Name != "" {
		t.mu.Lock()
		t.locks = append(t.locks, r.URL.Path+"/"+lock.Name)
		t.mu.Unlock()
	}
	return response, nil
}

func (t *traffic) forwardWrite(r *http.Request, info kube.RequestInfo, who actor) (*http.Response, error) {
	w := write{moment: moment{actor: who, verb: info.Verb, resource: info.GroupResource()}}
	if info.Subresource != "" {
		w.verb += "-" + info.Subresource
	}
	t.history.follow(w.resource, info.Version)
	if before := t.takeBefore(w.moment); before != nil {
		before(w)
	}
	w.versionBefore = t.latestVersion(w.resource)
	w.began = time.Now()

	response, body, err := t.forward(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		t.addRefusal(w, response.StatusCode)
		return response, nil
	}
	w.created = response.StatusCode == http.StatusCreated && info.Subresource == ""
	w.deleted = info.Verb == "delete" || info.Verb == "deletecollection" || info.Subresource == "eviction"
	for _, object := range writtenObjects(info, body, response.Header.Get("Content-Type")) {
		w.key = kube.Key(object.Namespace, object.Name)
		w.uid = object.UID
		w.version = parseVersion(object.Version)
		w.terminating = object.Terminating
		if after := t.add(w); after != nil {
			after(w)
		}
	}
	return response, nil
}

// writtenObjects reads the answer to an accepted write. Of one that it cannot read, it knows only the name.
func writtenObjects(info kube.RequestInfo, body []byte, contentType string) []wire.Meta {
	if info.Verb == "deletecollection" {
		var objects []wire.Meta
		_, _ = wire.ReadList(bytes.NewReader(body), contentType, func(object *wire.Object) error {
			objects = append(objects, wire.Meta{Object: *object})
			return nil
		})
		return objects
	}
	if object, _ := wire.ReadMeta(bytes.NewReader(body), contentType); object.Name != "" {
		return []wire.Meta{object}
	}
	object := wire.Object{Name: info.Name}
	if info.Resource != "namespaces" {
		object.Namespace = info.Namespace
	}
	if status, err := wire.ReadStatus(body, contentType); err == nil && status.Details != nil {
		object.UID = string(status.Details.UID)
	}
	return []wire.Meta{{Object: object}}
}

// takeBefore returns the trigger if the next write of this sort is its moment.
func (t *traffic) takeBefore(sort moment) func(write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := sort
	next.nth = t.counts[sort] + 1
	if next != t.trigger.at {
		return nil
	}
	before := t.trigger.before
	t.trigger.before = nil
	return before
}

// add records a write unless it changed nothing, and returns the trigger if this is its moment.
func (t *traffic) add(w write) (after func(write)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := fmt.Sprint(w.uid, " at ", w.version)
	switch {
	case w.deleted:
		t.states[state] = true
		state = w.uid + " deleted"
	case w.terminating && t.states[state]:
		state += " again" // the write that removes the last finalizer is answered with the old version
	}
	if w.uid != "" && t.states[state] {
		return nil
	}
	t.states[state] = true
	t.counts[w.moment]++
	w.nth = t.counts[w.moment]
	t.writes = append(t.writes, w)
	if w.moment != t.trigger.at {
		return nil
	}
	return t.trigger.after
}

// addRefusal passes over conflicts and missing objects, which every controller meets.
func (t *traffic) addRefusal(w write, code int) {
	if w.actor != byController || code == http.StatusConflict || code == http.StatusNotFound {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if refusal := fmt.Sprintf("%s %s (%d)", w.verb, w.resource, code); !slices.Contains(t.refusals, refusal) {
		t.refusals = append(t.refusals, refusal)
	}
}

// latestVersion also asks the answers, since our own watch may not have shown the last write yet.
func (t *traffic) latestVersion(resource view.Resource) uint64 {
	version := t.history.version(resource)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.writes {
		if w.resource == resource {
			version = max(version, w.version)
		}
	}
	return version
}

func (t *traffic) setTrigger(next trigger) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trigger = next
}

func (t *traffic) lastRequestBy(who actor) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastRequest[who]
}

// lastWatchOf returns when the controller last began to watch a resource, or any if that is the zero value.
func (t *traffic) lastWatchOf(resource view.Resource) (last time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for watched, at := range t.lastWatch {
		if (resource == view.Resource{} || resource == watched) && at.After(last) {
			last = at
		}
	}
	return last
}

// takeLocks returns the paths of the leader locks that the controller has made, and forgets them.
func (t *traffic) takeLocks() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	locks := t.locks
	t.locks = nil
	return locks
}
