package report

import "github.com/stalewatch/stalewatch/internal/view"

// ExplainedGap is a reason why a subject is not fresh, however well its views do.
type ExplainedGap struct {
	Cause       view.Cause   `json:"cause"`
	Witness     view.Witness `json:"witness,omitempty"`
	Group       string       `json:"group,omitempty"`
	Resource    string       `json:"resource,omitempty"`
	Explanation string       `json:"explanation"`
	Detail      string       `json:"detail,omitempty"`
	NextStep    string       `json:"nextStep"`
}

func (b builder) gap(g view.Gap) ExplainedGap {
	advice := adviceFor(g.Cause)
	return ExplainedGap{
		Cause: g.Cause, Witness: g.Witness, Group: g.Resource.Group, Resource: g.Resource.Name,
		Explanation: advice.explanation, Detail: b.private(g.Detail), NextStep: advice.action,
	}
}
