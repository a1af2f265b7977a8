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
	ended []viewEpisode // oldest first
}

type viewEpisode struct {
	view.ID
	view.Episode
}

// NewHistory returns a history that begins at since.
func NewHistory(since time.Time) *History {
	return &History{since: since, open: map[view.ID]*viewEpisode{}}
}

// Event implements view.Observer.
func (h *History) Event(e view.Event) {
	if e.Episode == nil {
		return
	}
	episode := viewEpisode{e.ID, *e.Episode}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.Kind == view.EpisodeStarted {
		h.open[e.ID] = &episode
		return
	}
	delete(h.open, e.ID)
	h.ended = append(h.ended, episode)
	h.ended = slices.Delete(h.ended, 0, max(len(h.ended)-MaxEpisodes, 0))
}

// Judged implements view.Observer. It keeps the open episodes up to date.
func (h *History) Judged(s *view.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for result := range s.Results() {
		if episode := h.open[result.ID]; episode != nil && result.Verdict == view.Stale {
			episode.Cause = result.Cause
			episode.Extend(result)
		}
	}
}

// episodes lists them newest first.
func (h *History) episodes() []viewEpisode {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := slices.Clone(h.ended)
	for _, episode := range h.open {
		all = append(all, *episode)
	}
	slices.SortStableFunc(all, func(a, b viewEpisode) int {
		return cmp.Or(b.Start.Compare(a.Start), cmp.Compare(fmt.Sprint(a.ID), fmt.Sprint(b.ID)))
	})
	return all
}
