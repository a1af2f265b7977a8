package evidencereport

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
)

// meanings explains the words that only this report uses.
var meanings = map[string]string{
	"fresh":                "proven to be within the limit",
	"stale":                "proven to be further behind than the limit",
	"unproven":             "neither was proven",
	"breach":               "one stretch of stale time, in one resource at one stage",
	string(causeNoRecord):  "stalewatch was not running or not judging, or its records are lost",
	string(causeUndecided): "the log is not exact enough to say on which side of the limit this time lies",
}

// explain gives the meaning of a term or a cause, unless the page has given it already.
func (p *page) explain(word string) []layout.Term {
	if meanings[word] != "" {
		return p.glossary.Define(word, meanings[word])
	}
	if explanation := report.Explanation(view.Cause(word)); explanation != "" {
		return p.glossary.Define(word, explanation)
	}
	return p.glossary.Explain([]string{word})
}

// portion never rounds to all or to nothing.
func portion(part, whole Seconds) string {
	hundredths := 10000 * int64(part) / int64(whole)
	switch {
	case part == 0:
		return "0"
	case hundredths == 0:
		return fmt.Sprintf("%s (<0.01%%)", part)
	default:
		return fmt.Sprintf("%s (%d.%02d%%)", part, hundredths/100, hundredths%100)
	}
}

// String is brief, and the less precise the longer the time.
func (s Seconds) String() string {
	const minute, hour, day = 60_000, 3_600_000, 86_400_000
	switch {
	case s < 1000 && s > 0:
		return fmt.Sprintf("%dms", int64(s))
	case s < 2*minute:
		return strconv.FormatFloat(float64(s/100)/10, 'f', -1, 64) + "s"
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute/1000)
	case s < day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh%02dm", s/day, s%day/hour, s%hour/minute)
	}
}

// atLeast marks a time whose end was not seen.
func atLeast(s Seconds, open bool) string {
	if open {
		return "at least " + s.String()
	}
	return s.String()
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) }

func count(n uint64) string { return strconv.FormatUint(n, 10) }

// unlessZero is empty for 0, so that a column of zeros can be left out.
func unlessZero(n uint64) string {
	if n == 0 {
		return ""
	}
	return count(n)
}
