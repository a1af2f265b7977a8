package sim

import (
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

// resource is one of the two kinds that the model serves. Deployments have a status, and ConfigMaps none.
type resource struct{ name, kind, group string }

var (
	configMaps  = resource{"configmaps", "ConfigMap", ""}
	deployments = resource{"deployments", "Deployment", "apps"}
)

func (r resource) apiVersion() string { return strings.TrimPrefix(r.group+"/v1", "/") }

func (r resource) prefix() string {
	if r.group == "" {
		return "/api/v1"
	}
	return "/apis/" + r.apiVersion()
}

// objectID names an object. key is "namespace/name".
type objectID struct {
	resource resource
	key      string
}

func (id objectID) namespace() string { return id.key[:strings.IndexByte(id.key, '/')] }
func (id objectID) name() string      { return id.key[strings.IndexByte(id.key, '/')+1:] }

func (id objectID) path() string {
	return scope{resource: id.resource, namespace: id.namespace()}.path() + "/" + id.name()
}

// object is one version of an object. It is never changed once stored.
type object struct {
	objectID
	uid     string
	version int
	created time.Time
	// selected is true if it has the label that selectors ask for.
	selected bool
	// undecodable is true if it has a value that clients fail on.
	undecodable          bool
	generation, observed int
}

// These are the only label selectors in use.
const selector, matchesNothing = "tier=web", "tier=none"

type scope struct {
	resource  resource
	namespace string // empty for all
	selects   bool
}

// filter returns the object if it is in the scope, and otherwise nil.
func (s scope) filter(o *object) *object {
	if o == nil || o.resource != s.resource || s.selects && !o.selected {
		return nil
	}
	if s.namespace != "" && s.namespace != o.namespace() {
		return nil
	}
	return o
}

func (s scope) path() string {
	if s.namespace == "" {
		return s.resource.prefix() + "/" + s.resource.name
	}
	return s.resource.prefix() + "/namespaces/" + s.namespace + "/" + s.resource.name
}

func (s scope) String() string {
	text := s.resource.name
	if s.namespace != "" {
		text += " in " + s.namespace
	}
	if s.selects {
		text += " with " + selector
	}
	return text
}

// change is one write. before is nil for a creation, and after for a deletion.
type change struct {
	objectID
	version       int
	at            time.Time
	before, after *object
	// lost is true if the watch cache never got it.
	lost bool
}

// storage is etcd, and the API server's watch cache of it. It is under the world's lock.
type storage struct {
	stored map[objectID]*object
	// cached is what lists are served from. It differs from stored only by lost changes.
	cached  map[objectID]*object
	log     []change
	history map[objectID][]change

	version   int
	versionAt time.Time
	// compacted is the oldest version that a watch can start from.
	compacted int
	uids      int
	// losesNext makes the watch cache lose the next change.
	losesNext bool
}

func newStorage() *storage {
	return &storage{
		stored: map[objectID]*object{}, cached: map[objectID]*object{}, history: map[objectID][]change{},
		version: 1000, versionAt: time.Now(),
	}
}

// head is the current version. It also rises with time, since a cluster has Leases that are renewed.
func (s *storage) head() int {
	const renewal = 2 * time.Second
	renewals := time.Since(s.versionAt) / renewal
	s.version += int(renewals)
	s.versionAt = s.versionAt.Add(renewals * renewal)
	return s.version
}

func (s *storage) newUID() string {
	s.uids++
	return "uid-" + strconv.Itoa(s.uids)
}

// write stores the next state of an object, which is nil for a deletion.
func (s *storage) write(id objectID, next *object) {
	s.version = s.head() + 1
	c := change{objectID: id, version: s.version, at: time.Now(), before: s.stored[id], after: next, lost: s.losesNext}
	s.losesNext = false
	if next != nil {
		next.version = s.version
	}
	s.log = append(s.log, c)
	s.history[id] = append(s.history[id], c)
	put(s.stored, id, next)
	if !c.lost {
		put(s.cached, id, next)
	}
}

func put(objects map[objectID]*object, id objectID, o *object) {
	if o == nil {
		delete(objects, id)
	} else {
		objects[id] = o
	}
}

func changesAfter(changes []change, version int) []change {
	return changes[sort.Search(len(changes), func(i int) bool { return changes[i].version > version }):]
}

// list returns a scope's objects as of a version, in the order of their keys.
func (s *storage) list(in scope, version int) []*object {
	objects := s.cached
	if later := changesAfter(s.log, version); len(later) > 0 {
		objects = maps.Clone(objects)
		for _, c := range slices.Backward(later) {
			put(objects, c.objectID, c.before)
		}
	}
	var found []*object
	for _, o := range objects {
		if in.filter(o) != nil {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *object) int { return strings.Compare(a.key, b.key) })
	return found
}

// restore takes storage back to a version, as a restore of etcd from a backup does.
func (s *storage) restore(version int) {
	undone := changesAfter(s.log, version)
	for _, c := range slices.Backward(undone) {
		put(s.stored, c.objectID, c.before)
		s.history[c.objectID] = s.history[c.objectID][:len(s.history[c.objectID])-1]
	}
	s.log = s.log[:len(s.log)-len(undone)]
	s.version = version
	s.versionAt = time.Now()
}

// refillCache is what an API server does as it starts. Watches cannot begin before that moment.
func (s *storage) refillCache() {
	s.cached = maps.Clone(s.stored)
	s.compacted = s.head()
}
