package evidencereport

import (
	"fmt"
	"math"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// maxHeld caps the memory that the tally accounts for. Beyond it, the input is refused.
const maxHeld = 1 << 30

// Roughly what each thing that the tally keeps takes up.
const intervalBytes, pageBytes, breachBytes, entryBytes = 16, 40, 160, 600

// query is what the user asked. A zero time or limit is taken from the logs.
type query struct {
	from, to              time.Time
	limit, reconcileLimit time.Duration
	cluster, subject      string
}

// limitMS is the limit to judge a stage by.
func (q query) limitMS(stage view.Stage, inForceMS int64) int64 {
	switch {
	case stage == view.StageReconciled && q.reconcileLimit > 0:
		return q.reconcileLimit.Milliseconds()
	case q.limit > 0:
		return q.limit.Milliseconds()
	default:
		return inForceMS
	}
}

type viewKey struct {
	cluster, subject string
	evidence.View
}

type runKey struct{ cluster, instance, run string }

// runTally is what is known of one process's records.
type runTally struct {
	seen        map[uint64]uint64 // sequence numbers, 64 to a page
	first, last uint64
	count       uint64
	dropped     uint64
	life        interval
	version     string
	stopped     bool
}

// viewTally gathers one view's time from every instance. Sets make the order of records, and any
// overlap between them, irrelevant.
type viewTally struct {
	instances map[string]*instanceTally
	stale     timesBuilder
	doubt     map[view.Cause]*timesBuilder
	pieces    []breach
	episodes  []breach
	inForce   interval // the least and the greatest limit in force
	lags      lagTally
}

// instanceTally is the time that one instance's records of a view account for.
type instanceTally struct {
	life            interval // not cut to the period
	active, standby timesBuilder
}

// tally reduces records to what the report needs, as they are read.
type tally struct {
	query  query
	period interval
	input  Input
	// onlyUsage passes over every other type of record.
	onlyUsage bool

	clusterIDs       map[string]string // by name
	logged           interval
	runs             map[runKey]*runTally
	views            map[viewKey]*viewTally
	happenings       []Happening
	subjectGaps      map[subjectGapKey]*timesBuilder
	findings         map[findingKey]*findingTally
	usages           evidence.Usages
	untilMemoryCheck int
	entryBytesHeld   int
}

func newTally(q query) *tally {
	t := &tally{
		query: q, period: interval{0, math.MaxInt64},
		runs: map[runKey]*runTally{}, views: map[viewKey]*viewTally{}, findings: map[findingKey]*findingTally{},
		subjectGaps: map[subjectGapKey]*timesBuilder{}, clusterIDs: map[string]string{},
	}
	if !q.from.IsZero() {
		t.period.from = q.from.UnixMilli()
	}
	if !q.to.IsZero() {
		t.period.to = q.to.UnixMilli()
	}
	return t
}

// nameCluster adds the cluster's id to its name if two clusters share that name. Otherwise the fresh time of one
// would hide the missing records of the other. The first cluster that is read keeps the plain name.
func (t *tally) nameCluster(r *evidence.Record) {
	if r.ClusterID == "" {
		return
	}
	if t.clusterIDs[r.Cluster] == "" {
		t.clusterIDs[r.Cluster] = r.ClusterID
	}
	if t.clusterIDs[r.Cluster] != r.ClusterID {
		r.Cluster += " (" + r.ClusterID + ")"
	}
}

func (t *tally) add(r *evidence.Record) error {
	t.nameCluster(r)
	if !t.isNew(r) {
		t.input.Duplicates++
		return nil
	}
	t.input.Records++
	t.untilMemoryCheck--
	matchesCluster := t.query.cluster == "" || r.Cluster == t.query.cluster
	matchesSubject := t.query.subject == "" || r.Subject == "" || r.Subject == t.query.subject
	if matchesCluster && matchesSubject {
		t.take(r)
	}
	if t.untilMemoryCheck > 0 {
		return nil
	}
	held, steps := t.estimateMemory()
	t.untilMemoryCheck = max(steps, 1<<14)
	if held > maxHeld {
		return fmt.Errorf("summarising these logs takes over %d MiB: narrow the report with --from, --to, --cluster or --subject", maxHeld>>20)
	}
	return nil
}

func (t *tally) isNew(r *evidence.Record) bool {
	key := runKey{r.Cluster, r.Instance, r.Run}
	run := t.runs[key]
	if run == nil {
		run = &runTally{seen: map[uint64]uint64{}, first: r.Seq}
		t.runs[key] = run
	}
	page, bit := r.Seq/64, uint64(1)<<(r.Seq%64)
	if run.seen[page]&bit != 0 {
		return false
	}
	run.seen[page] |= bit
	run.count++
	run.first = min(run.first, r.Seq)
	run.last = max(run.last, r.Seq)
	run.dropped = max(run.dropped, r.Dropped)
	run.life = run.life.hull(extent(r))
	run.version = max(run.version, r.Version)
	run.stopped = run.stopped || r.Type == evidence.TypeStop
	return true
}

func extent(r *evidence.Record) interval {
	if r.Type == evidence.TypeSummary {
		return interval{r.Summary.From.UnixMilli(), r.Time.UnixMilli()}
	}
	return interval{r.Time.UnixMilli(), r.Time.UnixMilli()}
}

func (t *tally) take(r *evidence.Record) {
	if t.onlyUsage && r.Type != evidence.TypeUsage {
		return
	}
	t.logged = t.logged.hull(extent(r))
	switch r.Type {
	case evidence.TypeUsage:
		if t.inPeriod(r) {
			t.usages.Add(r)
		}
	case evidence.TypeSummary:
		t.addSubjectGaps(r)
		for i := range r.Summary.Views {
			t.cover(r, &r.Summary.Views[i])
		}
	case evidence.TypeEpisodeStart, evidence.TypeEpisodeUpdate, evidence.TypeEpisodeEnd:
		v := t.view(r, r.View)
		if b, ok := episodeBreach(r, t.query.limitMS(r.Stage, r.Episode.LimitMS), t.period); ok {
			v.inForce = v.inForce.hull(interval{r.Episode.LimitMS, r.Episode.LimitMS})
			v.episodes = append(v.episodes, b)
			t.entryBytesHeld += entryBytes * len(r.Episode.Writes)
		}
	case evidence.TypeFinding:
		t.addFinding(r)
	case evidence.TypeDefinition, evidence.TypeHeal, evidence.TypeConfig:
		if t.inPeriod(r) {
			h := happeningOf(r)
			t.happenings = append(t.happenings, h)
			t.entryBytesHeld += entryBytes + len(h.Detail)
		}
	}
}

func (t *tally) inPeriod(r *evidence.Record) bool { return t.period.has(r.Time.UnixMilli()) }

func (t *tally) view(r *evidence.Record, name evidence.View) *viewTally {
	key := viewKey{r.Cluster, r.Subject, name}
	v := t.views[key]
	if v == nil {
		v = &viewTally{instances: map[string]*instanceTally{}, doubt: map[view.Cause]*timesBuilder{}, lags: lagTally{runs: map[string]*runLags{}}}
		t.views[key] = v
	}
	return v
}

func (t *tally) cover(r *evidence.Record, c *evidence.Coverage) {
	t.untilMemoryCheck -= 1 + len(c.Spans)
	v := t.view(r, c.View)
	instance := v.instances[r.Instance]
	if instance == nil {
		instance = &instanceTally{}
		v.instances[r.Instance] = instance
	}
	whole := extent(r)
	if !whole.clip(t.period).empty() {
		v.inForce = v.inForce.hull(interval{c.LimitMS, c.LimitMS})
	}
	v.lags.add(r, c, t.period)
	limit := t.query.limitMS(c.Stage, c.LimitMS)
	part := func(from, to int64) interval { return interval{whole.from + from, whole.from + to}.clip(t.period) }
	for _, s := range c.Spans {
		instance.life = instance.life.hull(interval{whole.from + s.FromMS, whole.from + s.ToMS})
		if s.Verdict == view.Standby {
			instance.standby.add(part(s.FromMS, s.ToMS))
			continue
		}
		instance.active.add(part(s.FromMS, s.ToMS))
		if !s.Measured() {
			v.doubtful(s.Cause, part(s.FromMS, s.ToMS))
			continue
		}
		freshTo, staleFrom := s.Split(limit)
		if s.MinMS > limit {
			// What is overdue as a span begins was overdue earlier too, even if nobody had noticed.
			freshTo = s.FromMS - (s.MinMS - limit)
		}
		v.doubtful(causeUndecided, part(freshTo, staleFrom))
		if stale := part(staleFrom, s.ToMS); !stale.empty() {
			v.stale.add(stale)
			v.addPiece(breach{
				interval: stale, onset: whole.from + s.FromMS - s.MinMS, peak: peakBy(s, stale.to-whole.from),
				cause: s.Cause, confirmed: s.Verdict == view.Stale, instances: []string{r.Instance},
			})
		}
	}
}

// peakBy is the upper bound of a span that the period may have cut short.
func peakBy(s evidence.Span, toMS int64) int64 {
	s.ToMS = toMS
	return s.PeakMS()
}

func (v *viewTally) doubtful(cause view.Cause, i interval) {
	if i.empty() {
		return
	}
	if cause == "" {
		cause = causeUndecided
	}
	if v.doubt[cause] == nil {
		v.doubt[cause] = &timesBuilder{}
	}
	v.doubt[cause].add(i)
}

// estimateMemory estimates the memory held, and says how much work that was.
func (t *tally) estimateMemory() (held, steps int) {
	held = t.entryBytesHeld
	for _, run := range t.runs {
		held += pageBytes * len(run.seen)
		steps++
	}
	for _, g := range t.subjectGaps {
		held += intervalBytes * cap(*g)
		steps++
	}
	for _, v := range t.views {
		held += intervalBytes*cap(v.stale) + breachBytes*(cap(v.pieces)+cap(v.episodes))
		for _, g := range v.doubt {
			held += intervalBytes * cap(*g)
		}
		for _, i := range v.instances {
			held += intervalBytes * (cap(i.active) + cap(i.standby))
		}
		steps += 1 + len(v.doubt) + len(v.instances) + len(v.lags.runs)
	}
	return held + entryBytes*steps, steps
}
