package judge

import (
	"log/slog"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// recordLife is how long a view's counters outlast it. A restarting subject has no view for a while,
// and that must not erase the episode that caused the restart.
const recordLife = 10 * time.Minute

// ShelfLife is how long a snapshot can be believed if no other follows it.
const ShelfLife = 5 * time.Second

// History adds to each result what only time can tell: since when, for how long, and how often.
type History struct {
	observer view.Observer
	log      *slog.Logger
	records  map[view.ID]*record
}

type record struct {
	verdict     view.Verdict
	since, seen time.Time
	spent       view.TimeSpent
	episodes    uint64
	episode     *view.Episode
}

// NewHistory makes a history that tells the observer and the log of each episode.
func NewHistory(observer view.Observer, log *slog.Logger) *History {
	return &History{observer: observer, log: log, records: map[view.ID]*record{}}
}

// Update completes the results of a snapshot that is not published yet.
func (h *History) Update(snapshot *view.Snapshot) {
	for _, subject := range snapshot.Subjects {
		for _, resource := range subject.Resources {
			for i := range resource.Results {
				h.note(&resource.Results[i], snapshot.Taken)
			}
		}
	}
	h.forgetUnseen(snapshot.Taken)
}

func (h *History) note(result *view.Result, now time.Time) {
	r := h.records[result.ID]
	if r == nil {
		r = &record{verdict: result.Verdict, since: now, seen: now}
		h.records[result.ID] = r
	}
	if elapsed := now.Sub(r.seen); elapsed > ShelfLife {
		r.spent.Unknown += elapsed // we were not running
	} else {
		*r.spent.In(r.verdict) += elapsed
	}
	r.seen = now
	if result.Verdict != r.verdict {
		r.verdict = result.Verdict
		r.since = now
	}
	switch {
	case result.Verdict != view.Stale:
		h.end(result.ID, r, result.Verdict, now)
	case r.episode == nil:
		r.episodes++
		r.episode = &view.Episode{
			Onset: result.AsOf.Add(-result.Staleness), Start: now, Cause: result.Cause, Limit: result.Limit,
			Peak: result.Staleness, Divergent: result.Divergent, Objects: result.Objects, BlastRadius: result.BlastRadius,
		}
		h.logOf(result.ID).Warn("Stale", "cause", result.Cause, "staleness", result.Staleness.Round(time.Millisecond))
		h.observer.Event(view.Event{Kind: view.EpisodeStarted, Time: now, ID: result.ID, Episode: new(*r.episode)})
	default:
		r.episode.Extend(result)
	}
	result.Since = r.since
	result.Episodes = r.episodes
	result.Spent = r.spent
}

// forgetUnseen makes unknown the views that were not in the round judged at now, and in time drops them.
func (h *History) forgetUnseen(now time.Time) {
	for id, r := range h.records {
		if r.seen.Equal(now) {
			continue
		}
		h.end(id, r, view.Unknown, now)
		r.verdict = view.Unknown
		r.since = r.seen
		if now.Sub(r.seen) > recordLife {
			delete(h.records, id)
		}
	}
}

func (h *History) end(id view.ID, r *record, outcome view.Verdict, now time.Time) {
	if r.episode == nil {
		return
	}
	r.episode.End = now
	r.episode.Outcome = outcome
	h.logOf(id).Info("The episode has ended", "verdict", outcome, "peak", r.episode.Peak.Round(time.Millisecond))
	h.observer.Event(view.Event{Kind: view.EpisodeEnded, Time: now, ID: id, Episode: r.episode})
	r.episode = nil
}

func (h *History) logOf(id view.ID) *slog.Logger {
	return h.log.With("subject", id.Subject, "resource", id.Resource.String(), "stage", id.Stage, "witness", id.Witness)
}
