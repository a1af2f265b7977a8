package caches

// setRefill keeps the set's record of the lists under way.
func (s *Set) setRefill(c *Cache, refill Refill) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refill == nil {
		delete(s.refills, c)
		return
	}
	s.refills[c] = refill
}

// mayHaveRecovered reports whether the subject has been sent a list that may have cured a stale cache.
func (s *Set) mayHaveRecovered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, refill := range s.refills {
		if _, stale := c.checker.StaleSince(); stale && refill.HasBegun() {
			return true
		}
	}
	return false
}
