package report

import (
	"cmp"
	"slices"

	"github.com/stalewatch/stalewatch/internal/view"
)

// isAPIServerAway reports whether no reference is up, and the API server is why. One blind resource
// beside a sound one points to a webhook or an aggregated API, and is told with its own view.
func isAPIServerAway(s *view.Snapshot) bool {
	blind := s.Unreachable // after a start during an outage, there may be no resource to say so
	for _, subject := range s.Subjects {
		for _, resource := range subject.Resources {
			if resource.Shadow.Up {
				return false
			}
			// A resource that could not even be looked up has no shadow, and only its view says why.
			saysBlind := slices.ContainsFunc(resource.Results, func(r view.Result) bool { return r.Cause == view.CauseReferenceBlind })
			if resource.Shadow.Blind || saysBlind {
				blind = true
			}
		}
	}
	return blind
}

// outage is the concern that stands for every blind view. It quotes one error, since all have the same root.
func (r *Report) outage() Concern {
	one := Case{Title: "stalewatch cannot read from the API server", level: levelUnknown}
	for _, s := range r.Subjects {
		for _, resource := range s.Resources {
			one.Detail = cmp.Or(one.Detail, resource.Shadow.Detail)
			for _, v := range resource.Views {
				if v.Cause == view.CauseReferenceBlind {
					one.Detail = cmp.Or(one.Detail, v.Detail)
				}
			}
		}
	}
	return Concern{Level: levelUnknown, Why: adviceAPIServerAway.explanation, Action: adviceAPIServerAway.action, Cases: []Case{one}}
}
