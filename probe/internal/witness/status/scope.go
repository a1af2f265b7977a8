package status

import (
	"fmt"
	"maps"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// scope is the reconciled stage of one target.
type scope struct {
	checker    *judge.Checker
	rule       rule
	limits     spec.Limits
	fieldTimes *spec.FieldTimes
	// declared is true if the kind is known to report an observed generation; never, if known not to.
	declared, never bool

	// These are used only within the shadow's Do.
	ledger *ledger.Generations
	// behind has the last reading of each object that is behind. During a list, unlisted has those
	// that the list has yet to bring.
	behind, unlisted map[string]*reading
	impossible       int // how many of them prove nothing
	listed, listing  bool
	reports          bool
	writers          [3]bool // indexed by writer
	lastWritten      time.Time
}

func newScope(id view.ID, resource spec.Resource, observer view.Observer) *scope {
	known, reports := builtIn(id.Resource)
	if known {
		resource.Status.UsualExemptions = false // a paused Deployment's observed generation keeps up
	}
	s := &scope{
		rule: compile(resource.Status), limits: resource.Limits, fieldTimes: resource.Status.FieldTimes,
		declared: reports || len(resource.Status.ObservedGeneration) > 0,
		ledger:   ledger.NewGenerations(func(lag view.Lag) { observer.Lag(id, lag) }),
		behind:   map[string]*reading{},
	}
	s.never = known && !s.declared
	return s
}

// BeginList implements shadow.Inspector.
func (s *scope) BeginList() {
	s.ledger.BeginList()
	s.unlisted = maps.Clone(s.behind)
	s.listing = true
}

// EndList implements shadow.Inspector.
func (s *scope) EndList() {
	s.ledger.EndList()
	for key := range s.unlisted {
		s.remember(key, nil)
	}
	s.unlisted = nil
	s.listing = false
	s.listed = true
}

// Forget implements ledger.Forgetter.
func (s *scope) Forget() {
	s.ledger.BeginList()
	s.ledger.EndList()
	s.behind = map[string]*reading{}
	s.unlisted = nil
	s.impossible = 0
	s.listed = false
}

// Inspect implements shadow.Inspector.
func (s *scope) Inspect(key string, object []byte, stamp ledger.Stamp) {
	before := s.behind[key]
	s.remember(key, nil)
	delete(s.unlisted, key)
	if object == nil {
		s.ledger.Delete(key)
		return
	}
	if !s.listed {
		stamp.Slack = ledger.AgeUnknown // the shadow may be older than this witness
	}
	r := s.rule.read(object, 0)
	if before != nil && before.impossible > 0 && before.UID == r.UID && before.statusWritten.Equal(r.statusWritten) {
		r = s.rule.read(object, before.impossible) // or edits would in time make a wrong value look right
	}
	s.writers[r.writer] = true
	if r.writer == another {
		s.ledger.Delete(key)
		return
	}
	s.reports = s.reports || r.reports || r.impossible > 0
	s.lastWritten = latest([]time.Time{s.lastWritten, r.statusWritten})
	progress := r.Progress
	if r.Behind() {
		// A list that brings the object as we last saw it has no more to say than the events had.
		r.watched = !s.listing || before != nil && before.Progress == r.Progress
		r.answered = r.impossible == 0 && r.answers(before)
		s.remember(key, &r)
		progress.Exempt = r.answered
	}
	if r.Behind() && r.impossible > 0 {
		s.ledger.Delete(key)
		return
	}
	if !s.listed && s.fieldTimes != nil && r.Behind() {
		stamp = backdate(stamp, object, s.fieldTimes)
	}
	s.ledger.Put(key, progress, stamp)
}

// remember replaces the reading of an object that is behind, or with nil forgets it.
func (s *scope) remember(key string, r *reading) {
	if old := s.behind[key]; old != nil && old.impossible > 0 {
		s.impossible--
	}
	delete(s.behind, key)
	if r == nil {
		return
	}
	s.behind[key] = r
	if r.impossible > 0 {
		s.impossible++
	}
}

func (s *scope) lacks(_ ledger.Suspect, truth shadow.Reading) bool {
	return truth.State.Exists() && s.rule.read(truth.Object, 0).Behind()
}

func (s *scope) read(q ledger.Query) (ledger.Evidence, judge.Facts) {
	facts := judge.Facts{Attributed: s.rule.FieldManager != ""}
	switch {
	case s.never:
		facts.NoObservedGeneration = true
	case !s.listed:
		facts.Starting = true
	case facts.Attributed && !s.writers[subject] && s.writers[another]:
		facts.OtherManager = true
	case !s.declared && !s.reports:
		facts.NoObservedGeneration = true
	default:
		if s.impossible > 0 {
			facts.ImpossibleGeneration = true
			facts.Detail = fmt.Sprintf("objects whose status claims a generation that they never had: %d", s.impossible)
		}
		return s.ledger.Evidence(q), facts
	}
	return ledger.Evidence{AsOf: q.Now}, facts
}
