package evidence

import (
	"slices"

	"github.com/stalewatch/stalewatch/internal/view"
)

// GapPeriod is a stretch in which a subject was not proven fresh as a whole, although some of its views
// were. It runs from the first to the last such moment of its summary, in milliseconds from the start.
type GapPeriod struct {
	Cause  view.Cause `json:"cause"`
	FromMS int64      `json:"from_ms,omitempty"`
	ToMS   int64      `json:"to_ms"`
}

func (s *summariser) observeGaps(subject *view.Subject, fromMS, toMS int64) {
	// A gap qualifies fresh time. If no view is fresh, there is nothing to qualify.
	anyFresh := slices.ContainsFunc(subject.Resources, func(r view.ResourceState) bool {
		return slices.ContainsFunc(r.Results, func(result view.Result) bool { return result.Verdict == view.Fresh })
	})
	if !anyFresh {
		return
	}
	for _, gap := range subject.Gaps {
		gaps := s.gaps[subject.Name]
		i := slices.IndexFunc(gaps, func(g GapPeriod) bool { return g.Cause == gap.Cause })
		if i < 0 {
			s.gaps[subject.Name] = append(gaps, GapPeriod{Cause: gap.Cause, FromMS: fromMS, ToMS: toMS})
		} else {
			gaps[i].ToMS = toMS
		}
	}
}
