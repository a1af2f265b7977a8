package evidence

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// BlastRadius is a view.BlastRadius on record. Writes is absent where no tap could tell.
type BlastRadius struct {
	Writes        []Writes `json:"writes,omitzero"`
	WritesPartial bool     `json:"writes_partial,omitempty"`
}

// Writes counts the accepted writes with one verb to one resource. Objects are logged only on request.
type Writes struct {
	Group    string   `json:"group,omitempty"`
	Resource string   `json:"resource"`
	Verb     string   `json:"verb"`
	Count    uint64   `json:"count"`
	Objects  []string `json:"objects,omitempty"`
	// Bursts says when the writes were made, and ObjectsMS when each object was first written. Both are in
	// milliseconds from the episode's onset.
	Bursts    []view.Burst `json:"bursts,omitempty"`
	ObjectsMS []int64      `json:"objects_ms,omitempty"`
}

// maxBursts caps the bursts of one record.
const maxBursts = 128

func blastRadiusOf(radius *view.BlastRadius, onset time.Time, objectNames bool) BlastRadius {
	if radius == nil {
		return BlastRadius{}
	}
	out := BlastRadius{Writes: []Writes{}, WritesPartial: radius.Partial}
	for _, c := range radius.Changes {
		writes := Writes{Group: c.Resource.Group, Resource: c.Resource.Name, Verb: c.Verb, Count: c.Count}
		// The groups share the room for times and names, which keeps the record to one line of a container's log.
		for _, burst := range view.Coarsen(c.Bursts, maxBursts/len(radius.Changes)) {
			burst.FromMS -= onset.UnixMilli()
			burst.ToMS -= onset.UnixMilli()
			writes.Bursts = append(writes.Bursts, burst)
		}
		if objectNames {
			share := max(maxListed/len(radius.Changes), 1)
			for _, key := range c.Keys[:min(len(c.Keys), share)] {
				writes.Objects = append(writes.Objects, clip(key))
			}
			for _, written := range c.KeyTimes[:min(len(c.KeyTimes), share)] {
				writes.ObjectsMS = append(writes.ObjectsMS, written.UnixMilli()-onset.UnixMilli())
			}
		}
		out.Writes = append(out.Writes, writes)
	}
	return out
}
