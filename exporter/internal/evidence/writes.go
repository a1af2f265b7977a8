package evidence

import "github.com/stalewatch/stalewatch/internal/view"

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
}

func blastRadiusOf(radius *view.BlastRadius, objectNames bool) BlastRadius {
	if radius == nil {
		return BlastRadius{}
	}
	out := BlastRadius{Writes: []Writes{}, WritesPartial: radius.Partial}
	for _, c := range radius.Changes {
		writes := Writes{Group: c.Resource.Group, Resource: c.Resource.Name, Verb: c.Verb, Count: c.Count}
		// The groups share the room for names, which keeps the record to one line of a container's log.
		share := max(maxListed/len(radius.Changes), 1)
		for _, key := range c.Keys[:min(len(c.Keys), share)] {
			if objectNames {
				writes.Objects = append(writes.Objects, clip(key))
			}
		}
		out.Writes = append(out.Writes, writes)
	}
	return out
}
