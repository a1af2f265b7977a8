package mirror

import "github.com/stalewatch/stalewatch/internal/kube"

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
