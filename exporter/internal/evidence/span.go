package evidence

import (
	"math"
	"slices"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// maxSpans caps the spans of one view in one summary.
	maxSpans = 16
	// resolutionMS is how far apart a span's bounds may be, or a tenth of their size if that is more,
	// until maxSpans forces them wider.
	resolutionMS = 1000
	// jitterMS is how much an age may differ from the clock and still be taken to follow it.
	jitterMS = 50
)

// Span is a stretch of one verdict, in milliseconds from the start of its summary. If the verdict is
// fresh or stale, it bounds the staleness throughout, which is what lets a reader apply another limit
// later. A Rising span gives the bounds at its start, and both then follow the clock.
type Span struct {
	FromMS  int64        `json:"from_ms,omitempty"`
	ToMS    int64        `json:"to_ms"`
	Verdict view.Verdict `json:"verdict"`
	Cause   view.Cause   `json:"cause,omitempty"`
	MinMS   int64        `json:"min_ms,omitempty"`
	MaxMS   int64        `json:"max_ms,omitempty"`
	Rising  bool         `json:"rising,omitempty"`
}

// Measured reports whether the span's bounds mean anything.
func (s Span) Measured() bool { return s.Verdict == view.Fresh || s.Verdict == view.Stale }

// PeakMS is the upper bound at the span's end.
func (s Span) PeakMS() int64 {
	if s.Rising {
		return s.MaxMS + s.length()
	}
	return s.MaxMS
}

// Split judges a measured span by a limit. Staleness was provably within the limit from FromMS until
// freshTo, and provably beyond it from staleFrom until ToMS. Neither is proven in between.
func (s Span) Split(limitMS int64) (freshTo, staleFrom int64) {
	within := func(t int64) int64 { return min(max(t, s.FromMS), s.ToMS) }
	switch {
	case s.Rising:
		return within(s.FromMS + limitMS - s.MaxMS), within(s.FromMS + limitMS - s.MinMS)
	case s.MaxMS <= limitMS:
		return s.ToMS, s.ToMS
	case s.MinMS > limitMS:
		return s.FromMS, s.FromMS
	default:
		return s.FromMS, s.ToMS
	}
}

func (s Span) length() int64 { return s.ToMS - s.FromMS }

// undecided is how much of the span proves nothing under the limit.
func (s Span) undecided(limitMS int64) int64 {
	switch {
	case s.Verdict == view.Unknown:
		return s.length()
	case s.Measured():
		freshTo, staleFrom := s.Split(limitMS)
		return staleFrom - freshTo
	default:
		return 0
	}
}

// sample is a view as one snapshot showed it.
type sample struct {
	verdict view.Verdict
	cause   view.Cause
	ageMS   int64
}

// between says what two samples prove of the time between them.
func between(a, b sample, fromMS, toMS, limitMS int64) Span {
	s := Span{FromMS: fromMS, ToMS: toMS, Verdict: a.verdict, Cause: a.cause}
	next := Span{Verdict: b.verdict}
	switch {
	case a.verdict == view.Unknown, a.verdict == view.Standby && b.verdict == view.Standby:
	case !s.Measured() || !next.Measured():
		s.Verdict = view.Unknown
		s.Cause = b.cause
	default:
		if b.verdict == view.Stale {
			s.Verdict, s.Cause = b.verdict, b.cause
		}
		// earlier is the age that b's oldest change had at the time of a.
		earlier := b.ageMS - s.length()
		followsClock := max(earlier-a.ageMS, a.ageMS-earlier) <= jitterMS
		if a.ageMS > 0 && earlier >= 0 && followsClock {
			s.Rising = true
			s.MinMS = min(a.ageMS, earlier)
			s.MaxMS = max(a.ageMS, earlier)
		} else {
			// What was pending at b was pending earlier too; what was pending at a may have aged until b.
			s.MinMS = max(earlier, 0)
			s.MaxMS = max(a.ageMS+s.length(), b.ageMS)
		}
		if a.verdict == view.Stale && b.verdict == view.Stale {
			s.MinMS = min(max(s.MinMS, limitMS+1), s.MaxMS)
		}
	}
	return s
}

// join returns one span that claims no more than a and the later b do.
func join(a, b Span) Span {
	s := Span{FromMS: a.FromMS, ToMS: b.ToMS, Verdict: a.Verdict, Cause: a.Cause}
	adjacent := a.ToMS == b.FromMS
	switch {
	case adjacent && a.Measured() && b.Measured():
		if a.Verdict == view.Fresh {
			s.Verdict, s.Cause = b.Verdict, b.Cause
		}
		if a.Rising && b.Rising && b.MinMS >= a.length() {
			s.Rising = true
			s.MinMS = min(a.MinMS, b.MinMS-a.length())
			s.MaxMS = max(a.MaxMS, b.MaxMS-a.length())
		} else {
			s.MinMS = min(a.MinMS, b.MinMS)
			s.MaxMS = max(a.PeakMS(), b.PeakMS())
		}
	case adjacent && a.Verdict == b.Verdict && a.Cause == b.Cause:
	default:
		s.Verdict, s.Cause = view.Unknown, ""
	}
	return s
}

// timeline is one view's spans, in order.
type timeline []Span

// add appends a span, or extends the last where that keeps the resolution.
func (t timeline) add(s Span, limitMS int64) timeline {
	if n := len(t); n > 0 && joinsWithoutLoss(t[n-1], s, limitMS) {
		t[n-1] = join(t[n-1], s)
		return t
	}
	t = append(t, s)
	if len(t) > maxSpans {
		return t.shorten(limitMS)
	}
	return t
}

// joinsWithoutLoss reports whether one span can replace two, and stay within the resolution.
func joinsWithoutLoss(last, next Span, limitMS int64) bool {
	if last.ToMS != next.FromMS || last.Verdict != next.Verdict || last.Cause != next.Cause {
		return false
	}
	joined := join(last, next)
	isPrecise := joined.MaxMS-joined.MinMS <= max(resolutionMS, joined.MinMS/10)
	endsShortRise := !next.Rising && last.length() <= resolutionMS
	losesRise := last.Rising && !joined.Rising && joined.MaxMS > resolutionMS && !endsShortRise
	provesAsMuch := joined.undecided(limitMS) <= last.undecided(limitMS)+next.undecided(limitMS)+jitterMS
	return isPrecise && !losesRise && provesAsMuch
}

// shorten joins the two neighbours whose joining loses least. Losing proof under the limit in force
// weighs far more than losing precision.
func (t timeline) shorten(limitMS int64) timeline {
	vagueness := func(s Span) float64 {
		return 1e9*float64(s.undecided(limitMS)) + float64(s.MaxMS-s.MinMS)*float64(s.length())
	}
	best, least := 0, math.Inf(1)
	for i := range len(t) - 1 {
		if loss := vagueness(join(t[i], t[i+1])) - vagueness(t[i]) - vagueness(t[i+1]); loss < least {
			best, least = i, loss
		}
	}
	return slices.Replace(t, best, best+2, join(t[best], t[best+1]))
}
