// Package drill finds a controller's stale-cache bugs. It plays a workload on throwaway control planes: first
// with no fault, to learn what is normal, and then once for each fault, resource and moment. A difference that
// comes again is a finding.
//
//	controller ─► tap ─► fault proxy ─► API server ◄─ history
//	             workload ──┘
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/printable"
)

const (
	// firstCleanRuns come before any fault. A finding needs cleanRunsForFinding, so that chance is rarely taken for one.
	firstCleanRuns      = 2
	cleanRunsForFinding = 4
)

// ErrCleanRun means that the controller and the workload do not get through a run even with no fault.
var ErrCleanRun = errors.New("a run with no fault failed")

// Options are the drill's flags.
type Options struct {
	// With no Controller, Workload is a test suite that holds the controller too.
	Setup, Controller, Workload string
	ControllerManager           bool
	Faults                      []Fault
	Resources, Ignore           []string
	At                          string
	Moments                     int

	Delay, Quiet, Patience, Timeout, Budget time.Duration

	// Command is the command line without the flags that choose trials or the output. Replays begin with it.
	Command  string
	Progress io.Writer
}

func (o *Options) isSuite() bool { return o.Controller == "" }

// commandLimit is the most that --setup or a clean run's workload may take.
func (o *Options) commandLimit() time.Duration { return 10 * o.Timeout }

func (o *Options) faults() []Fault {
	return slices.DeleteFunc(Faults(), func(f Fault) bool { return len(o.Faults) > 0 && !slices.Contains(o.Faults, f) })
}

type drill struct {
	options  *Options
	testbed  *testbed
	began    time.Time
	baseline *baseline
	quiet    time.Duration
	report   Report
	suspects []suspect
}

// suspect is a trial whose symptoms came in two runs. record is the second.
type suspect struct {
	trial    trial
	record   *record
	symptoms []symptom
}

// Run makes the whole drill. It leaves no process or file behind.
func Run(ctx context.Context, options Options) (*Report, error) {
	t, err := newTestbed(options.ControllerManager)
	if err != nil {
		return nil, err
	}
	defer t.remove()
	d := &drill{options: &options, testbed: t, began: time.Now(), quiet: options.Quiet}
	if err := d.learn(ctx); err != nil {
		return nil, err
	}
	trials, notes, err := plan(d.baseline.runs, d.options)
	if err != nil {
		return nil, err
	}
	d.report.Notes = append(d.report.Notes, notes...)
	if err := d.playTrials(ctx, trials); err != nil {
		return nil, err
	}
	for len(d.suspects) > 0 && len(d.baseline.runs) < cleanRunsForFinding {
		if _, err := d.playClean(ctx, nil); err != nil {
			return nil, err
		}
	}
	d.report.Notes = append(d.report.Notes, d.baseline.disagreements()...)
	d.report.Findings = []Finding{}
	for _, s := range d.suspects {
		// The clean runs that came after it may have shown that a symptom is chance.
		differences := withSymptoms(d.baseline.compare(s.record), s.symptoms)
		d.report.Findings = append(d.report.Findings, findingsOf(s.trial, s.record, d.baseline.runs[0], differences, d.options.Command)...)
	}
	d.report.Seconds = seconds(time.Since(d.began))
	return &d.report, nil
}

func (d *drill) progress(format string, args ...any) {
	fmt.Fprintln(d.options.Progress, printable.Text(fmt.Sprintf(format, args...)))
}

// shortPatience is how long a run waits for more to happen, unless it is to confirm a finding.
func (d *drill) shortPatience() time.Duration { return d.options.Patience / 5 }

// learn makes the first clean runs. The very first goes on for longer, to see whether the controller works by timers.
func (d *drill) learn(ctx context.Context) error {
	first, err := d.playClean(ctx, func(soFar *record, _ time.Duration) bool {
		lastWork, _ := workAfterWorkload(soFar)
		return time.Since(lastWork) >= d.shortPatience()
	})
	if err != nil {
		return err
	}
	if err := d.checkWork(first); err != nil {
		return err
	}
	_, longestPause := workAfterWorkload(first)
	d.quiet = max(d.quiet, longestPause+longestPause/2)
	for len(d.baseline.runs) < firstCleanRuns {
		if _, err := d.playClean(ctx, d.untilEndsAlike(d.shortPatience())); err != nil {
			return err
		}
	}
	return nil
}

// checkWork keeps a drill from passing only because the controller got nothing done.
func (d *drill) checkWork(clean *record) error {
	written := sortedResources(controllerWrites(clean, func(write) bool { return true }))
	refusals := some(clean.refusals, 4, ", ")
	switch {
	case len(written) == 0 && refusals != "":
		return fmt.Errorf("%w. Every write of the controller was refused: %s.%s", ErrCleanRun, refusals, clean.controllerOutput)
	case len(written) == 0:
		d.note("the controller wrote nothing in the clean runs, so only its exit or the workload's own checks can show a bug.")
	case refusals != "":
		d.note("even with no fault, some writes of the controller were refused: %s.", refusals)
	}
	d.progress("The controller watches %s.", cmp.Or(joinResources(sortedResources(clean.watched)), "nothing"))
	d.progress("It writes %s.", cmp.Or(joinResources(written), "nothing"))
	return nil
}

// workAfterWorkload returns the time of the last change that was no heartbeat, and the longest pause before one.
func workAfterWorkload(r *record) (last time.Time, longestPause time.Duration) {
	last = r.workloadEnded
	for _, c := range r.changes {
		if c.what != existed && c.at.After(last) && !c.isHeartbeat() {
			longestPause = max(longestPause, c.at.Sub(last))
			last = c.at
		}
	}
	return last, longestPause
}

// untilEndsAlike gives a controller time to put right an end state that differs, as by a retry.
func (d *drill) untilEndsAlike(patience time.Duration) func(*record, time.Duration) bool {
	return func(soFar *record, still time.Duration) bool {
		lastWork, _ := workAfterWorkload(soFar)
		onlyHeartbeats := time.Since(lastWork) >= 2*patience && time.Since(soFar.fault.began) >= 2*patience+soFar.fault.held
		return still >= patience || onlyHeartbeats || len(d.baseline.endDifferences(soFar)) == 0
	}
}

// playClean adds a clean run to the baseline.
func (d *drill) playClean(ctx context.Context, isOver func(*record, time.Duration) bool) (*record, error) {
	settings := runSettings{quiet: d.quiet, isOver: isOver, workloadLimit: d.options.commandLimit()}
	var clean []*record
	if d.baseline != nil {
		clean = d.baseline.runs
		settings.follow = d.baseline.followed
		// A controller may store versions. They must differ between the clean runs, as they will under a fault.
		settings.skipVersions = 7 * len(clean)
	}
	d.progress("Clean run %d", len(clean)+1)
	r, err := d.testbed.play(ctx, d.options, settings)
	switch {
	case err != nil:
		return nil, err
	case r.failure != nil && r.failure.effect == NeverQuiet:
		return nil, fmt.Errorf("%w. %w If that is a heartbeat, name its field or resource with --ignore", ErrCleanRun, r.failure)
	case r.failure != nil && r.failure.effect == WorkloadFailed:
		return nil, fmt.Errorf("%w. %w%s", ErrCleanRun, r.failure, r.controllerOutput)
	case r.failure != nil:
		return nil, fmt.Errorf("%w. %w", ErrCleanRun, r.failure)
	}
	d.baseline = newBaseline(append(clean, r), !d.options.isSuite())
	d.report.Runs = append(d.report.Runs, RunSummary{Played: true, Seconds: seconds(r.cost)})
	return r, nil
}

func (d *drill) playTrials(ctx context.Context, trials []trial) error {
	began := time.Now()
	for done := 0; len(trials) > 0; done++ {
		t := trials[0]
		if t.rank > 0 && time.Since(d.began) > d.options.Budget {
			d.note("%d more moments were not played: --budget ran out.", len(trials))
			return nil
		}
		each := (d.baseline.runs[1].cost + d.options.Delay + time.Since(began)) / time.Duration(done+1)
		d.progress("[%d/%d, about %s left] %s", done+1, done+len(trials), d.timeLeft(trials, each).Round(time.Second), t)
		r, err := d.try(ctx, t)
		if err != nil {
			return err
		}
		trials = trials[1:]
		if r.fault.impossible != "" {
			d.note("%s on %s: %s.", t.fault, t.resource, r.fault.impossible)
			trials = slices.DeleteFunc(trials, func(next trial) bool { return next.fault == t.fault && next.resource == t.resource })
		}
	}
	return nil
}

func (d *drill) timeLeft(trials []trial, each time.Duration) (left time.Duration) {
	for _, t := range trials {
		if t.rank == 0 || time.Since(d.began)+left <= d.options.Budget {
			left += each
		}
	}
	return left
}

func (d *drill) note(format string, args ...any) {
	d.report.Notes = append(d.report.Notes, fmt.Sprintf(format, args...))
}

// try plays a trial. If it shows something new, a further clean run and a repeat decide whether that is chance.
func (d *drill) try(ctx context.Context, t trial) (*record, error) {
	first, err := d.playTrial(ctx, t, d.shortPatience())
	if err != nil {
		return nil, err
	}
	if first.fault.story == "" {
		d.note("%s was not played: its moment did not come.", t)
		return first, nil
	}
	if count := len(first.collectedOrphans()); count > 0 {
		d.note("under %s, the garbage collector removed %d children that were made for a deleted owner.", t, count)
	}
	if len(d.newSymptoms(t, first)) == 0 {
		return first, nil
	}
	d.progress("That differed from the clean runs. Ruling out chance takes up to three more runs.")
	if err := d.playControl(ctx, first); err != nil {
		return nil, err
	}
	symptoms := d.newSymptoms(t, first)
	if len(symptoms) == 0 {
		return first, nil
	}

	patience := d.shortPatience()
	if slices.ContainsFunc(symptoms, func(s symptom) bool { return s.effect == EndState }) {
		patience = d.options.Patience
	}
	d.progress("Repeating it, with up to %s for the controller to recover", patience)
	second, err := d.playTrial(ctx, t, patience)
	if err != nil {
		return nil, err
	}
	repeated := slices.DeleteFunc(d.newSymptoms(t, second), func(s symptom) bool { return !slices.Contains(symptoms, s) })
	if len(repeated) == 0 || second.fault.story == "" {
		d.note("%s showed %s once, but not when repeated with more time.", t, symptoms[0].effect)
		return first, nil
	}
	// The report comes only at the end, and a CI job may be cut off before that.
	for _, found := range withSymptoms(d.baseline.compare(second), repeated) {
		firstLine, _, _ := strings.Cut(found.facts[0], "\n")
		d.progress("It came again: %s. %s", found.effect, firstLine)
	}
	d.suspects = append(d.suspects, suspect{trial: t, record: second, symptoms: repeated})
	return first, nil
}

// playControl makes a clean run that lasts as long as a suspicious one did, since time alone may have made the
// difference. It does nothing if there are enough clean runs, and one of them was about that long.
func (d *drill) playControl(ctx context.Context, suspicious *record) error {
	length := suspicious.ended.Sub(suspicious.began)
	if suspicious.failure != nil || d.options.isSuite() {
		length = 0
	}
	hasLongRun := slices.ContainsFunc(d.baseline.runs, func(r *record) bool { return r.ended.Sub(r.began) >= length-d.options.Delay })
	if hasLongRun && len(d.baseline.runs) >= cleanRunsForFinding {
		return nil
	}
	_, err := d.playClean(ctx, func(soFar *record, _ time.Duration) bool { return time.Since(soFar.began) >= length })
	return err
}

func (d *drill) playTrial(ctx context.Context, t trial, patience time.Duration) (*record, error) {
	clean := d.baseline.runs[0]
	// Under a lag, each step of a workload that waits for the controller can take the delay anew.
	limit := 2*clean.workloadEnded.Sub(clean.began) + d.options.Timeout + t.delay*time.Duration(len(clean.writes))
	r, err := d.testbed.play(ctx, d.options, runSettings{
		trial: &t, follow: d.baseline.followed, quiet: d.quiet, isOver: d.untilEndsAlike(patience), workloadLimit: limit,
	})
	if err != nil {
		return nil, err
	}
	d.report.Runs = append(d.report.Runs, summarize(t, r))
	return r, nil
}

// newSymptoms leaves out those that this fault has caused on this resource before, at another moment.
func (d *drill) newSymptoms(t trial, r *record) []symptom {
	var symptoms []symptom
	for _, found := range d.baseline.compare(r) {
		isKnown := slices.ContainsFunc(d.suspects, func(s suspect) bool {
			return s.trial.fault == t.fault && s.trial.resource == t.resource && slices.Contains(s.symptoms, found.symptom)
		})
		if !isKnown {
			symptoms = append(symptoms, found.symptom)
		}
	}
	return symptoms
}

func withSymptoms(differences []difference, symptoms []symptom) []difference {
	return slices.DeleteFunc(differences, func(d difference) bool { return !slices.Contains(symptoms, d.symptom) })
}
