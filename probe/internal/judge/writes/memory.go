package writes

import (
	"hash/crc32"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// maxSightings caps each of a memory's two tables.
const maxSightings = 4096

// sampleEvery is how many objects there are for each one in the sample.
const sampleEvery = 32

// objectID names an object. With a key that is empty or ends in "/", it names all of a resource or namespace.
type objectID struct {
	resource view.Resource
	key      string
}

// memory keeps the latest sightings. When recent is full it takes the place of older.
type memory struct {
	recent, older map[objectID]sighting
	// matters says whether a sighting still shows the subject more than its cache does.
	matters func(objectID, sighting) bool
	// forgotten counts the sightings that were dropped although they mattered, and forgottenAt is the
	// time of the latest. No change from before then can be blamed.
	forgotten   uint64
	forgottenAt time.Time
}

func newMemory(matters func(objectID, sighting) bool) *memory {
	return &memory{recent: map[objectID]sighting{}, matters: matters}
}

func (m *memory) get(id objectID) sighting {
	if s, ok := m.recent[id]; ok {
		return s
	}
	return m.older[id]
}

func (m *memory) add(id objectID, s sighting) {
	m.recent[id] = m.get(id).merge(s)
	delete(m.older, id)
	if len(m.recent) < maxSightings {
		return
	}
	for id, s := range m.older {
		if m.matters(id, s) {
			m.forgotten++
			m.forgottenAt = pace.Later(pace.Later(m.forgottenAt, s.at), pace.Later(s.absentAt, s.unreadAt))
		}
	}
	m.older = m.recent
	m.recent = map[objectID]sighting{}
}

// objectMemory keeps a sample of the objects apart. A subject that goes over more objects than a memory holds
// has each forgotten before it comes back to it, and could never be blamed. The sample lasts that much longer.
type objectMemory struct{ sample, rest *memory }

func newObjectMemory(matters func(objectID, sighting) bool) objectMemory {
	return objectMemory{sample: newMemory(matters), rest: newMemory(matters)}
}

// of returns the memory that an object belongs in.
func (m objectMemory) of(id objectID) *memory {
	if crc32.ChecksumIEEE([]byte(id.key))%sampleEvery == 0 {
		return m.sample
	}
	return m.rest
}

func (m objectMemory) get(id objectID) sighting { return m.of(id).get(id) }

func (m objectMemory) add(id objectID, s sighting) { m.of(id).add(id, s) }

func (m objectMemory) forgotten() uint64 { return m.sample.forgotten + m.rest.forgotten }
