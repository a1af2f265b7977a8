package evidence

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// findingLife is how long a finding's counts are remembered after it has gone. A restarting subject's
	// counters come back as they were, and must not be logged twice.
	findingLife = time.Hour
	// findingInterval is how often findings are looked at, so that one that ends between two summaries is logged.
	findingInterval = time.Second
)

// Finding is a view.Finding as it is logged. For a counter it holds the rise since this run's last record,
// so that records add up. A gauge is logged when it has changed, and for as long as it warns. The record
// holds its present value, or a higher peak that it has reached since its last record.
type Finding struct {
	Kind  view.FindingKind `json:"kind"`
	Total uint64           `json:"total"`
	// Counts is keyed by the values of the finding's labels, joined by slashes.
	Counts   map[string]uint64 `json:"counts,omitempty"`
	Examples []string          `json:"examples,omitempty"`
	// Times dates the first examples, in their order. A counter has them without the examples too.
	Times []ExampleTime `json:"times,omitempty"`
}

// ExampleTime is when one case of a finding happened, or from when until when it lasted.
type ExampleTime struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
	// Kind is the key of Finding.Counts under which the case is counted.
	Kind string `json:"kind,omitempty"`
}

type findingKey struct {
	subject  string
	resource view.Resource
	kind     view.FindingKind
}

// example is a view.Example as it is logged. Its times are zero if it has none.
type example struct {
	text string
	ExampleTime
}

// followedFinding is what is known of one finding, and what of that is not logged yet.
type followedFinding struct {
	// latest is the finding as it was at seen, and examples are its examples.
	latest   view.Finding
	seen     time.Time
	examples []example
	// logged is a gauge as last logged.
	logged view.Finding
	// unlogged is a counter's rise, or a gauge at its highest, since the last record.
	unlogged view.Finding
	// changed has the examples that have appeared or changed since the last record, by identity.
	changed map[example]example
}

// findingLog follows each finding that has counted something.
type findingLog struct {
	followed map[findingKey]*followedFinding
	looked   time.Time
}

// observe looks at a snapshot's findings, unless it did so a moment ago and no record is due.
func (log *findingLog) observe(snapshot *view.Snapshot, due bool) {
	since := snapshot.Taken.Sub(log.looked)
	isTooSoon := !due && since.Abs() < findingInterval
	if since == 0 || isTooSoon {
		return
	}
	log.looked = snapshot.Taken
	for i := range snapshot.Subjects {
		subject := &snapshot.Subjects[i]
		for _, f := range log.worthFollowing(subject) {
			key := findingKey{subject.Name, f.Resource, f.Kind}
			if log.followed[key] == nil {
				log.followed[key] = &followedFinding{changed: map[example]example{}}
			}
			log.followed[key].update(f, snapshot.Taken)
		}
	}
}

// worthFollowing is Subject.AllFindings without the many that have never counted anything.
func (log *findingLog) worthFollowing(subject *view.Subject) []view.Finding {
	var all []view.Finding
	consider := func(f view.Finding) {
		known := log.followed[findingKey{subject.Name, f.Resource, f.Kind}] != nil
		if (known || f.Total() > 0) && f.Kind.Descriptor().Logged {
			all = append(all, f.Clone())
		}
	}
	for _, r := range subject.Resources {
		for _, f := range r.Findings {
			f.Resource = r.Resource
			consider(f)
		}
	}
	for _, f := range subject.Findings {
		consider(f)
	}
	return all
}

func (ff *followedFinding) update(f view.Finding, now time.Time) {
	counter := f.Kind.IsCounter()
	maps.DeleteFunc(f.Counts, func(_ view.Labels, n uint64) bool { return n == 0 })
	if counter {
		for labels, n := range f.Counts {
			// A counter that fell has started again from 0.
			if before := ff.latest.Counts[labels]; n >= before {
				n -= before
			}
			ff.unlogged.Add(n, labels[:]...)
		}
	} else if f.Total() > ff.unlogged.Total() {
		ff.unlogged = f
	}
	var examples []example
	for _, e := range f.Examples {
		next := exampleOf(e, counter, now)
		examples = append(examples, next)
		if !slices.Contains(ff.examples, next) {
			ff.noteChanged(next.identity(e, counter), next, isHarmful(f.Kind, next))
		}
	}
	ff.latest = f
	ff.seen = now
	ff.examples = examples
}

// noteChanged has a higher limit for harmful cases, so that a flood of harmless ones cannot hide them.
func (ff *followedFinding) noteChanged(identity, e example, harmful bool) {
	limit := maxListed
	if harmful {
		limit = 2 * maxListed
	}
	if _, known := ff.changed[identity]; known || len(ff.changed) < limit {
		ff.changed[identity] = e
	}
}

func exampleOf(e view.Example, counter bool, now time.Time) example {
	out := example{text: clip(e.String())}
	switch {
	case e.Time.IsZero():
	case counter:
		out.ExampleTime = ExampleTime{From: e.Time, Kind: e.Kind}
	case e.Since.IsZero():
		out.ExampleTime = ExampleTime{From: e.Time, To: now}
	default:
		out.ExampleTime = ExampleTime{From: e.Since, To: e.Time}
	}
	return out
}

// identity is what stays the same about a case that goes on, while its end time and rate change.
func (e example) identity(from view.Example, counter bool) example {
	if counter || from.Key == "" {
		return example{text: e.text, ExampleTime: ExampleTime{From: e.From}}
	}
	return example{text: from.Key, ExampleTime: ExampleTime{From: e.From}}
}

func isHarmful(kind view.FindingKind, e example) bool {
	return kind.Descriptor().WarnsOf(view.Labels{e.Kind})
}

// write makes a record of each finding that has changed since its last one, or still warns. What put
// refuses is kept for the next time.
func (log *findingLog) write(snapshot *view.Snapshot, objectNames bool, put func(Record) bool) {
	log.observe(snapshot, true)
	keys := slices.SortedFunc(maps.Keys(log.followed), func(a, b findingKey) int {
		return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.resource.String(), b.resource.String()), cmp.Compare(a.kind, b.kind))
	})
	for _, key := range keys {
		ff := log.followed[key]
		value, due := ff.value(snapshot.Taken, objectNames)
		record := Record{Type: TypeFinding, Time: snapshot.Taken, Subject: key.subject, View: viewOf(view.ID{Resource: key.resource})}
		if due {
			record.Finding = ff.findingOf(value, objectNames)
			if !put(record) {
				continue
			}
		}
		ff.logged = value
		ff.unlogged = view.Finding{}
		clear(ff.changed)
		if snapshot.Taken.Sub(ff.seen) > findingLife {
			delete(log.followed, key)
		}
	}
}

// value returns the counts for the next record, and whether one is due.
func (ff *followedFinding) value(now time.Time, objectNames bool) (value view.Finding, due bool) {
	if ff.latest.Kind.IsCounter() {
		return ff.unlogged, ff.unlogged.Total() > 0
	}
	value = ff.latest
	if ff.unlogged.Total() > max(value.Total(), ff.logged.Total()) {
		value = ff.unlogged
	}
	// A report on any period must learn of a warning that began before it.
	standing := ff.seen.Equal(now) && ff.latest.Warnings(now) > 0
	newCases := objectNames && len(ff.changed) > 0 && ff.latest.Kind.Descriptor().Warning
	return value, standing || newCases || !maps.Equal(value.Counts, ff.logged.Counts)
}

func (ff *followedFinding) findingOf(value view.Finding, objectNames bool) *Finding {
	kind := ff.latest.Kind
	finding := &Finding{Kind: kind, Total: value.Total(), Counts: value.ByLabels()}
	for _, e := range ff.examplesToLog() {
		if objectNames {
			finding.Examples = append(finding.Examples, e.text)
		}
		if !e.From.IsZero() && (objectNames || kind.IsCounter()) {
			finding.Times = append(finding.Times, ExampleTime{From: view.Stamp(e.From), To: view.Stamp(e.To), Kind: e.Kind})
		}
	}
	return finding
}

// examplesToLog returns the new and changed examples, and the examples that still stand. Those with a time come first.
func (ff *followedFinding) examplesToLog() []example {
	kind := ff.latest.Kind
	examples := slices.Collect(maps.Values(ff.changed))
	for _, e := range ff.examples {
		happenedOnce := kind.IsCounter() && !e.From.IsZero()
		if !happenedOnce && !slices.Contains(examples, e) {
			examples = append(examples, e)
		}
	}
	rank := func(e example) int {
		switch {
		case e.From.IsZero():
			return 2
		case !isHarmful(kind, e):
			return 1
		default:
			return 0
		}
	}
	slices.SortFunc(examples, func(a, b example) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.From.Compare(b.From), cmp.Compare(a.text, b.text))
	})
	return examples[:min(len(examples), maxListed)]
}
