package status

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

func (s *scope) noteWriters(from *source, before *object) {
	// A manager that is alone only because it overwrote another need not be the kind's controller.
	alone := len(from.statusOwners) == 1 && (before == nil || len(before.earlierAuthors) == 0)
	for _, o := range from.statusOwners {
		w, known := s.writers[o.manager]
		if known || len(s.writers) < maxManagers || s.settings.IsManager(o.manager) {
			s.writers[o.manager] = writer{lastWrite: pace.Later(w.lastWrite, o.written), alone: w.alone || alone}
		}
	}
}

// readAfter reads an object. before is its previous version, or nil, and helps to tell the subject's writes from others'.
func (s *scope) readAfter(before *object, from *source) reading {
	// If no field manager is named, every manager counts as the subject, except one that first appears
	// while an edit waits. Such a manager could hide that the subject is stuck.
	countsAsSubject := func(manager string) bool {
		if s.settings.FieldManager != "" {
			return s.settings.IsManager(manager)
		}
		return before == nil || len(before.earlierAuthors) == 0 || slices.Contains(before.earlierAuthors, manager) || s.writers[manager].alone
	}
	// Where several managers answer each edit, any of them may be the subject. The object is behind until all have answered.
	if before != nil && len(before.answeringManagers) > 1 {
		for _, manager := range before.answeringManagers {
			if r := s.readAlone(manager, from); r.reports && r.Behind() && r.claim != nil {
				return r
			}
		}
	}
	r := s.reader.read(from, countsAsSubject, 0)
	if before != nil && before.impossible > 0 && before.statusWritten.Equal(r.statusWritten) {
		// Keep distrusting the value. Otherwise later edits would raise the generation until it looked right.
		return s.reader.read(from, countsAsSubject, before.impossible)
	}
	return r
}

// belongsToAnother is true of an object whose status only other managers write. One that they took from the
// subject while an edit waited is still the subject's.
func (s *scope) belongsToAnother(o, before *object) bool {
	if s.settings.FieldManager == "" || len(o.authors) == 0 || slices.ContainsFunc(o.authors, s.settings.IsManager) {
		return false
	}
	return before == nil || len(before.earlierAuthors) == 0
}

// judgeClaim decides what it means that only another manager says the object is up to date.
func (s *scope) judgeClaim(o, before *object) {
	if o.claim == nil || !o.Behind() {
		o.claim = nil
		return
	}
	knownBehind := before != nil && before.Behind()
	switch {
	case knownBehind:
		stillDisputed := before.disputed && before.Generation == o.Generation
		o.disputed = s.settings.FieldManager == "" || stillDisputed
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
		// If a list shows the object as we last saw it, we have missed no event about it.
		unchanged := before != nil && before.Progress == o.Progress
		watched := !s.listing || unchanged
		o.answered = o.answersEdit(before, watched, s.builtIn)
	}
	if before != nil && before.failed && o.failed {
		reworded := before.Generation == o.Generation && !before.waitsForAnswer() && before.words != o.words
		o.rewordsFailure = before.rewordsFailure || reworded
	}
	if !o.waitsForAnswer() {
		return
	}
	o.notEnqueued = before != nil && before.notEnqueued && before.Generation == o.Generation
	o.mayRepeatFailure = s.mayRepeatFailure(o, before)
	if before != nil && len(before.earlierAuthors) > 0 {
		o.earlierAuthors = before.earlierAuthors
		o.answeringManagers = before.answeringManagers
		return
	}
	o.earlierAuthors = o.authors
	if s.settings.FieldManager == "" && len(o.authors) > 1 && o.Observed > 0 {
		o.answeringManagers = slices.DeleteFunc(slices.Clone(o.authors), func(manager string) bool {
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
		o.waitsOutsideWorker = before.waitsOutsideWorker
	}
}

// followEdits times the edits that wait. An edit keeps waiting until the reconcile that took it up has ended.
func (s *scope) followEdits(key string, o, before *object, from *source, stamp ledger.Stamp) {
	switch {
	case before == nil:
	case before.terminating:
		o.editedBefore = before.editedBefore
	case o.terminating && before.waitsForAnswer():
		o.editedBefore = s.waitingSince(key, before, stamp.Seen).Seen
	}
	progress := o.Progress
	answeredOtherwise := o.Behind() && !o.waitsForAnswer()
	if o.exempt || o.terminating || answeredOtherwise {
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
		s.lastAnsweredEdit = pace.Later(s.lastAnsweredEdit, from.specWritten)
	}
	justAnswered := !s.listing && before != nil && before.Behind() && !o.Behind()
	if justAnswered && o.failed && o.phase == finished {
		s.datesFailures = true
	}
	if s.settings.Class != "" && !o.failed && !o.terminating {
		s.classes[key] = []uint64{o.class}
		if from.metadata.Get("namespace").Str == "" {
			s.classes[key] = append(s.classes[key], maphash.String(s.reader.seed, key))
		}
	}
}
