package evidencereport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Why time is unproven, beyond the causes of an unknown verdict.
const (
	causeNoRecord  view.Cause = "no_record"
	causeUndecided view.Cause = "undecided" // the log's bounds lie on both sides of the limit
)

const (
	// maxGaps caps the unproven stretches listed for one view. The longest are kept.
	maxGaps = 50
	// minGapMS leaves out of that list the moments between two snapshots.
	minGapMS = 1000
	// recoveryMS is how soon after a breach fresh time must follow for its end to count as seen.
	recoveryMS = 4000
)

// Seconds is a length of time, kept in milliseconds and encoded in seconds.
type Seconds int64

// MarshalJSON implements json.Marshaler.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "%d.%03d", s/1000, s%1000), nil
}

// Report is the answer for one period. It is the JSON output as well.
type Report struct {
	Format       int          `json:"format"`
	From         time.Time    `json:"from"`
	To           time.Time    `json:"to"`
	Length       Seconds      `json:"period_seconds"`
	Views        []View       `json:"views"`
	Happenings   []Happening  `json:"changes"`
	SubjectGaps  []SubjectGap `json:"subject_gaps"`
	Findings     []Finding    `json:"findings"`
	Footprints   []Footprint  `json:"footprints,omitempty"`
	Runs         []Run        `json:"runs"`
	Controls     []Control    `json:"controls"`
	DoesNotProve []string     `json:"does_not_prove"`
	Input        Input        `json:"input"`
}

// View is the account of one view. Fresh, Stale, Standby and Unproven add up to the period.
type View struct {
	Cluster string `json:"cluster"`
	Subject string `json:"subject"`
	evidence.View
	// Limit is the greatest applied, where the limit in force was used and it changed.
	Limit    Seconds `json:"limit_seconds"`
	Fresh    Seconds `json:"fresh_seconds"`
	Stale    Seconds `json:"stale_seconds"`
	Standby  Seconds `json:"standby_seconds"`
	Unproven Seconds `json:"unproven_seconds"`

	UnprovenByCause  map[view.Cause]Seconds `json:"unproven_seconds_by_cause"`
	Changes          uint64                 `json:"changes"`
	WorstLag         Seconds                `json:"worst_lag_seconds"`
	Deletions        uint64                 `json:"deletions"`
	WorstDeletionLag Seconds                `json:"worst_deletion_lag_seconds"`
	// These count what was never seen to arrive. Where there is any, the worst lag is a lower bound.
	UnfinishedChanges   uint64 `json:"unfinished_changes"`
	UnfinishedDeletions uint64 `json:"unfinished_deletions"`
	// These are true if something was still overdue as the period ended. The worst lag is then a lower bound too.
	ChangesPending   bool `json:"changes_pending,omitempty"`
	DeletionsPending bool `json:"deletions_pending,omitempty"`

	Breaches []Breach          `json:"breaches"`
	Gaps     []UnprovenStretch `json:"gaps"`
	MoreGaps int               `json:"more_gaps"`
	Controls []string          `json:"controls"`
	Notes    []string          `json:"notes,omitempty"`
}

// Breach is one stretch beyond the limit. Start and End are cut to the period.
type Breach struct {
	// Onset is when the first change was missed, and Start when it became overdue.
	Onset time.Time `json:"onset"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Duration runs from Onset to End. Stale is the part proven to be beyond the limit.
	Duration  Seconds    `json:"duration_seconds"`
	Stale     Seconds    `json:"stale_seconds"`
	Peak      Seconds    `json:"peak_seconds"`
	Cause     view.Cause `json:"cause,omitempty"`
	Confirmed bool       `json:"confirmed"`
	Recovered bool       `json:"recovered"`
	// CaughtUpBy is the next fresh moment in the period, if unproven time hides the breach's end.
	CaughtUpBy time.Time `json:"caught_up_by,omitzero"`
	Instances  []string  `json:"instances"`
	// Divergent counts the objects that differed. Objects names at most 20 of them.
	Divergent map[view.Reason]int `json:"divergent,omitempty"`
	Objects   []string            `json:"objects,omitempty"`
	evidence.BlastRadius
}

// UnprovenStretch is a time in which a view was proven neither fresh nor stale. Cause explains most of it.
type UnprovenStretch struct {
	From     time.Time  `json:"from"`
	To       time.Time  `json:"to"`
	Duration Seconds    `json:"duration_seconds"`
	Cause    view.Cause `json:"cause"`
}

// Run is one stalewatch process. Its counts cover all of its records that were read.
type Run struct {
	Cluster  string    `json:"cluster"`
	Instance string    `json:"instance"`
	Run      string    `json:"run"`
	Version  string    `json:"version,omitempty"`
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`
	Records  uint64    `json:"records"`
	// Missing counts the holes in its sequence numbers; Dropped, the records that it could not write.
	Missing uint64 `json:"missing"`
	Dropped uint64 `json:"dropped"`
	Stopped bool   `json:"stopped"`
}

func (t *tally) report() (*Report, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	period := t.period
	if t.query.from.IsZero() {
		period.from = t.logged.from
	}
	if t.query.to.IsZero() {
		period.to = t.logged.to
	}
	if period.empty() {
		return nil, fmt.Errorf("the period is empty: the logs run from %s to %s",
			at(t.logged.from).Format(time.RFC3339), at(t.logged.to).Format(time.RFC3339))
	}
	slices.SortFunc(t.happenings, compareHappenings)
	r := &Report{
		Format: 1, From: at(period.from), To: at(period.to), Length: Seconds(period.to - period.from),
		Happenings: append([]Happening{}, t.happenings...), Runs: t.runsIn(period), DoesNotProve: doesNotProve(), Input: t.input,
		Findings: t.sortedFindings(), SubjectGaps: t.sortedSubjectGaps(),
	}
	r.Input.Warnings = append([]string{}, t.input.Warnings...)
	for _, key := range t.witnessed() {
		r.Views = append(r.Views, t.account(key, period))
	}
	r.Controls = assignControls(r)
	t.addFootprints(r)
	return r, nil
}

func (t *tally) check() error {
	switch {
	case len(t.views) > 0:
		return nil
	case t.input.Records == 0 && len(t.input.Warnings) > 0:
		return fmt.Errorf("no evidence record could be read: %s", t.input.Warnings[0])
	case t.input.Records == 0:
		return fmt.Errorf("no evidence records among %d lines: `stalewatch run` writes them to its standard output, one a line, "+
			"so try `kubectl logs POD -c stalewatch`", t.input.OtherLines)
	case t.query.cluster != "" || t.query.subject != "":
		return fmt.Errorf("none of the %d records is a summary or an episode that matches --cluster and --subject", t.input.Records)
	default:
		return fmt.Errorf("none of the %d records is a summary or an episode: the first summary comes one --evidence.interval after the start", t.input.Records)
	}
}

// witnessed lists the views in order. While a resource has no witness, it has a placeholder view. If the
// resource also has real views, the placeholder is left out, and its time counts as unproven in those.
func (t *tally) witnessed() []viewKey {
	standIn := func(k viewKey) viewKey {
		k.Stage, k.Witness = view.StageNone, view.WitnessNone
		return k
	}
	keep := maps.Clone(t.views)
	for key, v := range t.views {
		none := t.views[standIn(key)]
		if none == nil || none == v {
			continue
		}
		delete(keep, standIn(key))
		for cause, g := range none.doubt {
			for _, i := range g.set() {
				v.doubtful(cause, i)
			}
		}
	}
	stages := []view.Stage{view.StageDelivered, view.StageCached, view.StageHandled, view.StageReconciled}
	return slices.SortedFunc(maps.Keys(keep), func(a, b viewKey) int {
		return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.subject, b.subject), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Group, b.Group), cmp.Compare(slices.Index(stages, a.Stage), slices.Index(stages, b.Stage)),
			cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Witness, b.Witness))
	})
}

// account divides the period by verdict. A moment is stale if it was stale on any instance. Otherwise it is
// unproven if any instance's verdict was unknown, or if that instance has records before and after but none for it.
func (t *tally) account(key viewKey, period interval) View {
	v := t.views[key]
	var active, standby, doubt []interval
	// The work queues have a view only around a stall. At other times they share the subject's proof.
	onlyAroundStalls := key.GroupResource() == view.WorkQueues.String()
	if onlyAroundStalls {
		active = t.provenByOtherViews(key)
	}
	for _, instance := range v.instances {
		if !onlyAroundStalls {
			doubt = append(doubt, times{instance.life.clip(period)}.minus(instance.active.set()).minus(instance.standby.set())...)
		}
		active = append(active, instance.active...)
		standby = append(standby, instance.standby...)
	}
	for _, g := range v.doubt {
		doubt = append(doubt, g.set()...)
	}
	stale, unsure := v.stale.set(), union(doubt)
	fresh := union(active).minus(stale).minus(unsure)
	idle := union(standby).minus(stale).minus(unsure).minus(fresh)
	unproven := times{period}.minus(stale).minus(fresh).minus(idle)

	out := View{
		Cluster: key.cluster, Subject: key.subject, View: key.View, Limit: Seconds(t.query.limitMS(key.Stage, v.inForce.to)),
		Fresh: Seconds(fresh.within(period)), Stale: Seconds(stale.within(period)),
		Standby: Seconds(idle.within(period)), Unproven: Seconds(unproven.within(period)),
		Breaches: []Breach{},
	}
	v.lags.addTo(&out)
	out.explain(unproven, v.doubt, period)
	breaches := v.breaches(fresh)
	for i, b := range breaches {
		until := period.to
		if i+1 < len(breaches) {
			until = breaches[i+1].from
		}
		out.Breaches = append(out.Breaches, Breach{
			Onset: at(b.onset), Start: at(b.from), End: at(b.to), Duration: Seconds(max(b.to-b.onset, 0)),
			Stale: Seconds(stale.within(b.interval)), Peak: Seconds(b.peak), Cause: b.cause, Confirmed: b.confirmed,
			Recovered: b.recovered(fresh), CaughtUpBy: b.caughtUpBy(fresh, until), Instances: b.instances,
			Divergent: b.divergent, Objects: b.objectNames(), BlastRadius: sumWrites(b.writes),
		})
	}
	switch asked := t.query.limitMS(key.Stage, 0); {
	case asked == 0 && v.inForce.from != v.inForce.to:
		out.Notes = append(out.Notes, fmt.Sprintf("The limit in force varied from %s to %s. Pass --limit to apply one throughout.",
			Seconds(v.inForce.from), Seconds(v.inForce.to)))
	case asked > 0 && asked < v.inForce.to:
		out.Notes = append(out.Notes, fmt.Sprintf("The limit in force was %s. The reference was verified often enough for that limit, "+
			"not for this one, and no direct read confirmed a shorter breach.", Seconds(v.inForce.to)))
	}
	return out
}

// provenByOtherViews returns the times in which some other view of the subject had a measured verdict.
func (t *tally) provenByOtherViews(key viewKey) []interval {
	var proven []interval
	for other, v := range t.views {
		if other == key || other.cluster != key.cluster || other.subject != key.subject {
			continue
		}
		for _, instance := range v.instances {
			measured := instance.active.set()
			for _, g := range v.doubt {
				measured = measured.minus(g.set())
			}
			proven = append(proven, measured...)
		}
	}
	return proven
}

// explain gives each unproven moment one cause, and lists the longest stretches.
func (v *View) explain(unproven times, doubt map[view.Cause]*timesBuilder, period interval) {
	causes := slices.Sorted(maps.Keys(doubt))
	// These two explain least, so they get only the time that no other cause has.
	causes = slices.DeleteFunc(causes, func(c view.Cause) bool { return c == causeUndecided || c == causeNoRecord })
	causes = append(causes, causeUndecided, causeNoRecord)
	shares := map[view.Cause]times{}
	rest := unproven
	v.UnprovenByCause = map[view.Cause]Seconds{}
	for _, cause := range causes {
		var left times
		switch {
		case cause == causeNoRecord: // it takes all that is left
		case doubt[cause] == nil:
			continue
		default:
			left = rest.minus(doubt[cause].set())
		}
		shares[cause] = rest.minus(left)
		rest = left
		if ms := shares[cause].within(period); ms > 0 {
			v.UnprovenByCause[cause] = Seconds(ms)
		}
	}
	long := slices.DeleteFunc(slices.Clone(unproven), func(i interval) bool { return i.to-i.from < minGapMS })
	slices.SortStableFunc(long, func(a, b interval) int { return cmp.Compare(b.to-b.from, a.to-a.from) })
	v.Gaps = []UnprovenStretch{}
	v.MoreGaps = max(len(long)-maxGaps, 0)
	for _, gap := range union(long[:len(long)-v.MoreGaps]) {
		cause := slices.MaxFunc(causes, func(a, b view.Cause) int { return cmp.Compare(shares[a].within(gap), shares[b].within(gap)) })
		v.Gaps = append(v.Gaps, UnprovenStretch{From: at(gap.from), To: at(gap.to), Duration: Seconds(gap.to - gap.from), Cause: cause})
	}
}

func (t *tally) runsIn(period interval) []Run {
	runs := []Run{}
	for key, r := range t.runs {
		ranInPeriod := r.life.to >= period.from && r.life.from <= period.to
		matchesCluster := t.query.cluster == "" || key.cluster == t.query.cluster
		if ranInPeriod && matchesCluster {
			runs = append(runs, Run{
				Cluster: key.cluster, Instance: key.instance, Run: key.run, Version: r.version, First: at(r.life.from), Last: at(r.life.to),
				Records: r.count, Missing: r.last - r.first + 1 - r.count, Dropped: r.dropped, Stopped: r.stopped,
			})
		}
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), a.First.Compare(b.First), cmp.Compare(a.Instance, b.Instance), strings.Compare(a.Run, b.Run))
	})
	return runs
}

func at(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
