package sim

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// historyLength is the least that a history lasts. Its last act is played to the end.
const historyLength = 10 * time.Minute

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) pickDuration(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

// pickPause is as often a matter of milliseconds as of seconds or of the limit.
func (w *world) pickPause() time.Duration {
	return w.pickDuration(0, pick(w.random, 30*time.Millisecond, 3*time.Second, 2*w.oracle.settings.limit))
}

// setupOf makes the controller and the settings of a seed.
func setupOf(seed uint64) setup {
	random := rand.New(rand.NewPCG(seed, 0))
	s := setup{noStreamingLists: random.IntN(8) == 0}
	addInformer := func(in scope) {
		l := pick(random, libraries()...)
		s.informers = append(s.informers, informerSetup{
			library: l, scope: in, protocol: pick(random, l.usualProtocol(), l.usualProtocol(), http1, http2, webSocket),
			refillInterval: pick(random, 10*time.Minute, 10*time.Minute, 45*time.Second),
		})
	}
	for n := range pick(random, 1, 1, 2, 3) {
		in := scope{resource: configMaps, namespace: pick(random, "", "one", "one", "two"), selects: random.IntN(4) == 0}
		if n > 0 && random.IntN(2) == 0 {
			in = s.informers[0].scope
		}
		addInformer(in)
	}
	if random.IntN(3) == 0 {
		addInformer(scope{resource: deployments})
	}
	if random.IntN(40) == 0 {
		s.ballast = 600 // a smaller scope is never shed
	}
	s.settings = pickSettings(random, s.informers)
	return s
}

func pickSettings(random *rand.Rand, informers []informerSetup) settings {
	pickLimit := func() time.Duration { return pick(random, 10*time.Second, 10*time.Second, 20*time.Second, time.Minute) }
	s := settings{limit: pickLimit(), healAfter: pick(random, 0, 0, 0, 90*time.Second)}
	var watched []string
	for _, i := range informers {
		if i.scope.resource == deployments {
			s.named = append(s.named, namedResource{i.scope, s.limit})
		} else if !slices.Contains(watched, i.scope.namespace) {
			watched = append(watched, i.scope.namespace)
		}
	}
	if random.IntN(3) > 0 {
		return s
	}
	if slices.Contains(watched, "") {
		watched = []string{""}
	}
	for _, namespace := range watched {
		s.named = append(s.named, namedResource{scope{resource: configMaps, namespace: namespace}, pickLimit()})
	}
	return s
}

// playHistory plays acts until the time is up. In each, some faults overlap while users make changes, and
// then the operator puts things right.
func playHistory(w *world) {
	w.wait(w.pickDuration(0, 10*time.Second))
	for act := uint64(0); time.Since(w.began) < historyLength; act++ {
		// How long an operator takes depends on the probe, and must not change what the next act is.
		w.random = rand.New(rand.NewPCG(w.seed, act+2))
		w.wait(time.Until(time.Now().Add(10 * time.Second).Truncate(10 * time.Second)))
		w.playAct()
	}
}

func (w *world) playAct() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	pace := pick(w.random, time.Hour, 10*time.Second, 10*time.Second, 3*time.Second)
	w.notef("-- a new act, with a change about every %s", pace)
	go w.makeChanges(ctx, pace, rand.New(rand.NewPCG(w.random.Uint64(), 0)))

	var endings []func()
	for range 1 + w.random.IntN(3) {
		w.wait(w.pickPause())
		w.seedJitter()
		if end := pick(w.random, faults()...)(w); end != nil {
			endings = append(endings, end)
		}
		w.wait(w.pickPause() / 4)
		w.changeOne(w.pickObject())
		if w.random.IntN(4) == 0 {
			w.wait(w.pickPause())
			w.writeSomething()
		}
	}
	w.random.Shuffle(len(endings), func(a, b int) { endings[a], endings[b] = endings[b], endings[a] })
	for _, end := range endings {
		w.wait(w.pickPause())
		end()
	}
	w.operate()
}

// makeChanges is the cluster's users.
func (w *world) makeChanges(ctx context.Context, pace time.Duration, random *rand.Rand) {
	for sleep(ctx, time.Duration(random.ExpFloat64()*float64(pace))) {
		r := pick(random, w.setup.informers...).scope.resource
		id := objectID{r, pick(random, namespaces()...) + "/" + pick(random, names()[2:]...)}
		w.change(id, pick(random, changeKinds()...))
	}
}

type changeKind string

const (
	editing    changeKind = "edits"
	deleting   changeKind = "deletes"
	remaking   changeKind = "deletes and makes again"
	relabeling changeKind = "relabels"
)

func changeKinds() []changeKind {
	return []changeKind{editing, editing, editing, deleting, deleting, remaking, relabeling}
}

// change does nothing while the API server is down.
func (w *world) change(id objectID, kind changeKind) {
	if !w.network.isListening(serverAddress) {
		return
	}
	if kind == deleting || kind == remaking {
		w.remove(id)
	}
	switch kind {
	case editing, remaking:
		w.edit(id, nil)
	case relabeling:
		w.edit(id, func(o *object) { o.selected = !o.selected })
	}
}

func (w *world) changeOne(id objectID) {
	kind := pick(w.random, changeKinds()...)
	if w.server != nil {
		w.notef("a user %s %s %s", kind, id.resource.name, id.key)
		w.change(id, kind)
	}
}

func (w *world) pickInformer() *informer { return pick(w.random, w.controller.informers...) }

// pickObject picks one that some informer may hold, and that background changes leave alone.
func (w *world) pickObject() objectID { return w.pickObjectOf(w.pickInformer()) }

func (w *world) pickObjectOf(i *informer) objectID {
	namespace := pick(w.random, namespaces()...)
	if i.scope.namespace != "" {
		namespace = i.scope.namespace
	}
	return objectID{i.scope.resource, namespace + "/" + pick(w.random, names()[:2]...)}
}

func (w *world) pickTarget(parties ...party) target {
	t := target{party: pick(w.random, parties...)}
	if in := w.pickInformer().scope; w.random.IntN(3) > 0 {
		t.resource = in.resource
		t.namespace = in.namespace
	}
	return t
}

// writeSomething has the controller write a ConfigMap, at times just after it has listed some others.
func (w *world) writeSomething() {
	i := w.controller.informers[0]
	id := w.pickObjectOf(i)
	listsFirst := w.random.IntN(2) == 0
	if !w.controller.killedAt.IsZero() || w.controller.host.isFrozen() {
		return
	}
	if listsFirst {
		w.listOthers(i)
	}
	w.writeBlindly(i, id.key)
}

// listOthers has an informer's program make a list that matches nothing, and so shows it no object.
func (w *world) listOthers(i *informer) {
	w.notef("%s lists other objects", i.name)
	ctx, cancel := context.WithTimeout(i.ctx, 5*time.Second)
	defer cancel()
	others := scope{resource: i.scope.resource, namespace: i.scope.namespace}
	_, _ = i.fetch(i.newRead(ctx, others, url.Values{"labelSelector": {matchesNothing}})) // the program does not care
	w.wait(5 * time.Millisecond)
}

// fault makes something go wrong. If that passes by itself, it returns the function that ends it.
type fault func(*world) (end func())

func faults() []fault {
	return []fault{
		endSomeWatches, endSomeWatches, breakSomeConnections, breakSomeConnections, halfOpenConnections, stallOpenWatches,
		stallForAWhile, delayEvents, loseAnEvent, loseAnEvent, relistOlderState, relistWithoutAnObject, refuseReads,
		storeUndecodableObject, stopAnInformer, freezeTheController, hangTheReconciler, killTheController,
		killTheSidecar, killTheSidecar, killTheServer, killTheServer, reloadSettings, runShortOfMemory,
	}
}

func endSomeWatches(w *world) func() {
	t := w.pickTarget(theController, theController, theSidecar, both)
	code := pick(w.random, 0, 0, http.StatusGone, http.StatusGone, http.StatusInternalServerError)
	w.notef("the watches of %s end, with code %d", t, code)
	if t.party != theController {
		w.disturb(&w.oracle.reference)()
	}
	w.endWatches(t, code)
	return nil
}

func breakSomeConnections(w *world) func() {
	t := w.pickTarget(theController, theController, theSidecar, both)
	w.notef("the connections of %s break", t)
	if t.party != theController {
		w.disturb(&w.oracle.reference)()
	}
	w.breakConnections(t, w.random.IntN(2) == 0)
	return nil
}

func halfOpenConnections(w *world) func() {
	t := w.pickTarget(theController, theController, theSidecar, both)
	w.notef("the connections of %s become half-open", t)
	if t.party != theController {
		w.disturb(&w.oracle.reference, &w.oracle.ownWatch)()
	}
	w.blackhole(t)
	return nil
}

func stallOpenWatches(w *world) func() {
	t := w.pickTarget(theController)
	w.notef("the open watches of %s stall for good", t)
	w.stallWatches(t)
	return nil
}

// passing imposes a rule that lifts by itself.
func (w *world) passing(r rule, what string) func() {
	w.notef("begins: %s, for %s", what, r.target)
	lift := w.impose(r)
	return func() {
		w.notef("ends: %s", what)
		lift()
	}
}

// passingOrLasting is passing, but at times leaves a fault of the controller to the remedy of its causes.
func (w *world) passingOrLasting(r rule, what string, causes ...view.Cause) func() {
	end := w.passing(r, what)
	if w.random.IntN(2) == 0 && r.party == theController {
		w.lasting = append(w.lasting, lastingFault{causes, end})
		return nil
	}
	return end
}

func stallForAWhile(w *world) func() {
	return w.passing(rule{target: w.pickTarget(theController, theController, theSidecar, both), stalls: true}, "every watch stalls")
}

func delayEvents(w *world) func() {
	r := rule{target: w.pickTarget(theController, theController, theSidecar), delay: w.pickDuration(0, 2*w.oracle.settings.limit)}
	return w.passingOrLasting(r, "events come "+r.delay.Round(time.Millisecond).String()+" late", view.CauseLagging)
}

func refuseReads(w *world) func() {
	r := rule{target: w.pickTarget(theController, theController, theSidecar, both)}
	r.refuses = pick(w.random, http.StatusForbidden, http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError)
	causes := []view.Cause{view.CauseWatchFailing, view.CauseNeverSynced}
	if r.refuses == http.StatusForbidden {
		causes = []view.Cause{view.CauseForbidden}
	}
	end := w.passingOrLasting(r, "reads get "+http.StatusText(r.refuses), causes...)
	w.endWatches(r.target, 0)
	return end
}

func loseAnEvent(w *world) func() {
	id := w.pickObject()
	w.notef("the next event is lost for the controller")
	w.loseEvent(id, func() { w.changeOne(id) })
	return nil
}

func relistOlderState(w *world) func() {
	id := w.pickObject()
	r := rule{target: target{party: theController, resource: id.resource}, listsAt: w.head()}
	w.changeOne(id)
	w.wait(w.pickPause())
	end := w.passing(r, "lists show the state before that change")
	w.endWatches(r.target, http.StatusGone)
	return end
}

func relistWithoutAnObject(w *world) func() {
	id := w.pickObject()
	if w.random.IntN(2) == 0 {
		w.notef("the next event is lost for the controller")
		w.loseEvent(id, func() { w.changeOne(id) })
		w.wait(w.pickPause())
	}
	w.notef("the controller's watches expire, and for 3 s its lists lack %s %s", id.resource.name, id.key)
	w.relistWithout(id, 3*time.Second)
	return nil
}

func storeUndecodableObject(w *world) func() {
	id := w.pickObject()
	if w.server == nil {
		return nil
	}
	w.notef("%s %s gets a value that Go clients cannot decode", id.resource.name, id.key)
	w.edit(id, func(o *object) { o.undecodable = true })
	w.lasting = append(w.lasting, lastingFault{[]view.Cause{view.CauseNeverSynced}, func() {
		w.edit(id, func(o *object) { o.undecodable = false })
	}})
	return nil
}

func stopAnInformer(w *world) func() {
	i := w.pickInformer()
	if w.random.IntN(2) == 0 && !w.controller.host.isFrozen() {
		w.notef("%s is stopped, and its cache is still used", i.name)
		w.locked(func() { i.givesUp = true })
		i.stop()
		return nil
	}
	w.notef("the watches of %s end, and %s opens no other", i.scope, i.name)
	w.locked(func() { i.givesUp = true })
	w.endWatches(target{theController, i.scope.resource, i.scope.namespace}, pick(w.random, 0, http.StatusGone))
	return nil
}

func freezeTheController(w *world) func() {
	frozen := w.controller.host
	w.notef("the controller freezes")
	frozen.setFrozen(true)
	if w.random.IntN(2) == 0 {
		return nil
	}
	return func() {
		w.notef("the controller thaws")
		frozen.setFrozen(false)
	}
}

func hangTheReconciler(w *world) func() {
	w.notef("the reconciler hangs")
	w.locked(func() { w.controller.reconcilerHung = true })
	return nil
}

func killTheController(w *world) func() {
	if !w.controller.killedAt.IsZero() {
		return nil
	}
	w.notef("the controller is killed")
	w.killController()
	return func() {
		w.wait(time.Until(w.controller.killedAt.Add(shortestRestart)))
		w.notef("the controller starts")
		w.startController()
	}
}

func killTheSidecar(w *world) func() {
	if w.sidecar.dead {
		return nil
	}
	if w.random.IntN(3) == 0 {
		w.notef("the sidecar is stopped")
		w.stopSidecar()
	} else {
		w.notef("the sidecar is killed")
		w.killSidecar()
	}
	return func() {
		w.notef("the sidecar starts")
		w.startSidecar()
	}
}

// killTheServer at times also restores etcd from a backup.
func killTheServer(w *world) func() {
	if w.server == nil {
		return nil
	}
	backup := 0
	if w.random.IntN(5) == 0 {
		backup = w.head()
		w.notef("etcd is backed up")
		w.changeOne(w.pickObject())
		w.wait(w.pickPause())
	}
	w.notef("the API server is killed")
	calm := w.disturb(&w.oracle.reference)
	w.killServer()
	return func() {
		if backup != 0 {
			w.notef("etcd is restored")
			w.restoreStorage(backup)
		}
		w.notef("the API server starts")
		w.startServer()
		calm()
	}
}

func reloadSettings(w *world) func() {
	next := pickSettings(w.random, w.setup.informers)
	if !w.sidecar.dead {
		w.notef("reload: %s", next)
		w.reload(next)
	}
	return nil
}

func runShortOfMemory(w *world) func() {
	s := w.sidecar
	w.notef("the sidecar runs short of memory")
	s.shortOfMemory.Store(true)
	s.shortages++
	calm := w.disturb(&w.oracle.reference)
	return func() {
		w.notef("the sidecar has memory again")
		s.shortOfMemory.Store(false)
		calm()
	}
}
