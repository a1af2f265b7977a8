package caches

import (
	"fmt"
	"math"

	"github.com/stalewatch/stalewatch/internal/kube"
)

// scopeBytes is what each scope of a witness is allowed of the memory limit. It needs a quarter of that, and
// shedding frees only half of it: the rest is the watch or the informer that the witness goes on following.
const scopeBytes = 256 << 10

// scopesThatFit caps the scopes, whatever --max-scopes says.
func (s *Set) scopesThatFit() int {
	if limit := s.MemoryLimit(); limit > 0 {
		return int(min(limit/scopeBytes, math.MaxInt32))
	}
	return math.MaxInt32
}

// whyCapped is empty unless it is the memory limit that keeps further scopes from being judged. s.mu is held.
func (s *Set) whyCapped() string {
	if len(s.perScope) < s.scopesThatFit() {
		return ""
	}
	const mebibyte = 1 << 20
	needed := int64(len(s.perScope)+len(s.dropped))*scopeBytes/mebibyte + 1
	return fmt.Sprintf("a memory limit of %d MiB has room for %d scopes; it takes at least %d MiB", s.MemoryLimit()/mebibyte, s.scopesThatFit(), needed)
}

// MemoryLimit is that of the whole process, or 0.
func (s *Set) MemoryLimit() int64 { return s.env.Pool.Memory.Limit() }

// AdmitList reports whether there is memory for a list that has reached so many objects. It is to be
// called for each object, and now and then takes half a second.
func (s *Set) AdmitList(scope kube.Scope, objects, keyLength int) bool {
	return s.env.Pool.Memory.AdmitList(scope, objects, keyLength)
}

// Shed reports whether a scope is given up for lack of memory.
func (s *Set) Shed(scope kube.Scope) bool { return s.env.Pool.Memory.WhyShed(scope) != "" }

// Shed reports whether the cache drops the contents that it is given. Once it no longer does, it needs
// a Replace in order to be fresh.
func (c *Cache) Shed() (shed bool) {
	c.shadow.Do(func() { shed = c.ledger.Forgotten() })
	return shed
}
