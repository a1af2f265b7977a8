package report

import (
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// unhooked continues the sentence on coverage, whose count lacks the informers that cannot be named.
func (s Subject) unhooked() string {
	var text string
	if slices.ContainsFunc(s.Gaps, func(g ExplainedGap) bool { return g.Cause == view.CauseNotHooked }) {
		text = " It is only partly covered: it has informers that are not hooked."
	}
	mayWatch := s.Coverage.MayWatch
	if slices.Contains(mayWatch, "*.*") {
		mayWatch = []string{"every other resource"}
	}
	if len(mayWatch) > 0 {
		text += " The hook cannot name all that it watches. Not judged, though its account may watch: " + layout.Some(mayWatch, 20) + "."
	}
	return text
}
