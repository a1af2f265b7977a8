package report

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// MaxEpisodes caps the ended episodes that a History keeps.
const MaxEpisodes = 100

// History is the view.Observer that remembers recent episodes.
type History struct {
	view.Observers // none: it ignores lags

	since time.Time

	mu    sync.Mutex
	open  map[view.ID]*viewEpisode
	ended []*viewEpisode // oldest first
	// unsettled has the ended episodes whose views have been neither fresh nor stale since.
	unsettled map[view.ID]*viewEpisode
}

type viewEpisode struct {
	view.ID
	view.Episode
	// caughtUp is when the view was next seen fresh, if the episode ended without that being seen.
	caughtUp time.Time
}

// NewHistory returns a history that begins at since.
func NewHistory(since time.Time) *History {
	return &History{since: since, open: map[view.ID]*viewEpisode{}, unsettled: map[view.ID]*viewEpisode{}}
}

// Event implements view.Observer.
func (h *History) Event(e view.Event) {
	if e.Episode == nil {
		return
	}
	episode := viewEpisode{ID: e.ID, Episode: *e.Episode}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.Kind == view.EpisodeStarted {
		h.open[e.ID] = &episode
		delete(h.unsettled, e.ID)
		return
	}
	delete(h.open, e.ID)
	if episode.Outcome != view.Fresh {
		h.unsettled[e.ID] = &episode
	}
	h.ended = append(h.ended, &episode)
	if len(h.ended) > MaxEpisodes {
		if oldest := h.ended[0]; h.unsettled[oldest.ID] == oldest {
			delete(h.unsettled, oldest.ID)
		}
		h.ended = slices.Delete(h.ended, 0, 1)
	}
}

// Judged implements view.Observer. It keeps the open episodes up to date. A view is often unknown for a
// moment as its controller lists again, so it also notes when such a view turns fresh.
func (h *History) Judged(s *view.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for result := range s.Results() {
		if episode := h.open[result.ID]; episode != nil && result.Verdict == view.Stale {
			episode.Cause = result.Cause
			episode.Extend(result)
		}
		if episode := h.unsettled[result.ID]; episode != nil && result.Verdict == view.Fresh {
			episode.caughtUp = s.Taken
			delete(h.unsettled, result.ID)
		}
	}
}

// episodes lists them newest first.
func (h *History) episodes() []viewEpisode {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all []viewEpisode
	for _, episode := range h.ended {
		all = append(all, *episode)
	}
	for _, episode := range h.open {
		all = append(all, *episode)
	}
	slices.SortStableFunc(all, func(a, b viewEpisode) int {
		return cmp.Or(b.Start.Compare(a.Start), cmp.Compare(fmt.Sprint(a.ID), fmt.Sprint(b.ID)))
	})
	return all
}
