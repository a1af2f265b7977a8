package status

import (
	"hash/maphash"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// maxManagers bounds the names of field managers that one scope remembers.
const maxManagers = 256

// scope is the reconciled stage of one target.
type scope struct {
	checker   *judge.Checker
	reader    reader
	target    witness.Target
	settings  spec.Status
	limits    spec.Limits
	localTime func(serverTime time.Time) time.Time
	builtIn   bool
	// readsStatus is false if only metadata is read. declared is true if the kind is known to report an
	// observed generation.
	readsStatus, declared bool

	// The rest is used only within the shadow's Do.
	edits *ledger.Generations
	// objects has those that are not simply done: behind, unfinished, failing, exempt or terminating.
	objects map[string]*object
	// lists counts the lists that have begun.
	lists           uint32
	listed, listing bool
	// writers has the managers that write the status of this kind.
	writers map[string]writer
	// classes has, for each object that the subject has accepted, the classes that this shows it to serve.
	classes map[string][]uint64
	reports bool // some object has shown an observed generation
	// datesFailures is true once the subject has recorded a generation on which it failed.
	datesFailures bool
	// lastAnsweredEdit is the newest edit that the subject has recorded as observed, by the API server's clock.
	lastAnsweredEdit time.Time
}

// writer is what is known of one manager that writes status.
type writer struct {
	lastWrite time.Time // by the API server's clock
	// alone is true if it has been the only manager of some object's status. That marks the kind's controller.
	alone bool
}

// object is what is kept of one object.
type object struct {
	reading
	list uint32 // the last list that had begun when it was seen
	// answered is true if its status answers its edit or deletion without the generation.
	answered bool
	// mayRepeatFailure is true if it was edited while it failed, and a controller that failed again would
	// have nothing new to write.
	mayRepeatFailure bool
	// notEnqueued is true if the kind's work queue had no add in answer to its edit.
	notEnqueued bool
	// rewordsFailure is true if the subject's failure message differs on each retry, so a new one proves nothing.
	rewordsFailure bool
	// disputed is true if the observed generation that another manager owns may have been written by the subject.
	disputed bool
	// earlierAuthors are the managers of its status from before it fell behind. If there were several,
	// answeringManagers are those that had each recorded the previous generation.
	earlierAuthors, answeringManagers []string

	// firstSeen dates an edit from before our first list.
	firstSeen datedEdit
	// notBefore is when the subject first had the chance to take up the edit.
	notBefore time.Time
	// begun is when its status began to say that work is under way, and reported when it was last written.
	begun, reported ledger.Stamp
	// waitsOutsideWorker is true if that status outlasted the limit while no worker was busy, so no reconcile hangs.
	waitsOutsideWorker bool
	// editedBefore is the edit that was waiting when it was deleted, or zero.
	editedBefore time.Time
}

// waitsForAnswer reports whether the subject has yet to respond to an edit.
func (o *object) waitsForAnswer() bool {
	return o.Behind() && !o.answered && !o.exempt && !o.terminating && o.impossible == 0
}

func newScope(target witness.Target, seed maphash.Seed, localTime func(time.Time) time.Time, lag func(view.Lag)) *scope {
	settings := target.Resource.Status
	builtIn, reports := BuiltIn(target.Scope.GroupResource())
	if builtIn {
		settings.UsualExemptions = false // a paused Deployment's observed generation keeps up
	}
	s := &scope{
		reader: reader{rule: compile(settings), seed: seed}, target: target, settings: settings, limits: target.Resource.Limits,
		localTime: localTime, builtIn: builtIn, declared: reports || len(settings.ObservedGeneration) > 0,
		edits: ledger.NewGenerations(lag), objects: map[string]*object{}, writers: map[string]writer{}, classes: map[string][]uint64{},
	}
	s.readsStatus = target.Status && (s.declared || !builtIn)
	return s
}

// BeginList implements shadow.Inspector.
func (s *scope) BeginList() {
	s.lists++
	s.listing = true
	clear(s.classes)
}

// EndList implements shadow.Inspector.
func (s *scope) EndList() {
	for key, o := range s.objects {
		if o.list != s.lists {
			s.drop(key)
		}
	}
	s.listing = false
	s.listed = true
}

// Forget implements ledger.Forgetter.
func (s *scope) Forget() {
	for key := range s.objects {
		s.drop(key)
	}
	s.objects = map[string]*object{}
	s.classes = map[string][]uint64{}
	s.listed = false
}

func (s *scope) drop(key string) {
	delete(s.objects, key)
	s.edits.Delete(key)
}

// Inspect implements shadow.Inspector.
func (s *scope) Inspect(key string, raw []byte, stamp ledger.Stamp) {
	delete(s.classes, key)
	if raw == nil {
		s.drop(key)
		return
	}
	if !s.listed {
		stamp.Slack = ledger.AgeUnknown // the shadow may be older than this witness
	}
	from := parse(raw)
	before := s.objects[key]
	if before != nil && before.UID != from.uid() {
		s.drop(key)
		before = nil
	}
	s.noteWriters(from, before)

	o := &object{reading: s.readAfter(before, from), list: s.lists}
	if s.belongsToAnother(o, before) {
		s.drop(key)
		return
	}
	s.judgeClaim(o, before)
	s.followAnswer(o, before, from)
	s.followWork(o, before, stamp)
	s.followEdits(key, o, before, from, stamp)
	s.learnFrom(key, o, before, from)

	if o.Behind() || o.phase != finished || o.failed || o.exempt || o.terminating {
		s.objects[key] = o
	} else {
		delete(s.objects, key)
	}
}
