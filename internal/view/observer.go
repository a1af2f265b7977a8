package view

import "time"

// Observer is told of what happens between snapshots. Its methods are called from many goroutines,
// some with locks held: they must return at once and must not call back into the probe.
type Observer interface {
	// Lag reports that changes reached a stage.
	Lag(ID, Lag)
	// CanaryLag reports the time from our own write until a stage. For StageShadow the witness is none.
	CanaryLag(ID, time.Duration)
	// Event reports something worth a record.
	Event(Event)
	// Judged hands over each new snapshot, several times a second, after the events that it caused.
	Judged(*Snapshot)
}

// Lag is how long Count changes took from the shadow to a stage.
type Lag struct {
	Duration time.Duration
	Count    int
	Deletion bool
	// Untimed counts further changes that arrived, and that the shadow saw too late to time.
	Untimed int
}

// EventKind is the type of an Event.
type EventKind string

// The kinds of event.
const (
	EpisodeStarted    EventKind = "episode_start"
	EpisodeEnded      EventKind = "episode_end"
	DefinitionChanged EventKind = "definition_change"
	Healed            EventKind = "heal"
)

// Event is one occurrence. For DefinitionChanged, ID has no stage or witness.
type Event struct {
	Kind EventKind
	Time time.Time
	ID
	// Episode is set for EpisodeStarted and EpisodeEnded.
	Episode *Episode
	// Change is set for DefinitionChanged.
	Change *DefinitionChange
}

// Episode is one stretch of time during which a view was stale. The report and the evidence log embed
// it, and add in their own spelling the fields that are left out here.
type Episode struct {
	// Onset is when the shadow saw the oldest change that the subject lacked. Start, about one limit
	// later, is when the verdict turned stale. End is zero while the episode lasts.
	Onset time.Time     `json:"onset"`
	Start time.Time     `json:"start"`
	End   time.Time     `json:"end,omitzero"`
	Cause Cause         `json:"cause"`
	Limit time.Duration `json:"-"`
	// Peak is the worst staleness so far.
	Peak time.Duration `json:"-"`
	// Divergent is as at the moment when most objects differed. Objects are a Sample of all that did.
	Divergent map[Reason]int `json:"divergent,omitempty"`
	Objects   []Object       `json:"-"`
	// BlastRadius is nil unless the tap sees the subject's writes.
	BlastRadius *BlastRadius `json:"-"`
	// Outcome is the verdict that followed; unknown if the view went away or stalewatch stopped.
	Outcome Verdict `json:"outcome,omitempty"`
}

// Stamped returns the episode with its times as they are stored.
func (e Episode) Stamped() Episode {
	e.Onset = Stamp(e.Onset)
	e.Start = Stamp(e.Start)
	e.End = Stamp(e.End)
	return e
}

// Stamp is a time as it is stored: in UTC, to the millisecond.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// Observers passes everything on to each of its members. Embed an empty one to ignore some methods.
type Observers []Observer

// Lag implements Observer.
func (all Observers) Lag(id ID, lag Lag) {
	for _, o := range all {
		o.Lag(id, lag)
	}
}

// CanaryLag implements Observer.
func (all Observers) CanaryLag(id ID, lag time.Duration) {
	for _, o := range all {
		o.CanaryLag(id, lag)
	}
}

// Event implements Observer.
func (all Observers) Event(e Event) {
	for _, o := range all {
		o.Event(e)
	}
}

// Judged implements Observer.
func (all Observers) Judged(s *Snapshot) {
	for _, o := range all {
		o.Judged(s)
	}
}
