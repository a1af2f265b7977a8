package evidence

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// maxTick is the longest time between two snapshots that still counts as watched.
	maxTick = 3 * time.Second
	// lineBudget keeps a summary under the 16 KiB at which container runtimes split lines.
	lineBudget = 14 << 10
	// The most that a view, without its names, and a span take up as JSON.
	viewBytes, spanBytes = 380, 150
)

// track is one view's part of the coming summary.
type track struct {
	last    sample
	seenMS  int64 // when last was taken
	limitMS int64
	spans   timeline
	lags    Lags
	overdue overdue
	// waited is true if the view had lags but no verdict at the last summary. It is kept for one more.
	waited bool
}

// summariser turns snapshots into summaries. It works in wall-clock time, as readers do, so a clock
// that steps or a machine that sleeps leaves a gap.
type summariser struct {
	fromMS, nowMS int64
	tracks        map[view.ID]*track
	gaps          map[string][]GapPeriod // by subject
}

func (s *summariser) track(id view.ID) *track {
	t := s.tracks[id]
	if t == nil {
		t = &track{}
		s.tracks[id] = t
	}
	return t
}

func (s *summariser) lag(id view.ID, lag view.Lag) {
	t := s.track(id)
	ms := lag.Duration.Milliseconds()
	if lag.Deletion {
		t.lags.Deletions += uint64(lag.Count + lag.Untimed)
		t.lags.WorstDeletionLagMS = max(t.lags.WorstDeletionLagMS, ms)
	} else {
		t.lags.Changes += uint64(lag.Count + lag.Untimed)
		t.lags.WorstLagMS = max(t.lags.WorstLagMS, ms)
	}
	if lag.Count > 0 {
		t.overdue.arrive(lag, s.nowMS)
	}
}

// measure notes what has not reached the stage yet.
func (t *track) measure(r *view.Result, nowMS int64) {
	if r.Staleness > r.DeletionStaleness {
		t.lags.WorstLagMS = max(t.lags.WorstLagMS, r.Staleness.Milliseconds())
	}
	// If the oldest is a deletion, only the objects tell how old the other changes are.
	for _, o := range r.Objects {
		if o.Reason == view.Missing || o.Reason == view.Outdated {
			t.lags.WorstLagMS = max(t.lags.WorstLagMS, o.Age.Milliseconds())
		}
	}
	t.lags.WorstDeletionLagMS = max(t.lags.WorstDeletionLagMS, r.DeletionStaleness.Milliseconds())
	t.overdue.measure(r, nowMS)
}

// take returns the view's part of a summary, and starts the next. It reports false if there is nothing to say.
func (t *track) take(id view.ID) (Coverage, bool) {
	c := Coverage{View: viewOf(id), LimitMS: t.limitMS, Spans: append([]Span{}, t.spans...), Lags: t.lags}
	t.overdue.addTo(&c)
	t.spans = nil
	t.lags = Lags{}
	return c, len(c.Spans) > 0 || c.Lags != Lags{}
}

// continues reports whether the snapshot can go into the summary under way: the clock ran on, and
// every limit is as before.
func (s *summariser) continues(snapshot *view.Snapshot) bool {
	if step := snapshot.Taken.UnixMilli() - s.nowMS; step < 0 || step > MaxInterval.Milliseconds() {
		return false
	}
	for r := range snapshot.Results() {
		if t := s.tracks[r.ID]; t != nil && len(t.spans) > 0 && t.limitMS != r.Limit.Milliseconds() {
			return false
		}
	}
	return true
}

func (s *summariser) observe(snapshot *view.Snapshot) {
	before := s.nowMS
	s.nowMS = snapshot.Taken.UnixMilli()
	watched := s.nowMS > before && s.nowMS-before <= maxTick.Milliseconds()
	if !watched && s.fromMS == before {
		s.fromMS = s.nowMS
	}
	for r := range snapshot.Results() {
		t := s.track(r.ID)
		now := sample{verdict: r.Verdict, cause: r.Cause}
		if r.Measured() {
			now.ageMS = r.Staleness.Milliseconds()
			t.measure(r, s.nowMS)
		}
		t.limitMS = r.Limit.Milliseconds()
		if r.Verdict == view.Stale {
			// A view can be stale with a small age, as when a reconcile hangs. A reader must not take that for fresh.
			now.ageMS = max(now.ageMS, t.limitMS+1)
		}
		if watched && t.seenMS == before {
			t.spans = t.spans.add(between(t.last, now, before-s.fromMS, s.nowMS-s.fromMS, t.limitMS), t.limitMS)
		}
		t.last = now
		t.seenMS = s.nowMS
	}
	if !watched {
		return
	}
	for i := range snapshot.Subjects {
		s.observeGaps(&snapshot.Subjects[i], before-s.fromMS, s.nowMS-s.fromMS)
	}
}

// flush returns the summaries so far, one or more for each subject, and starts the next.
func (s *summariser) flush() []Record {
	ids := slices.SortedFunc(maps.Keys(s.tracks), func(a, b view.ID) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), view.CompareResources(a.Resource, b.Resource),
			cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Witness, b.Witness))
	})
	var records []Record
	var used int
	for _, id := range ids {
		t := s.tracks[id]
		if t.seenMS == 0 {
			// A change can arrive just before its view's first snapshot.
			if t.waited {
				delete(s.tracks, id)
			}
			t.waited = true
			continue
		}
		if t.seenMS != s.nowMS {
			delete(s.tracks, id)
			t.overdue.abandon()
		}
		coverage, hasChanges := t.take(id)
		if !hasChanges {
			continue
		}
		size := viewBytes + len(id.Resource.Group) + len(id.Resource.Name) + spanBytes*len(coverage.Spans)
		if len(records) == 0 || records[len(records)-1].Subject != id.Subject || used+size > lineBudget {
			records = append(records, Record{
				Type: TypeSummary, Time: time.UnixMilli(s.nowMS), Subject: id.Subject,
				Summary: &Summary{From: view.Stamp(time.UnixMilli(s.fromMS)), Gaps: s.gaps[id.Subject]},
			})
			used = 0
		}
		used += size
		summary := records[len(records)-1].Summary
		summary.Views = append(summary.Views, coverage)
	}
	s.fromMS = s.nowMS
	clear(s.gaps)
	return records
}
