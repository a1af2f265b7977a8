package view

import "iter"

// Results yields every result of every subject.
func (s *Snapshot) Results() iter.Seq[*Result] {
	return func(yield func(*Result) bool) {
		for _, subject := range s.Subjects {
			for _, resource := range subject.Resources {
				for i := range resource.Results {
					if !yield(&resource.Results[i]) {
						return
					}
				}
			}
		}
	}
}
