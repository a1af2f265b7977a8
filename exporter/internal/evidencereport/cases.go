package evidencereport

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// maxCases caps the cases listed for one finding.
const maxCases = 50

// Case is one fight, loop or write. From and To are cut to the period, and equal for what took no time.
type Case struct {
	What string    `json:"what"`
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Harmless is true of a case that warns of nothing, such as a refused write.
	Harmless bool `json:"harmless,omitempty"`
}

func (c Case) when() string {
	if c.From.Equal(c.To) {
		return "at " + clock(c.From)
	}
	return "from " + clock(c.From) + " until " + clock(c.To)
}

// sighting is one example of one record.
type sighting struct {
	// identity is the same in every record that tells of this case.
	identity string
	what     string
	span     interval
	// dated is false if the span is only the record's time.
	dated    bool
	harmless bool
}

// rate is the part of an example that changes from record to record.
var rate = regexp.MustCompile(`; [0-9.]+ changes a minute$`)

func sightingOf(r *evidence.Record, i int, text string) sighting {
	one := sighting{identity: text, what: rate.ReplaceAllString(text, ""), span: extent(r), dated: i < len(r.Finding.Times)}
	if one.dated {
		when := r.Finding.Times[i]
		one.span = interval{when.From.UnixMilli(), max(when.From.UnixMilli(), when.To.UnixMilli())}
		one.harmless = !r.Finding.Kind.Descriptor().WarnsOf(view.Labels{when.Kind})
	}
	switch {
	case !r.Finding.Kind.IsCounter():
		// An example begins with its object, and more fields or managers may join the same fight.
		one.identity, _, _ = strings.Cut(text, "; ")
	case one.dated:
		one.identity = fmt.Sprint(r.Run, " ", r.Seq, " ", i) // it is logged once
	}
	return one
}

// caseTally gathers the sightings of each case, by identity.
type caseTally map[string][]sighting

// add returns roughly how much more memory is held.
func (all caseTally) add(one sighting) (bytes int) {
	known := all[one.identity]
	for i := range known {
		if known[i].isSameCase(one) {
			known[i].absorb(one)
			return 0
		}
	}
	all[one.identity] = append(known, one)
	return entryBytes + len(one.what)
}

// isSameCase tells one lasting case from two of the same object that lie far apart.
func (s *sighting) isSameCase(other sighting) bool {
	near := other.span.from <= s.span.to+maxUnseenMS && s.span.from <= other.span.to+maxUnseenMS
	return near || !s.dated || !other.dated
}

// absorb keeps the fullest description, so that the order of the records does not matter.
func (s *sighting) absorb(other sighting) {
	s.span = s.span.hull(other.span)
	s.dated = s.dated && other.dated
	if cmp.Or(cmp.Compare(len(other.what), len(s.what)), cmp.Compare(other.what, s.what)) > 0 {
		s.what = other.what
	}
}

// list returns the cases in order of time. Beyond maxCases it keeps the harmful and the longest.
func (all caseTally) list() (cases []Case, more int) {
	for _, sightings := range all {
		// A later record may have closed the gap between two.
		slices.SortFunc(sightings, func(a, b sighting) int { return cmp.Compare(a.span.from, b.span.from) })
		for len(sightings) > 0 {
			one := sightings[0]
			for sightings = sightings[1:]; len(sightings) > 0 && one.isSameCase(sightings[0]); sightings = sightings[1:] {
				one.absorb(sightings[0])
			}
			cases = append(cases, Case{What: one.what, From: at(one.span.from), To: at(one.span.to), Harmless: one.harmless})
		}
	}
	byTime := func(a, b Case) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.What, b.What)) }
	slices.SortFunc(cases, func(a, b Case) int {
		switch {
		case a.Harmless == b.Harmless:
			return cmp.Or(cmp.Compare(b.To.Sub(b.From), a.To.Sub(a.From)), byTime(a, b))
		case a.Harmless:
			return 1
		default:
			return -1
		}
	})
	more = max(len(cases)-maxCases, 0)
	cases = cases[:len(cases)-more]
	slices.SortFunc(cases, byTime)
	return cases, more
}
