package writes

import "hash/maphash"

// seed salts every hash in this package. No hash leaves memory.
var seed = maphash.MakeSeed()

// hashVersion stands for one version of one object.
func hashVersion(id objectID, version string) uint64 {
	type versionID struct {
		objectID
		version string
	}
	return maphash.Comparable(seed, versionID{id, version})
}

// maxHashes is how many of the latest hashes a recentHashes is sure to have.
const maxHashes = 2048

// recentHashes is a set that forgets its oldest members. The zero value is empty.
type recentHashes struct {
	// When recent is full it takes the place of older.
	recent, older map[uint64]struct{}
}

func (h *recentHashes) add(hash uint64) {
	if len(h.recent) >= maxHashes {
		h.recent, h.older = h.older, h.recent
		clear(h.recent)
	}
	if h.recent == nil {
		h.recent = map[uint64]struct{}{}
	}
	h.recent[hash] = struct{}{}
}

func (h *recentHashes) has(hash uint64) bool {
	if _, found := h.recent[hash]; found {
		return true
	}
	_, found := h.older[hash]
	return found
}

func (h *recentHashes) isEmpty() bool { return len(h.recent) == 0 }
