package evidencereport

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// maxPauseMS is the longest pause within one breach, and the most that its pieces' onsets differ by.
const maxPauseMS = 1000

// maxUnseenMS is the longest unproven time that a breach or a fight is taken to have lasted through, as it
// does through a restart of stalewatch. The kubelet waits up to five minutes before a restart.
const maxUnseenMS = 6 * 60 * 1000

// breach is a stretch beyond the limit, or a piece of one.
type breach struct {
	interval
	onset, peak int64
	cause       view.Cause
	causeAt     int64
	confirmed   bool
	// caughtUp is the latest end of an episode that fresh time followed, or zero.
	caughtUp int64
	// underLowerLimit marks an episode that was judged by a lower limit than the report's. Its record does
	// not say when it passed the report's limit.
	underLowerLimit bool
	instances       []string
	objects         []view.Object
	divergent       map[view.Reason]int
	writes          []episodeWrites
}

// episodeBreach reads an episode's record. It proves no length of time, since the judge may have been
// paused during it, but it keeps a breach in the report when the summaries around it are lost.
func episodeBreach(r *evidence.Record, limitMS int64, period interval) (breach, bool) {
	e := r.Episode
	b := breach{
		interval: interval{e.Start.UnixMilli(), max(e.Start.UnixMilli(), e.End.UnixMilli())},
		onset:    e.Onset.UnixMilli(), peak: e.PeakMS, cause: e.Cause, causeAt: e.Start.UnixMilli(),
		confirmed: true, underLowerLimit: limitMS > e.LimitMS, instances: []string{r.Instance},
	}
	if r.Type == evidence.TypeEpisodeUpdate {
		b.to = max(b.to, r.Time.UnixMilli())
	}
	if b.underLowerLimit {
		b.from = min(max(b.from, b.onset+limitMS), b.to)
	}
	b.writes = episodeWritesOf(r, b.from, period)
	if r.Time.UnixMilli() > period.to {
		// The record's peak and objects may be from after the period. An earlier record has those that are not.
		b.peak = min(b.peak, period.to-b.onset)
	} else {
		b.divergent = e.Divergent
		for _, o := range e.Objects[:min(len(e.Objects), view.MaxObjects)] {
			b.objects = append(b.objects, view.Object{Key: o.Key, Reason: o.Reason})
		}
		if e.Outcome == view.Fresh {
			b.caughtUp = b.to
		}
	}
	stayedWithinLimit := b.underLowerLimit && b.peak <= limitMS
	isOutsidePeriod := b.from >= period.to || b.to <= period.from
	if stayedWithinLimit || isOutsidePeriod {
		return breach{}, false
	}
	b.interval = b.clip(period)
	return b, true
}

// absorb merges another piece into b. The result does not depend on the order of the pieces.
func (b *breach) absorb(other breach) {
	hasEarlierCause := cmp.Or(cmp.Compare(other.causeAt, b.causeAt), cmp.Compare(other.cause, b.cause)) < 0
	if other.cause != "" && (b.cause == "" || hasEarlierCause) {
		b.cause, b.causeAt = other.cause, other.causeAt
	}
	b.interval = b.hull(other.interval)
	b.onset = min(b.onset, other.onset)
	b.peak = max(b.peak, other.peak)
	b.confirmed = b.confirmed || other.confirmed
	b.caughtUp = max(b.caughtUp, other.caughtUp)
	b.instances = distinct(b.instances, other.instances)
	b.writes = mergeWrites(b.writes, other.writes)
	if len(other.objects) > 0 {
		b.objects = view.Sample(slices.Concat(b.objects, other.objects))
	}
	// The counts are those of the moment at which most objects differed.
	byTotal := cmp.Compare(view.Total(other.divergent), view.Total(b.divergent))
	byGhosts := cmp.Compare(other.divergent[view.Ghost], b.divergent[view.Ghost])
	if cmp.Or(byTotal, byGhosts) > 0 {
		b.divergent = other.divergent
	}
}

func (b *breach) objectNames() []string {
	var names []string
	for _, o := range b.objects {
		names = append(names, o.Key+" ("+string(o.Reason)+")")
	}
	return names
}

// distinct returns the names in both lists, in order and each once.
func distinct(a, b []string) []string {
	names := slices.Concat(a, b)
	slices.Sort(names)
	return slices.Compact(names)
}

func (v *viewTally) addPiece(b breach) {
	b.causeAt = b.from
	if len(v.pieces) == cap(v.pieces) {
		v.pieces = mergeBreaches(v.pieces, touching)
		v.pieces = slices.Grow(v.pieces, len(v.pieces)/2+1)
	}
	v.pieces = append(v.pieces, b)
}

func touching(a, b *breach) bool { return b.from <= a.to }

func sameBreach(a, b *breach) bool {
	return b.from <= a.to+maxPauseMS || max(a.onset-b.onset, b.onset-a.onset) <= maxPauseMS
}

// recovered reports whether the breach was seen to end in fresh time.
func (b *breach) recovered(fresh times) bool {
	return b.caughtUp >= b.to-maxPauseMS || fresh.within(interval{b.to, b.to + recoveryMS}) > 0
}

// caughtUpBy returns the first fresh moment after a breach whose end was not seen, or zero.
func (b *breach) caughtUpBy(fresh times, until int64) time.Time {
	following := fresh.overlapping(interval{b.to, until})
	if b.recovered(fresh) || len(following) == 0 {
		return time.Time{}
	}
	return at(following[0].from)
}

// mergeBreaches sorts the breaches, and makes one of those that belong together. It reuses their memory.
func mergeBreaches(all []breach, together func(earlier, later *breach) bool) []breach {
	slices.SortFunc(all, func(a, b breach) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to), cmp.Compare(a.onset, b.onset))
	})
	merged := all[:0]
	for _, b := range all {
		if n := len(merged); n > 0 && together(&merged[n-1], &b) {
			merged[n-1].absorb(b)
		} else {
			merged = append(merged, b)
		}
	}
	return merged
}

// breaches puts the summaries' pieces and the episodes together.
func (v *viewTally) breaches(fresh times) []breach {
	all, stale := mergeBreaches(v.pieces, touching), v.stale.set()
	for _, episode := range v.episodes {
		if episode.underLowerLimit {
			// The summaries know better when the higher limit was passed.
			if known := stale.overlapping(interval{episode.onset, episode.to + 1}); len(known) > 0 {
				episode.interval = known[len(known)-1]
			}
		}
		all = append(all, episode)
	}
	// Two breaches with only a short unproven time between them are one, as when stalewatch restarted.
	return mergeBreaches(mergeBreaches(all, sameBreach), func(a, b *breach) bool {
		return !a.recovered(fresh) && fresh.within(interval{a.to, b.from}) == 0 && b.onset-a.to <= maxUnseenMS
	})
}
