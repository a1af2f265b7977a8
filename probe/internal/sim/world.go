package sim

import (
	"fmt"
	"hash/fnv"
	legacyrand "math/rand"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"
)

// setup is what stays the same throughout a history.
type setup struct {
	informers []informerSetup
	settings  settings
	// noStreamingLists makes the server refuse them, as Kubernetes 1.33 does.
	noStreamingLists bool
	// ballast is the number of further ConfigMaps, which never change.
	ballast int
}

// world is a cluster with one controller and its sidecar.
type world struct {
	seed  uint64
	setup setup
	began time.Time
	// dir holds the sidecar's files.
	dir     string
	network *network

	// These belong to the goroutine that plays the history.
	random *rand.Rand
	server *apiServer
	// lasting are the faults that stay until someone applies their remedy.
	lasting []lastingFault

	// mu guards the rest, and is never held while waiting or while calling the probe.
	mu         sync.Mutex
	storage    *storage
	watches    []*watch
	rules      []*rule
	sidecar    *sidecar
	controller *controller
	// predecessors are killed processes that a verdict may still be about.
	predecessors []*controller
	// waitingSince has each Deployment whose status is behind, and since when.
	waitingSince map[string]time.Time
	// shownAt is when the answer to a list or a write last showed the controller anything.
	shownAt time.Time
	// restoredAt is when etcd was last restored.
	restoredAt time.Time
	oracle     oracle

	journal journal
}

// violation is a verdict that the truth does not allow.
type violation struct {
	// rule names the check that failed, and detail the case.
	rule, detail string
}

// outcome is how a history went. violation is nil if it passed.
type outcome struct {
	violation *violation
	lines     []string
	duration  time.Duration
}

// play runs a script in a new world. It must be called in a bubble of synctest.
func play(seed uint64, s setup, dir string, trace bool, script func(*world)) outcome {
	w := &world{
		seed: seed, setup: s, began: time.Now(), dir: dir, random: rand.New(rand.NewPCG(seed, 1)),
		network: &network{listeners: map[string]*listener{}}, storage: newStorage(), waitingSince: map[string]time.Time{},
	}
	w.journal.trace = trace
	w.oracle = oracle{settings: s.settings, wrongUntil: map[objectID]time.Time{}}
	w.notef("settings: %s", s.settings)
	for n, i := range s.informers {
		w.notef("informer %d: %s", n+1, i)
	}
	w.populate()
	w.startServer()
	w.startSidecar()
	w.startController()

	done := make(chan struct{})
	go func() {
		defer close(done)
		script(w)
	}()
	<-done

	duration := time.Since(w.began)
	w.killSidecar()
	w.killController()
	if w.server != nil {
		w.killServer()
	}
	time.Sleep(time.Hour) // synctest fails the test if any goroutine outlasts this
	synctest.Wait()
	return outcome{violation: w.journal.violation, lines: w.journal.lines, duration: duration}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// must is for errors that mean a fault in the simulator itself.
func (w *world) must(err error) {
	if err != nil {
		panic(fmt.Sprintf("seed %d: %v", w.seed, err))
	}
}

// between picks a duration from the seed, the time and a label. Unlike a draw from a shared source, it
// does not depend on the order in which goroutines run within one instant.
func (w *world) between(least, most time.Duration, label string) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(label)) // a hash never fails
	source := rand.NewPCG(w.seed^hash.Sum64(), uint64(time.Since(w.began)))
	return least + time.Duration(source.Uint64()%uint64(most-least))
}

// seedJitter seeds the source of the probe's own jitter. Doing so again and again keeps one race between
// two goroutines from shifting every later draw.
func (w *world) seedJitter() {
	legacyrand.Seed(int64(w.between(0, time.Hour, "jitter"))) //nolint:staticcheck // wait.Jitter uses this source
}

// store writes an object, or deletes it if next is nil. The caller holds the lock.
func (w *world) store(id objectID, next *object) {
	w.storage.write(id, next)
	w.tracef("stored %s %s@%d, exists: %t", id.resource.name, id.key, w.storage.version, next != nil)
	for _, i := range w.allInformers() {
		if i.scope.resource == id.resource {
			i.compare(id.key)
		}
	}
	if id.resource == deployments {
		w.noteGeneration(id)
	}
	for _, x := range w.watches {
		if x.resource == id.resource {
			x.notify()
		}
	}
}

// allInformers includes those of killed processes. The caller holds the lock.
func (w *world) allInformers() []*informer {
	if w.controller == nil {
		return nil
	}
	all := slices.Clip(w.controller.informers)
	for _, c := range w.predecessors {
		all = append(all, c.informers...)
	}
	return all
}

// edit changes an object as a user would, and makes it if it does not exist. adjust may be nil.
func (w *world) edit(id objectID, adjust func(*object)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := object{objectID: id, created: time.Now(), selected: true}
	if old := w.storage.stored[id]; old != nil {
		next = *old
	} else {
		next.uid = w.storage.newUID()
	}
	if id.resource == deployments {
		next.generation++
	}
	if adjust != nil {
		adjust(&next)
	}
	w.store(id, &next)
}

func (w *world) remove(id objectID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.storage.stored[id] != nil {
		w.store(id, nil)
	}
}

func namespaces() []string { return []string{"one", "two"} }

// names are those of the objects in each namespace. Background changes leave the first two alone, so
// that what a fault does to them lasts.
func names() []string { return []string{"a", "b", "c", "d"} }

func (w *world) populate() {
	for _, namespace := range namespaces() {
		for _, name := range names() {
			w.edit(objectID{configMaps, namespace + "/" + name}, nil)
			w.edit(objectID{deployments, namespace + "/" + name}, func(o *object) { o.observed = o.generation })
		}
	}
	for n := range w.setup.ballast {
		w.edit(objectID{configMaps, fmt.Sprintf("one/x%d", n)}, nil)
	}
}

// journal is the account of a history. It has a lock of its own, so that anything may write to it.
type journal struct {
	trace bool

	mu        sync.Mutex
	lines     []string
	violation *violation
}

// notef adds a line to the short history.
func (w *world) notef(format string, args ...any) {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	if w.journal.violation == nil {
		line := fmt.Sprintf("%8.3fs  %s", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
		w.journal.lines = append(w.journal.lines, line)
	}
}

// tracef adds a line only if every request and event was asked for.
func (w *world) tracef(format string, args ...any) {
	if w.journal.trace {
		w.notef("    "+format, args...)
	}
}

// violatef records the first violation. The script ends at its next wait.
func (w *world) violatef(rule, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	w.notef("%s: %s", strings.ToUpper(rule), detail)
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	if w.journal.violation == nil {
		w.journal.violation = &violation{rule, detail}
	}
}

func (w *world) hasFailed() bool {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	return w.journal.violation != nil
}
