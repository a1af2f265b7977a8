package drill

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// history follows resources with watches of its own, which no fault touches, and keeps every change.
type history struct {
	ctx     context.Context
	client  *kube.Client
	ignored []string

	// starting is held while a resource is first listed, so that no write to it comes before.
	starting sync.Mutex

	mu       sync.Mutex
	followed map[view.Resource]string
	// objects has the last change of each object that exists, by resource and UID.
	objects map[view.Resource]map[string]change
	changes []change
	// versions has the latest version that each resource is known to have reached.
	versions map[view.Resource]uint64
}

func newHistory(ctx context.Context, client *kube.Client, ignored []string) *history {
	return &history{
		ctx: ctx, client: client, ignored: ignored,
		followed: map[view.Resource]string{}, objects: map[view.Resource]map[string]change{}, versions: map[view.Resource]uint64{},
	}
}

// follow begins to follow a resource, unless we do already or it cannot be listed.
func (h *history) follow(resource view.Resource, apiVersion string) {
	h.starting.Lock()
	defer h.starting.Unlock()
	if h.follows(resource) {
		return
	}
	scope := kube.Scope{Group: resource.Group, Version: apiVersion, Resource: resource.Name}
	version, err := h.list(scope, existed)
	if err != nil {
		return // it may not be installed yet, and the next write tries again
	}
	h.mu.Lock()
	h.followed[resource] = apiVersion
	h.mu.Unlock()
	go func() {
		for h.ctx.Err() == nil {
			if err == nil {
				h.watch(scope, version)
			}
			time.Sleep(100 * time.Millisecond)
			version, err = h.list(scope, created)
		}
	}()
}

func (h *history) follows(resource view.Resource) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.followed[resource] != ""
}

// list records how a resource differs from what we know of it. An unknown object is a change of the given type.
func (h *history) list(scope kube.Scope, unknown changeType) (version string, err error) {
	list, err := kube.JSON[unstructured.UnstructuredList](h.ctx, h.client, kube.Request{Path: scope.Path()})
	if err != nil {
		return "", err
	}
	resource := scope.GroupResource()
	h.mu.Lock()
	defer h.mu.Unlock()
	for uid, last := range h.objects[resource] {
		if !slices.ContainsFunc(list.Items, func(item unstructured.Unstructured) bool { return string(item.GetUID()) == uid }) {
			h.addDeletion(last, parseVersion(list.GetResourceVersion()))
		}
	}
	for i := range list.Items {
		h.addState(resource, &list.Items[i], unknown)
	}
	h.versions[resource] = max(h.versions[resource], parseVersion(list.GetResourceVersion()))
	return list.GetResourceVersion(), nil
}

// watch records changes until the watch ends, for whatever reason.
func (h *history) watch(scope kube.Scope, version string) {
	query := url.Values{"watch": {"true"}, "resourceVersion": {version}}
	response, err := h.client.Do(h.ctx, kube.Request{Path: scope.Path(), Query: query})
	if err != nil {
		return
	}
	defer response.Body.Close()
	resource := scope.GroupResource()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string
			Object unstructured.Unstructured
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" {
			return
		}
		h.mu.Lock()
		if event.Type != "DELETED" {
			h.addState(resource, &event.Object, created)
		} else if last, known := h.objects[resource][string(event.Object.GetUID())]; known {
			h.addDeletion(last, parseVersion(event.Object.GetResourceVersion()))
		}
		h.mu.Unlock()
	}
}

// addState needs h.mu.
func (h *history) addState(resource view.Resource, object *unstructured.Unstructured, unknown changeType) {
	if object.GetAnnotations()[leaderAnnotation] != "" {
		return
	}
	c := change{
		what: unknown, resource: resource, key: kube.Key(object.GetNamespace(), object.GetName()), uid: string(object.GetUID()),
		version: parseVersion(object.GetResourceVersion()), at: time.Now(), generateName: object.GetGenerateName(),
	}
	if last, known := h.objects[resource][c.uid]; known {
		if last.version == c.version {
			return
		}
		c.what = updated
		c.before = last.after
	}
	c.after = flatten(object, h.ignored)
	if h.objects[resource] == nil {
		h.objects[resource] = map[string]change{}
	}
	h.objects[resource][c.uid] = c
	h.changes = append(h.changes, c)
	h.versions[resource] = max(h.versions[resource], c.version)
}

// addDeletion needs h.mu.
func (h *history) addDeletion(last change, version uint64) {
	c := last
	c.what = deleted
	c.version = version
	c.at = time.Now()
	c.before = last.after
	c.after = nil
	delete(h.objects[c.resource], c.uid)
	h.changes = append(h.changes, c)
	h.versions[c.resource] = max(h.versions[c.resource], version)
}

// version returns the latest version that a resource is known to have reached.
func (h *history) version(resource view.Resource) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.versions[resource]
}

// lastActivity returns the latest change to a field that is not ignored, or the zero value.
func (h *history) lastActivity() change {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range slices.Backward(h.changes) {
		if c.what != existed && len(c.changedPaths()) > 0 {
			return c
		}
	}
	return change{}
}

// parseVersion relies on the API server being ours: its versions are etcd's revisions.
func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}
