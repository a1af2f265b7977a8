package writes

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// maxKey is above the longest namespace and name that the API server accepts for most kinds.
const maxKey = 512

// Caches are the subject's caches, as the tap sees them.
type Caches interface {
	// CachedObject returns the zero value where it cannot tell.
	CachedObject(resource view.Resource, key string) caches.CachedObject
}

// Recorder is a requests.Listener that judges the writes of one subject.
type Recorder struct {
	caches Caches
	// dropped tells of the requests that the listener did not hear of.
	dropped func() (count uint64, last time.Time)

	// These belong to the listener's goroutine.
	cachedAtStart map[*requests.Request]caches.CachedObject // as the writes under way began
	reads         map[*requests.Request]struct{}            // under way
	objects       objectMemory
	lists         *memory

	mu       sync.Mutex
	counts   *counts
	episodes *episodes
	echoes   *echoLoops
	rounds   *roundLoops
	retries  *retryLoops
	// duplicates asks the caches while mu is held. They never call the recorder under a lock of theirs.
	duplicates *duplicates
	// undecided are changes that count as while_stale if the next round shows that their episode went on.
	undecided []verdict
	// lastWrite is when the latest write that was accepted began.
	lastWrite time.Time
}

// NewRecorder makes a recorder. dropped is requests.Observer.Dropped.
func NewRecorder(subjectCaches Caches, dropped func() (uint64, time.Time)) *Recorder {
	rec := &Recorder{
		caches:        subjectCaches,
		dropped:       dropped,
		cachedAtStart: map[*requests.Request]caches.CachedObject{},
		reads:         map[*requests.Request]struct{}{},
		objects: newObjectMemory(func(id objectID, s sighting) bool {
			return s.shows(subjectCaches.CachedObject(id.resource, id.key).Lacked) > 0
		}),
		lists: newMemory(func(objectID, sighting) bool { return true }),

		counts:   newCounts(),
		episodes: newEpisodes(),
		echoes:   newEchoLoops(),
		rounds:   newRoundLoops(),
		retries:  newRetryLoops(),
	}
	rec.duplicates = newDuplicates(subjectCaches, rec.lacksChild, rec.resourcesIn)
	return rec
}

// idOf copies the names, which would otherwise keep the whole URL in memory.
func idOf(r *requests.Request, name string) objectID {
	id := objectID{resource: view.Resource{Group: strings.Clone(r.Group), Name: strings.Clone(r.Resource)}}
	namespace := r.Namespace
	if id.resource == (view.Resource{Name: "namespaces"}) {
		namespace = ""
	}
	key := kube.Key(namespace, name)
	id.key = strings.Clone(key[:min(len(key), maxKey)])
	return id
}

// Began implements requests.Listener. It asks the caches now, before the write's own event changes them.
func (rec *Recorder) Began(r *requests.Request) {
	switch {
	case !r.WellFormed:
	case r.Verb == "get", r.Verb == "list":
		rec.reads[r] = struct{}{}
	case r.IsWrite() && r.Name != "":
		id := idOf(r, r.Name)
		rec.cachedAtStart[r] = rec.caches.CachedObject(id.resource, id.key)
	}
}

// Finished implements requests.Listener.
func (rec *Recorder) Finished(r *requests.Request) {
	cached := rec.cachedAtStart[r]
	delete(rec.cachedAtStart, r)
	delete(rec.reads, r)

	o := outcome{result: resultOf(r)}
	switch {
	case !r.WellFormed:
	case r.Verb == "get":
		rec.noteGet(r)
	case r.Verb == "list":
		rec.noteList(r)
	case r.IsWrite() && r.DryRun && r.Accepted():
		o.result = view.RequestNoop
	case r.IsWrite() && !r.DryRun && stores(r):
		o = rec.judge(r, cached)
	}

	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.counts.forgotten = rec.objects.forgotten() + rec.lists.forgotten
	rec.counts.addRequest(r, &o)
	rec.counts.addWarnings(r)
	if o.write != nil {
		rec.record(r, &o)
		rec.followChildren(r, &o)
	}
	if o.write != nil && r.Accepted() && r.Began.After(rec.lastWrite) {
		rec.lastWrite = r.Began
	}
}

// LastWrite returns when the subject last made a write that was accepted, or zero if it has made none.
func (rec *Recorder) LastWrite() time.Time {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.lastWrite
}

// stores reports whether a write asks to change something stored, as a review or a token request does not.
func stores(r *requests.Request) bool {
	return r.Group != "authorization.k8s.io" && r.Group != "authentication.k8s.io" && r.Subresource != "token"
}

// outcome is the judgement of one request.
type outcome struct {
	result     view.RequestResult
	unreadable bool

	// The rest is set for a write that is no dry run.
	write *write
	// heldVersion is the version that the cache held of the object as the write began.
	heldVersion string
	verdict
	// mayHaveRecovered keeps it out of the open episode.
	mayHaveRecovered bool
}

// verdict is what a write counts as. With no kind it counts as nothing.
type verdict struct {
	id     objectID
	verb   string
	began  time.Time
	kind   view.WriteKind
	racing bool
	behind time.Duration
	note   string
}

func (rec *Recorder) judge(r *requests.Request, cached caches.CachedObject) outcome {
	w, name, readable := readWrite(r)
	o := outcome{result: resultOf(r), unreadable: !readable, write: w, heldVersion: cached.Held.Version}
	o.verdict = verdict{id: idOf(r, name), verb: r.Verb, began: r.Began}
	if r.Subresource == "status" {
		o.note = "to its status"
	}
	if r.Name == "" && name != "" {
		cached = rec.caches.CachedObject(o.id.resource, o.id.key) // only the answer to a create names the object
	}
	o.mayHaveRecovered = cached.MayHaveRecovered
	last := rec.objects.get(o.id)
	switch {
	case w.accepted() && (changedNothing(w, &cached.ObjectDiff, last) || deletedNone(r)):
		o.result = view.RequestNoop
	case readable && name != "" && !rec.isBeingShown(r, name):
		k := knowledgeOf(w.began, &cached.ObjectDiff, last.remembered(w.began, &cached), rec.otherSightings(o.id, w)...)
		o.kind = kindOf(w, &k)
		o.behind = k.behind(w.began)
		// An object that neither the cache nor the reference has was made only just now.
		isNew := !w.created && w.answer.Exists() && !cached.Held.Exists() && w.answer.UID != cached.Current.UID
		o.racing = o.behind <= cached.Grace || w.began.Before(cached.ExcusedUntil) || isNew
	}
	// Most subjects make many Events and watch none, and those would crowd out what matters.
	if r.Verb != "create" || !o.id.resource.IsRoutine() || !cached.LastReceived.IsZero() {
		rec.noteAnswer(r, name, &o)
	}
	return o
}

// isBeingShown reports whether a read of the object has an answer that the subject may have, and we have not.
func (rec *Recorder) isBeingShown(write *requests.Request, name string) bool {
	for read := range rec.reads {
		covers := (read.Name == "" || read.Name == name) && (read.Namespace == "" || read.Namespace == write.Namespace)
		if covers && read.GroupResource() == write.GroupResource() && read.Began.Before(write.Began) && read.Answering() {
			return true
		}
	}
	return false
}

// otherSightings lists the ways besides answers about the object in which the subject may have learnt of it.
func (rec *Recorder) otherSightings(id objectID, w *write) []sighting {
	namespace, _ := kube.SplitKey(id.key)
	_, lastDropped := rec.dropped()
	return []sighting{
		rec.lists.get(objectID{id.resource, ""}),
		rec.lists.get(objectID{id.resource, kube.Key(namespace, "")}),
		{version: w.carried.Version},
		{unreadAt: pace.Later(lastDropped, pace.Later(rec.objects.of(id).forgottenAt, rec.lists.forgottenAt))},
	}
}

// record adds a judged write to the counts, the episodes and the loops. rec.mu is held.
func (rec *Recorder) record(r *requests.Request, o *outcome) {
	w := o.write
	changed := o.result == view.RequestOK && !o.id.resource.IsRoutine()
	episodeOpen, _ := rec.episodes.covering(w.began)
	switch {
	case !changed, !episodeOpen, o.mayHaveRecovered, o.kind != "" && !o.racing:
		rec.counts.addWrite(o.verdict)
	case len(rec.undecided) < maxJournal:
		rec.undecided = append(rec.undecided, o.verdict)
	default:
		rec.episodes.skipped++
	}
	if changed && !o.mayHaveRecovered {
		rec.episodes.add(change{objectID: o.id, verb: o.verb, began: w.began, answered: r.Answered})
	}

	if changed && w.answer.Version != "" && !w.created && !w.deletes {
		rec.followLoops(o, r.Answered)
	}
	switch {
	case w.carried.Version == "", o.id.resource.IsRoutine():
	case w.accepted():
		rec.retries.succeeded(o.id)
	case o.kind == view.WriteRefused:
		rec.retries.refused(o.id, o.verb, w.carried.Version, w.began)
	}
}

// followLoops takes an update or patch that may have changed its object. rec.mu is held.
func (rec *Recorder) followLoops(o *outcome, answered time.Time) {
	version := o.write.answer.Version
	if !rec.echoes.changed(o.id, o.verb, version, answered) {
		return
	}
	rec.rounds.changed(o.id, o.verb, turn{
		began: o.began, answered: answered, version: version, heldVersion: o.heldVersion,
		outsideChanges: *rec.echoes.outsideChangesFor(o.id.key),
	})
}

// Arrived takes an event that the tap delivered to the subject.
func (rec *Recorder) Arrived(resource view.Resource, key, version string) {
	if resource.IsRoutine() || !ledger.Ordered(version) {
		return
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.echoes.arrived(objectID{resource, key}, version)
	rec.duplicates.arrived(objectID{resource, key}, version)
}

// AddWrites takes one round's results, and gives each stale one its blast radius.
func (rec *Recorder) AddWrites(now time.Time, resources []view.ResourceState) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.counts.retire(now, resources)
	rec.episodes.update(now, resources)
	rec.undecided = slices.DeleteFunc(rec.undecided, func(v verdict) bool {
		open, onset := rec.episodes.covering(v.began)
		if open && onset.IsZero() {
			return false
		}
		if open {
			v.kind = view.WriteWhileStale
			v.racing = false
			v.behind = v.began.Sub(onset)
		}
		rec.counts.addWrite(v)
		return true
	})
}
