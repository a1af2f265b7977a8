package report

import (
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// MaxEpisodes caps the ended episodes that a History keeps.
const MaxEpisodes = 100

// History is the view.Observer that remembers recent episodes.
type History struct {
	view.Observers // none: it ignores all but Event

	since time.Time

	mu    sync.Mutex
	open  map[view.ID]Episode
	ended []Episode // oldest first
}

// NewHistory returns a history that begins at since.
func NewHistory(since time.Time) *History {
	return &History{since: since, open: map[view.ID]Episode{}}
}

// Event implements view.Observer.
func (h *History) Event(e view.Event) {
	if e.Episode == nil {
		return
	}
	episode := Episode{
		Subject: e.Subject, Group: e.Resource.Group, Resource: e.Resource.Name, Stage: e.Stage, Witness: e.Witness,
		Episode: e.Episode.Stamped(), PeakSeconds: secondsOf(e.Episode.Peak),
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.Kind == view.EpisodeStarted {
		h.open[e.ID] = episode
		return
	}
	delete(h.open, e.ID)
	h.ended = append(h.ended, episode)
	h.ended = slices.Delete(h.ended, 0, max(len(h.ended)-MaxEpisodes, 0))
}

// episodes lists them newest first, with the open ones brought up to the snapshot.
func (h *History) episodes(s *view.Snapshot) []Episode {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := append([]Episode{}, h.ended...)
	for result := range s.Results() {
		episode, open := h.open[result.ID]
		if !open {
			continue
		}
		if result.Verdict == view.Stale {
			episode.Cause = result.Cause
			episode.PeakSeconds = max(episode.PeakSeconds, secondsOf(result.Staleness))
		}
		all = append(all, episode)
	}
	slices.SortStableFunc(all, func(a, b Episode) int { return b.Start.Compare(a.Start) })
	return all
}
