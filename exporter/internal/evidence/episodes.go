package evidence

import "github.com/stalewatch/stalewatch/internal/view"

// openEpisodes follows the episodes that have not ended. If stalewatch is killed they never get the record
// of their end, so what they have come to is logged with each summary.
type openEpisodes map[view.ID]*openEpisode

type openEpisode struct {
	view.Episode
	logged episodeSize
}

// episodeSize tells whether an episode has grown.
type episodeSize struct {
	objects int
	writes  uint64
}

func sizeOf(e *view.Episode) episodeSize {
	size := episodeSize{objects: view.Total(e.Divergent)}
	if e.BlastRadius != nil {
		for _, changes := range e.BlastRadius.Changes {
			size.writes += changes.Count
		}
	}
	return size
}

func (open openEpisodes) event(e view.Event) {
	switch e.Kind {
	case view.EpisodeStarted:
		open[e.ID] = &openEpisode{Episode: *e.Episode, logged: sizeOf(e.Episode)}
	case view.EpisodeEnded:
		delete(open, e.ID)
	}
}

// updates returns a record for each episode that has grown since its last one.
func (open openEpisodes) updates(snapshot *view.Snapshot, objectNames bool) []Record {
	var records []Record
	for result := range snapshot.Results() {
		episode := open[result.ID]
		if episode == nil || result.Verdict != view.Stale {
			continue
		}
		episode.Extend(result)
		if size := sizeOf(&episode.Episode); size != episode.logged {
			episode.logged = size
			records = append(records, Record{
				Type: TypeEpisodeUpdate, Time: snapshot.Taken, Subject: result.Subject,
				View: viewOf(result.ID), Episode: episodeOf(&episode.Episode, objectNames),
			})
		}
	}
	return records
}
