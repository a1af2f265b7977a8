package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Build makes the report of a snapshot. Without names it leaves out the names of objects, managers,
// fields and functions, and the rules. With them go the scopes, details and problems: a selector can name an object, and so can a server's refusal.
func Build(s *view.Snapshot, history *History, names bool) *Report {
	b := builder{names: names, now: s.Taken}
	r := &Report{
		FormatVersion: FormatVersion,
		GeneratedAt:   s.Taken.UTC(),
		RunningSince:  history.since.UTC(),
		ObjectNames:   names,
		APIServerAway: isAPIServerAway(s),
		Subjects:      convert(s.Subjects, b.subject),
		Episodes:      convert(history.episodes(), b.episode),
	}
	r.Verdict = worstFirst(r.Subjects, func(s Subject) view.Verdict { return s.Verdict })
	return r
}

type builder struct {
	names bool
	now   time.Time
	// healingStopped is true within a subject that has exited after a heal.
	healingStopped bool
}

func (b builder) private(text string) string {
	if !b.names {
		return ""
	}
	return text
}

func (b builder) subject(s view.Subject) Subject {
	findings := s.AllFindings()
	b.healingStopped = slices.ContainsFunc(findings, func(f view.Finding) bool { return f.Kind == view.FindingHealingStopped && f.Total() > 0 })
	out := Subject{
		Name: s.Name, Local: s.Local, Problems: s.Problems, ScopesDropped: s.ScopesDropped,
		Witnesses: convert(s.Witnesses, func(w view.WitnessState) Witness {
			return Witness{Witness: w.Witness, Up: w.Up, Detail: b.private(w.Detail)}
		}),
		Resources:   convert(s.Resources, func(r view.ResourceState) Resource { return b.resource(r, findings) }),
		Findings:    b.findings(findings),
		StaleWrites: b.staleWrites(findings),
		Verdict:     s.Verdict(),
		Gaps:        convert(s.Gaps, b.gap),
	}
	if !b.names && len(s.Problems) > 0 {
		out.Problems = []string{layout.Plural(len(s.Problems), "problem") + " in the set-up, hidden from this caller."}
	}
	if l := s.Leader; l != nil {
		out.Leader = &Leader{
			Lease: b.private(l.Lease), Known: l.Known, Holder: b.private(l.Holder), Live: l.Live, Standby: l.Standby,
		}
	}
	b.addLife(&out, &s)
	worstFirst(out.Resources, func(r Resource) view.Verdict {
		if len(r.Views) == 0 {
			return view.Fresh // it has no part in the subject's verdict, so it does not come first
		}
		return r.Verdict
	})
	out.Footprint = b.footprint(&s)
	out.Coverage = coverageOf(out.Resources, s.Gaps)
	if b.names {
		out.Coverage.MayWatch = convert(s.MayWatch, view.Resource.String) // these are the account's rules
	}
	for _, f := range findings {
		if f.Kind == view.FindingUnwatched {
			out.Coverage.ListedNotWatched = append(out.Coverage.ListedNotWatched, f.Resource.String())
		}
	}
	slices.Sort(out.Coverage.ListedNotWatched)
	if len(out.Resources) == 0 && out.Verdict != view.Standby {
		out.NextStep = nothingJudged
	}
	if len(out.Gaps) > 0 && out.Verdict == view.Unknown {
		out.NextStep = out.Gaps[0].NextStep
	}
	return out
}

// coverageOf also counts the resources that only a gap names, such as those of unhooked informers.
func coverageOf(resources []Resource, gaps []view.Gap) Coverage {
	var c Coverage
	known := map[view.Resource]bool{}
	for _, gap := range gaps {
		if gap.Resource.Name != "" {
			known[gap.Resource] = true
		}
	}
	for _, r := range resources {
		if r.isWorkQueues() {
			continue
		}
		known[view.Resource{Group: r.Group, Name: r.Resource}] = true
		if len(r.Views) == 0 {
			c.NotJudged = append(c.NotJudged, r.Name())
		}
		if slices.ContainsFunc(r.Views, func(v View) bool { return v.Verdict != view.Unknown && v.Stage.IsCache() }) {
			c.Cache++
		}
		if slices.ContainsFunc(r.Views, func(v View) bool { return v.Verdict != view.Unknown && v.Stage == view.StageReconciled }) {
			c.Status++
		}
	}
	c.Resources = len(known)
	return c
}

func (b builder) resource(r view.ResourceState, findings []view.Finding) Resource {
	out := Resource{
		Group: r.Resource.Group, Resource: r.Resource.Name,
		Shadow: Shadow{
			Up: r.Shadow.Up, Objects: r.Shadow.Objects, LastVerified: r.Shadow.LastVerified.UTC(),
			Detail: b.private(r.Shadow.Detail),
		},
		Views:   convert(r.Results, b.view),
		Traffic: trafficOf(findings, r.Resource),
		Reads:   b.reads(r.Reads),
		Fights:  b.fights(r),
	}
	if r.Definition != nil {
		out.Definition = b.definition(r.Definition)
	}
	out.Verdict = worstFirst(out.Views, func(v View) view.Verdict { return v.Verdict })
	return out
}

func (b builder) view(r view.Result) View {
	out := View{
		Stage: r.Stage, Witness: r.Witness, Verdict: r.Verdict, Cause: r.Cause, Detail: b.private(r.Detail),
		Since: r.Since.UTC(), AsOf: r.AsOf.UTC(), LimitSeconds: secondsOf(r.Limit),
	}
	if b.names {
		out.Scopes = r.Scopes
	}
	switch advice := adviceFor(r.Cause); r.Verdict {
	case view.Stale:
		out.Explanation, out.Remedy = advice.explanation, advice.action
		if b.healingStopped {
			out.Remedy = strings.TrimSuffix(out.Remedy, healingHint)
		}
	case view.Unknown:
		out.Explanation, out.NextStep = advice.explanation, advice.action
	}
	if r.Measured() {
		out.StalenessSeconds = new(secondsOf(r.Staleness))
		out.Divergent = r.Divergent
		out.Exempt = r.Exempt
		out.StalenessAtLeast = r.StalenessAtLeast
	}
	if r.Measured() || r.Verdict == view.Unknown {
		out.Objects = convert(r.Objects, b.object)
	}
	return out
}

func (b builder) episode(e viewEpisode) Episode {
	return Episode{
		Subject: e.Subject, Group: e.Resource.Group, Resource: e.Resource.Name, Stage: e.Stage, Witness: e.Witness,
		Episode: e.Stamped(), PeakSeconds: secondsOf(e.Peak), Objects: convert(e.Objects, b.object),
		BlastRadius: b.blastRadius(e.BlastRadius), CaughtUp: view.Stamp(e.caughtUp),
	}
}

func (b builder) object(o view.Object) Object {
	namespace, name := kube.SplitKey(b.private(o.Key))
	return Object{
		Namespace: namespace, Name: name, Reason: o.Reason,
		ReferenceVersion: o.Reference, HeldVersion: o.Held, AgeSeconds: secondsOf(o.Age), AgeAtLeast: o.AgeAtLeast,
	}
}

func (b builder) definition(d *view.Definition) *Definition {
	if !b.names {
		d = withoutNames(*d)
	}
	out := &Definition{Definition: *d}
	out.Detail = b.private(d.Detail)
	out.LoosenedBy = convert(d.LoosenedBy, changeOf)
	out.DriftFrom = convert(d.DriftFrom, changeOf)
	out.Changes = convert(d.Recent, changeOf)
	slices.Reverse(out.Changes)
	if d.DriftKnown {
		out.DriftSeconds = new(secondsOf(d.Drift))
	}
	return out
}

func changeOf(c view.DefinitionChange) Change {
	return Change{DefinitionChange: c, Time: c.Time.UTC(), WindowSeconds: secondsOf(c.Window), MoreFields: c.MoreFields}
}

// worstFirst sorts items and returns their worst verdict. Nothing judged is nothing proven.
func worstFirst[T any](items []T, verdictOf func(T) view.Verdict) view.Verdict {
	if len(items) == 0 {
		return view.Unknown
	}
	order := view.Verdicts()
	slices.SortStableFunc(items, func(a, b T) int {
		return cmp.Compare(slices.Index(order, verdictOf(a)), slices.Index(order, verdictOf(b)))
	})
	return verdictOf(items[0])
}

// convert never returns nil, so that an empty list is [] in JSON.
func convert[From, To any](items []From, one func(From) To) []To {
	out := make([]To, len(items))
	for i, item := range items {
		out[i] = one(item)
	}
	return out
}
