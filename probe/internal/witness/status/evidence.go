package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// knowledge is what other scopes and other witnesses know of the subject in one round.
type knowledge struct {
	// programs are the names that its process is seen to use, and managers adds those that write the
	// status of its kinds.
	programs, managers []string
	// classes are those that it serves.
	classes map[uint64]bool
	// followed is true if another witness follows this kind's changes through the work queues, and so can
	// decide what status leaves in doubt.
	followed bool
	// workersReturn is true if its work-queue metrics show that no reconcile has been running for long.
	workersReturn bool
	// queues are its work queues, or nil unless their metrics are current.
	queues *judge.WorkQueues
}

// summary is what one scope has to say in one round.
type summary struct {
	evidence ledger.Evidence
	facts    judge.Facts
	// failing is nil if the subject's status cannot be read here.
	failing, stuck *view.Finding
	// longestTimeout is that of the objects on which work is under way.
	longestTimeout time.Duration
}

// needsProof is true of a kind that the subject may merely read, while another controller writes its status.
func (s *scope) needsProof() bool {
	if s.target.MayBelongToOther {
		return true
	}
	mayNotWriteStatus := s.settings.FieldManager != "" || !s.target.StatusGranted
	return s.target.Origin == witness.Discovered && mayNotWriteStatus
}

// isSubject reports whether a manager that writes this kind's status is taken for the subject.
func (s *scope) isSubject(manager string, programs []string) bool {
	if s.settings.FieldManager != "" {
		return s.settings.IsManager(manager)
	}
	return !s.needsProof() || slices.ContainsFunc(programs, func(program string) bool { return IsVariantOf(manager, program) })
}

// tally sums up one scope's objects.
type tally struct {
	*scope
	known knowledge
	now   time.Time
	work  *ledger.Work
	// subjectWrites and othersWrite say who writes the status of this kind.
	subjectWrites, othersWrite bool
	// judgesEdits is false if an observed generation proves nothing about the subject here.
	judgesEdits bool
	// queue is the subject's work queue for this kind, if that has to stand in for an observed generation.
	queue *judge.WorkQueue

	hanging        bool
	impossible     int
	failing, stuck examples
	longestTimeout time.Duration
}

// summarize must be called within the shadow's Do.
func (s *scope) summarize(q ledger.Query, deletions map[string]shadow.Deletion, known knowledge) summary {
	facts := judge.Facts{Attributed: s.settings.FieldManager != "" || s.needsProof()}
	if s.readsStatus && !s.listed {
		facts.Starting = true
		return summary{evidence: ledger.Evidence{AsOf: q.Now}, facts: facts}
	}
	t := &tally{scope: s, known: known, now: q.Now, work: ledger.NewWork(q, s.limits.MaxReconcileLag)}
	for manager := range s.writers {
		isSubject := s.isSubject(manager, known.programs)
		t.subjectWrites = t.subjectWrites || isSubject
		t.othersWrite = t.othersWrite || !isSubject
	}
	isOthers := t.othersWrite && !t.subjectWrites
	judgesStatus := s.readsStatus && !isOthers && !s.settings.OnlyDeletions
	t.judgesEdits = judgesStatus && (s.declared || s.reports)
	if judgesStatus && !t.judgesEdits {
		if queue, found := known.queues.QueueOf(s.target.Scope.GroupResource()); found {
			t.queue = &queue
		}
	}

	for key, deletion := range deletions {
		t.addDeletion(key, deletion)
	}
	for key, o := range s.objects {
		if _, held := deletions[key]; !held && !s.settings.OnlyDeletions {
			t.addObject(key, o)
		}
	}

	sum := summary{stuck: t.stuck.finding(view.FindingStuckDeletions), longestTimeout: t.longestTimeout}
	if judgesStatus {
		sum.failing = t.failing.finding(view.FindingFailingObjects)
	}
	sum.evidence, facts.Habit = t.work.Evidence(
		view.CauseDeletionUnanswered, view.CauseReconcileUnfinished, view.CauseFailureUnchanged, view.CauseOtherManager,
		view.CauseNoObservedGeneration)
	if facts.Habit == view.CauseNoObservedGeneration {
		facts.Detail = "nothing was added to the kind's work queue after these objects were edited: the watch is deaf, or a filter drops the change"
	}
	facts.Unfinished = t.hanging
	if t.impossible > 0 {
		facts.ImpossibleGeneration = true
		facts.Detail = fmt.Sprintf("objects whose status claims a generation that they never had: %d", t.impossible)
	}
	// Without an observed generation, status cannot show that all is well. It can still show that it is not.
	showsFault := t.hanging || facts.Habit != ""
	if !t.judgesEdits && t.queue == nil && !showsFault && !s.settings.OnlyDeletions {
		facts.OtherManager = isOthers
		facts.NoObservedGeneration = !isOthers
		sum.evidence = ledger.Evidence{AsOf: q.Now}
	}
	sum.facts = facts
	return sum
}

func (t *tally) addDeletion(key string, deletion shadow.Deletion) {
	o := t.objects[key]
	if o == nil || !t.isSubjects(o) {
		o = &object{} // its status is not read, or is another controller's
	}
	finalizer := t.subjectsFinalizer(deletion.Finalizers, t.known.managers)
	if finalizer == "" || o.exempt {
		t.work.AddExempt()
		return
	}
	t.longestTimeout = max(t.longestTimeout, o.timeout)
	if t.work.IsOverdue(deletion.Since) {
		t.stuck.add(view.Example{Key: key, Time: deletion.Since,
			Note: fmt.Sprintf("held by the finalizer %s for %s", finalizer, t.now.Sub(deletion.Since).Round(time.Second))})
	}
	if o.failed {
		t.failing.add(view.Example{Key: key})
	}
	switch {
	case o.phase == working && (o.answered || t.hangs(o)):
		t.addUnfinished(key, o) // deleting an object does not end a reconcile that hangs on it
	case o.answered || t.known.followed:
		t.work.AddExempt()
	default:
		since := deletion.Since
		expectsAnswer := t.judgesEdits && (len(o.authors) > 0 || !t.needsProof())
		if expectsAnswer && !o.editedBefore.IsZero() {
			since = o.editedBefore
		}
		t.work.Add(ledger.Task{
			Key: key, Progress: o.Progress, Reason: view.Terminating, Since: ledger.Stamp{Seen: since}, Doubt: view.CauseDeletionUnanswered,
		})
	}
}

// isSubjects is false of an object whose status is known to be another controller's.
func (t *tally) isSubjects(o *object) bool {
	isSubject := func(manager string) bool { return t.isSubject(manager, t.known.programs) }
	return len(o.authors) == 0 || slices.ContainsFunc(o.authors, isSubject) || slices.ContainsFunc(o.earlierAuthors, isSubject)
}

func (t *tally) addObject(key string, o *object) {
	if !t.isSubjects(o) {
		return
	}
	if t.settings.Class != "" && len(o.authors) == 0 && !t.known.classes[o.class] {
		o.notBefore = t.now // if the subject accepts the class later, the wait starts then
		t.work.AddExempt()
		return
	}
	if o.exempt || o.terminating {
		t.work.AddExempt()
		return
	}
	if o.failed {
		t.failing.add(view.Example{Key: key})
	}
	if o.phase != finished {
		t.longestTimeout = max(t.longestTimeout, o.timeout)
	}
	switch {
	case o.Behind() && o.impossible > 0:
		t.impossible++
	case o.waitsForAnswer() && t.judgesEdits:
		t.addEdit(key, o)
	case o.phase != finished && len(o.authors) > 0:
		t.addUnfinished(key, o)
	case o.waitsForAnswer() && t.queue != nil:
		t.addEditByQueue(key, o)
	case o.Behind() && t.judgesEdits:
		t.work.AddExempt()
	}
}

// addEdit counts an edit that nothing has answered.
func (t *tally) addEdit(key string, o *object) {
	task := ledger.Task{Key: key, Progress: o.Progress, Since: t.waitingSince(key, o, t.now)}
	switch {
	case o.phase == working && !t.known.workersReturn && !o.waitsOutsideWorker:
		// The edit waits for a reconcile that began before it.
		if o.reported.Seen.Before(task.Since.Seen) {
			task.Since = o.reported
		}
		task.Since = postpone(task.Since, task.Since.Seen.Add(o.timeout))
		t.hanging = t.hanging || t.work.IsOverdue(task.Since.Seen)
	case o.claim != nil && t.settings.FieldManager == "" && t.writers[o.claim.manager].alone:
		return // the new manager has since turned out to be this kind's controller, as after an upgrade
	case o.disputed, o.claim != nil && !o.reports && t.writers[o.claim.manager].alone:
		task.Doubt = view.CauseOtherManager // the edit may have handed the object to another controller
	case len(o.authors) == 0 && t.needsProof() && (t.othersWrite || !t.subjectWrites):
		task.Doubt = view.CauseOtherManager
	case o.mayRepeatFailure && !o.changed.IsZero() && t.lastAnsweredEdit.After(o.changed):
		t.work.AddExempt() // the subject has answered a later edit, so it has had this one
		return
	case o.mayRepeatFailure:
		task.Doubt = view.CauseFailureUnchanged
	}
	if task.Doubt != "" && t.known.followed {
		t.work.AddExempt()
		return
	}
	t.work.Add(task)
}

// addEditByQueue counts an edit of a kind that has no observed generation. It is taken to have arrived if
// the kind's work queue had an add soon after it. Another rule judges whether workers serve the queue.
func (t *tally) addEditByQueue(key string, o *object) {
	since := t.edits.Oldest(key)
	// An edit that we did not see being made cannot be matched with an add.
	if !o.notEnqueued && (since.Slack > 0 || t.queue.HadAddSince(since.Seen)) {
		o.answered = true
		t.edits.Delete(key)
		return
	}
	// A later add is more likely to be a timer's, which a deaf controller has too.
	o.notEnqueued = o.notEnqueued || t.known.queues.AsOf.Sub(since.Seen) > t.limits.MaxStaleness
	if !t.known.followed {
		t.work.Add(ledger.Task{Key: key, Progress: o.Progress, Since: since, Doubt: view.CauseNoObservedGeneration})
	}
}

// hangs reports whether the subject began work on an object, and has said nothing more of it for the limit.
func (t *tally) hangs(o *object) bool {
	if o.phase != working || !t.work.IsOverdue(o.reported.Seen.Add(o.timeout)) {
		return false
	}
	// If no worker has been busy for long, no reconcile is running for this object. Remember that, in case
	// the metrics become unavailable.
	o.waitsOutsideWorker = o.waitsOutsideWorker || t.known.workersReturn
	return !o.waitsOutsideWorker
}

// addUnfinished counts work that has no outcome yet. Unless it hangs, it is only in doubt.
func (t *tally) addUnfinished(key string, o *object) {
	task := ledger.Task{Key: key, Progress: o.Progress, Reason: view.Unfinished, Since: postpone(o.begun, o.begun.Seen.Add(o.timeout))}
	switch {
	case t.hangs(o):
		t.hanging = true
	case o.phase == working && !o.waitsOutsideWorker && o.reported.Seen.Sub(o.begun.Seen) < judge.ConfirmWindow:
		// A controller often writes several times as it begins. That must not make the verdict unknown
		// for a moment, on its way to stale.
		task.Since = postpone(o.reported, o.reported.Seen.Add(o.timeout))
	case t.known.followed:
		return
	case o.phase == undecided && t.known.workersReturn:
		o.begun = postpone(o.begun, t.now) // so far it has only been waiting
		return
	default:
		task.Doubt = view.CauseReconcileUnfinished
	}
	t.work.Add(task)
}

// examples counts the cases of a finding, and keeps the oldest.
type examples struct {
	count uint64
	kept  []view.Example
}

func (e *examples) add(example view.Example) {
	e.count++
	at, _ := slices.BinarySearchFunc(e.kept, example, func(a, b view.Example) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Key, b.Key))
	})
	if at < view.MaxExamples {
		e.kept = slices.Insert(e.kept, at, example)[:min(len(e.kept)+1, view.MaxExamples)]
	}
}

func (e *examples) finding(kind view.FindingKind) *view.Finding {
	finding := view.NewFinding(kind, e.count)
	finding.Examples = e.kept
	return &finding
}
