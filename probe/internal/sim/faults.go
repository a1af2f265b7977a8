package sim

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// party is whose requests a fault applies to.
type party string

const (
	theController party = "the controller"
	theSidecar    party = "the sidecar"
	both          party = "the controller and the sidecar"
)

// target picks requests. The zero resource and the empty namespace match any.
type target struct {
	party     party
	resource  resource
	namespace string
}

func (t target) matches(r request) bool {
	fromParty := t.party == both || r.fromSidecar == (t.party == theSidecar)
	return fromParty && (t.resource == resource{} || t.resource == r.resource) && (t.namespace == "" || t.namespace == r.namespace)
}

func (t target) String() string {
	if t.resource == (resource{}) {
		return string(t.party)
	}
	return string(t.party) + " on " + scope{resource: t.resource, namespace: t.namespace}.String()
}

// rule is a fault between the API server and its clients that applies until it is lifted.
type rule struct {
	target
	// refuses is the status with which reads are answered.
	refuses int
	// stalls holds up the events of every watch, and delay makes them late.
	stalls bool
	delay  time.Duration
	// listsAt is the old version at which lists are answered. Streaming lists are then refused.
	listsAt int
	// drops is a key whose events are lost, and omits one that lists leave out.
	drops, omits string
}

// rulesFor joins the rules that apply to a request. The caller holds the lock.
func (w *world) rulesFor(req request) rule {
	var all rule
	for _, r := range w.rules {
		if !r.matches(req) {
			continue
		}
		all.refuses = cmp.Or(all.refuses, r.refuses)
		all.stalls = all.stalls || r.stalls
		all.delay = max(all.delay, r.delay)
		all.listsAt = cmp.Or(all.listsAt, r.listsAt)
		all.drops = cmp.Or(all.drops, r.drops)
		all.omits = cmp.Or(all.omits, r.omits)
	}
	return all
}

// impose applies a rule until lift is called.
func (w *world) impose(r rule) (lift func()) {
	var disturbed []*disturbance
	if r.party != theController {
		disturbed = append(disturbed, &w.oracle.reference)
	}
	if r.party != theController && (r.stalls || r.delay > 0) {
		disturbed = append(disturbed, &w.oracle.ownWatch)
	}
	calm := w.disturb(disturbed...)
	w.locked(func() { w.rules = append(w.rules, &r) })
	return func() {
		w.locked(func() { w.rules = slices.DeleteFunc(w.rules, func(other *rule) bool { return other == &r }) })
		w.eachWatch(r.target, func(*watch) {})
		calm()
	}
}

// disturb tells the oracle of a fault that affects the sidecar's own view of the cluster.
func (w *world) disturb(what ...*disturbance) (calm func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range what {
		d.begin()
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, d := range what {
			d.end()
		}
	}
}

// eachWatch changes the open watches of a target, and has them look at what is due.
func (w *world) eachWatch(t target, do func(*watch)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, x := range w.watches {
		if t.matches(x.request) {
			do(x)
			x.notify()
		}
	}
}

// endWatches ends watches in good order, with an error event unless code is 0.
func (w *world) endWatches(t target, code int) {
	w.eachWatch(t, func(x *watch) { x.end(code) })
}

// stallWatches leaves the open watches alive and silent for good.
func (w *world) stallWatches(t target) {
	w.eachWatch(t, func(x *watch) { x.stalled = true })
}

// blackhole makes the connections of watches half-open.
func (w *world) blackhole(t target) {
	w.eachWatch(t, func(x *watch) { x.conn.blackhole() })
}

// breakConnections closes the connections of watches at the server, with a reset or without.
func (w *world) breakConnections(t target, reset bool) {
	w.eachWatch(t, func(x *watch) {
		if reset {
			_ = x.conn.SetLinger(0) // it never fails
		}
		_ = x.conn.Close()
	})
}

// loseEvent makes a change whose event the controller does not get.
func (w *world) loseEvent(id objectID, makeChange func()) {
	lift := w.impose(rule{target: target{party: theController, resource: id.resource}, drops: id.key})
	makeChange()
	w.wait(50 * time.Millisecond)
	lift()
}

// relistWithout has the controller list again, and get a list that lacks one object.
func (w *world) relistWithout(id objectID, relistTime time.Duration) {
	t := target{party: theController, resource: id.resource}
	lift := w.impose(rule{target: t, omits: id.key})
	w.endWatches(t, http.StatusGone)
	w.wait(relistTime)
	lift()
}

// restoreStorage takes etcd back to a version. The API server must be down.
func (w *world) restoreStorage(version int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.storage.restore(version)
	w.restoredAt = time.Now()
	for _, i := range w.allInformers() {
		i.compareAll()
	}
	for _, namespace := range namespaces() {
		for _, name := range names() {
			id := objectID{deployments, namespace + "/" + name}
			waitedBefore := !w.waitingSince[id.key].IsZero()
			w.noteGeneration(id)
			if !waitedBefore && !w.waitingSince[id.key].IsZero() {
				w.waitingSince[id.key] = time.Now()
			}
		}
	}
}

func (w *world) head() (version int) {
	w.locked(func() { version = w.storage.head() })
	return version
}
