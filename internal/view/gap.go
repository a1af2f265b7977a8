package view

import "slices"

// Gap is a reason why a subject is not fresh, however well its views do.
type Gap struct {
	Cause Cause
	// Witness and Resource are set if the gap concerns one.
	Witness  Witness
	Resource Resource
	// Detail adds specifics. It may quote the API server, and never names an object.
	Detail string
}

// Verdict is the worst verdict of the subject's views. It is unknown at best if there is a gap, or if
// there are no views, unless it stands by: a standby may have started no informer.
func (s *Subject) Verdict() Verdict {
	var present []Verdict
	for _, resource := range s.Resources {
		for _, result := range resource.Results {
			present = append(present, result.Verdict)
		}
	}
	if len(present) == 0 && len(s.Problems) == 0 && s.Leader != nil && s.Leader.Standby {
		present = append(present, Standby)
	}
	if len(s.Gaps) > 0 || len(present) == 0 {
		present = append(present, Unknown)
	}
	for _, verdict := range Verdicts() {
		if slices.Contains(present, verdict) {
			return verdict
		}
	}
	return Unknown
}
