package hook

// changeSet holds the changes that wait for one key. Nearly always there is one, which needs no map.
type changeSet struct {
	first  *pendingChange
	others map[*pendingChange]struct{}
}

func (s changeSet) isEmpty() bool { return s.first == nil }

// add reports whether the set lacked c.
func (s *changeSet) add(c *pendingChange) bool {
	if s.first == nil {
		s.first = c
		return true
	}
	if _, held := s.others[c]; held || c == s.first {
		return false
	}
	if s.others == nil {
		s.others = map[*pendingChange]struct{}{}
	}
	s.others[c] = struct{}{}
	return true
}

func (s *changeSet) remove(c *pendingChange) {
	if c != s.first {
		delete(s.others, c)
		return
	}
	s.first = nil
	for next := range s.others {
		s.first = next
		delete(s.others, next)
		return
	}
}

func (s changeSet) all(yield func(*pendingChange) bool) {
	if s.first == nil || !yield(s.first) {
		return
	}
	for c := range s.others {
		if !yield(c) {
			return
		}
	}
}

// union returns one set with the changes of both. A change that was in both now waits once.
func union(into, from changeSet) changeSet {
	if into.isEmpty() {
		return from
	}
	for c := range from.all {
		if !into.add(c) {
			c.waits--
		}
	}
	return into
}
