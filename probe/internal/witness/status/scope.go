package status

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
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
	// lastHeard is the newest edit that the subject has recorded as observed, by the API server's clock.
	lastHeard time.Time
}

// writer is what is known of one manager that writes status.
type writer struct {
	lastWrite time.Time // by the API server's clock
	// alone is true if it has been the only one to write some object's status, as that kind's controller is.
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
	// restless is true if the subject words its failure anew on each retry.
	restless bool
	// disputed is true if the claim of another manager may as well be the subject's own answer.
	disputed bool
	// incumbents wrote its status before it fell behind. If several of them had each recorded the generation
	// before that, they are its answerers.
	incumbents, answerers []string

	// firstSeen dates an edit from before our first list.
	firstSeen datedEdit
	// notBefore is when the subject first had the chance to take up the edit.
	notBefore time.Time
	// begun is when its status began to say that work is under way, and reported when it was last written.
	begun, reported ledger.Stamp
	// parked is true if that status has outlasted the limit while no worker was busy.
	parked bool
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
	s.weighClaim(o, before)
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

func (s *scope) noteWriters(from *source, before *object) {
	// A manager that has displaced another is not thereby the kind's controller.
	alone := len(from.statusOwners) == 1 && (before == nil || len(before.incumbents) == 0)
	for _, o := range from.statusOwners {
		w, known := s.writers[o.manager]
		if known || len(s.writers) < maxManagers || s.settings.IsManager(o.manager) {
			s.writers[o.manager] = writer{lastWrite: pace.Later(w.lastWrite, o.written), alone: w.alone || alone}
		}
	}
}

// readAfter reads an object in the light of its last version.
func (s *scope) readAfter(before *object, from *source) reading {
	// With no field manager named, anyone speaks for the subject but a newcomer that answers in its place.
	speaks := func(manager string) bool {
		if s.settings.FieldManager != "" {
			return s.settings.IsManager(manager)
		}
		return before == nil || len(before.incumbents) == 0 || slices.Contains(before.incumbents, manager) || s.writers[manager].alone
	}
	// Where several managers answer each edit, any may be the subject, so none may be left behind.
	if before != nil && len(before.answerers) > 1 {
		for _, manager := range before.answerers {
			if r := s.readAlone(manager, from); r.reports && r.Behind() && r.claim != nil {
				return r
			}
		}
	}
	r := s.reader.read(from, speaks, 0)
	if before != nil && before.impossible > 0 && before.statusWritten.Equal(r.statusWritten) {
		return s.reader.read(from, speaks, before.impossible) // or edits would in time make a wrong value look right
	}
	return r
}

// belongsToAnother is true of an object whose status only other managers write. One that they took from the
// subject while an edit waited is still the subject's.
func (s *scope) belongsToAnother(o, before *object) bool {
	if s.settings.FieldManager == "" || len(o.authors) == 0 || slices.ContainsFunc(o.authors, s.settings.IsManager) {
		return false
	}
	return before == nil || len(before.incumbents) == 0
}

// weighClaim decides what it means that only another manager says the object is up to date.
func (s *scope) weighClaim(o, before *object) {
	if o.claim == nil || !o.Behind() {
		o.claim = nil
		return
	}
	knownBehind := before != nil && before.Behind()
	switch {
	case knownBehind:
		o.disputed = s.settings.FieldManager == "" || before.disputed && before.Generation == o.Generation
	case !s.listing, o.claim.inAtomicList && o.withChange:
		// The subject had answered, and the other manager has written over that.
		o.Observed = o.Generation
		o.reports = true
		o.claim = nil
	default:
		o.disputed = o.claim.inAtomicList
	}
}

// followAnswer looks for an answer that the observed generation does not show.
func (s *scope) followAnswer(o, before *object, from *source) {
	switch {
	case o.terminating && before == nil && !s.listing:
		// We saw the deletion of an object that was done, so this is still the status from before it.
	case o.terminating:
		o.answered = o.answersDeletion(before)
	case o.Behind():
		// A list that brings the object as we last saw it has no more to say than the events had.
		watched := !s.listing || before != nil && before.Progress == o.Progress
		o.answered = o.answersEdit(before, watched, s.builtIn)
	}
	if before != nil && before.failed && o.failed {
		reworded := before.Generation == o.Generation && !before.waitsForAnswer() && before.words != o.words
		o.restless = before.restless || reworded
	}
	if !o.waitsForAnswer() {
		return
	}
	o.notEnqueued = before != nil && before.notEnqueued && before.Generation == o.Generation
	o.mayRepeatFailure = s.mayRepeatFailure(o, before)
	if before != nil && len(before.incumbents) > 0 {
		o.incumbents = before.incumbents
		o.answerers = before.answerers
		return
	}
	o.incumbents = o.authors
	if s.settings.FieldManager == "" && len(o.authors) > 1 && o.Observed > 0 {
		o.answerers = slices.DeleteFunc(slices.Clone(o.authors), func(manager string) bool {
			return s.readAlone(manager, from).Observed != o.Observed
		})
	}
}

// readAlone reads what one manager alone says of an object.
func (s *scope) readAlone(manager string, from *source) reading {
	return s.reader.read(from, func(other string) bool { return other == manager }, 0)
}

// mayRepeatFailure reports whether an unanswered edit may have failed without leaving a trace.
func (s *scope) mayRepeatFailure(o, before *object) bool {
	switch {
	case !o.failed && !o.namesFailure:
		return false
	case before != nil && (before.answered || before.mayRepeatFailure):
		return true
	case o.undatedFailure:
		return !s.datesFailures // some controllers record a generation only when they succeed
	case before == nil:
		return o.afterChange
	default:
		// The failure is new, yet names an earlier generation. Unless we saw an earlier attempt begin, the
		// controller may have left that number as it was.
		return before.phase == finished && o.statusWritten.After(before.statusWritten)
	}
}

// followWork times work that the status says is under way.
func (s *scope) followWork(o, before *object, stamp ledger.Stamp) {
	if before != nil && o.overwritten {
		// Another manager cannot finish the subject's work for it.
		o.phase = before.phase
		o.failed = before.failed
		o.timeout = before.timeout
	}
	if o.phase == finished {
		return
	}
	o.begun = s.dateStatus(&o.reading, stamp)
	o.reported = o.begun
	if before == nil {
		return
	}
	o.failed = o.failed || before.failed // a retry has no outcome yet
	if before.phase == finished || o.Observed > before.Observed || before.exempt {
		return
	}
	o.begun = before.begun
	if !o.statusWritten.After(before.statusWritten) {
		o.reported = before.reported
		o.parked = before.parked
	}
}

// followEdits times the edits that wait. One that was begun is not done.
func (s *scope) followEdits(key string, o, before *object, from *source, stamp ledger.Stamp) {
	switch {
	case before == nil:
	case before.terminating:
		o.editedBefore = before.editedBefore
	case o.terminating && before.waitsForAnswer():
		o.editedBefore = s.waitingSince(key, before, stamp.Seen).Seen
	}
	progress := o.Progress
	if o.exempt || o.terminating || o.Behind() && !o.waitsForAnswer() {
		s.edits.Delete(key)
		return
	}
	if o.phase == working && !o.Behind() && !s.edits.Oldest(key).Seen.IsZero() {
		progress.Observed = progress.Generation - 1
	}
	s.edits.Put(key, progress, stamp)

	switch {
	case !o.Behind():
	case !s.listed:
		o.firstSeen = s.dateEdit(from, &o.reading, stamp.Seen)
	case before == nil:
	case before.phase == working && before.timeout > 0 && o.phase != working:
		o.notBefore = stamp.Seen // it had to wait for a reconcile that was allowed to take long
	default:
		o.notBefore = before.notBefore
		if before.Observed == o.Observed {
			o.firstSeen = before.firstSeen
		}
	}
}

// waitingSince dates the oldest edit of an object that waits for an answer.
func (s *scope) waitingSince(key string, o *object, now time.Time) ledger.Stamp {
	since := s.edits.Oldest(key)
	if !o.firstSeen.made.IsZero() && !now.Before(o.firstSeen.believed) {
		since.Seen = o.firstSeen.made
	}
	return postpone(since, o.notBefore)
}

// learnFrom notes what one object shows of the whole kind.
func (s *scope) learnFrom(key string, o, before *object, from *source) {
	s.reports = s.reports || o.reports || o.impossible > 0 || o.claim != nil
	if o.statusWritten.IsZero() {
		return
	}
	if !o.Behind() && !o.statusWritten.Before(from.specWritten) {
		s.lastHeard = pace.Later(s.lastHeard, from.specWritten)
	}
	if !s.listing && !o.Behind() && o.failed && o.phase == finished && before != nil && before.Behind() {
		s.datesFailures = true
	}
	if s.settings.Class != "" && !o.failed && !o.terminating {
		s.classes[key] = []uint64{o.class}
		if from.metadata.Get("namespace").Str == "" {
			s.classes[key] = append(s.classes[key], maphash.String(s.reader.seed, key))
		}
	}
}
