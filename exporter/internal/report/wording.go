package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// The sentences that the status page and the terminal share.

// Headline is the verdict with the number of warnings, so that it is never a plain "fresh" beside one.
func (r *Report) Headline() string {
	if n := r.Warnings(); n > 0 {
		return fmt.Sprintf("%s, with %s", r.Verdict, layout.Plural(n, "warning"))
	}
	return string(r.Verdict)
}

// Tone is the colour of the verdict, as a class in the style sheet.
func (r *Report) Tone() string {
	if r.Verdict != view.Stale && r.Warnings() > 0 {
		return string(levelWarning)
	}
	return string(r.Verdict)
}

// Answer says in one sentence whether it is safe.
func (r *Report) Answer() string {
	var names []string
	for _, s := range r.Subjects {
		if s.Verdict == r.Verdict {
			names = append(names, s.Name)
		}
	}
	who := cmp.Or(layout.Some(names, 3), "any controller")
	switch r.Verdict {
	case view.Stale:
		return "Not safe: changes in the cluster have not taken effect in " + who + "."
	case view.Fresh:
		return "No change is overdue for " + who + "."
	case view.Standby:
		return "Another replica leads " + who + ". Open that one's page."
	default:
		if down := r.notRunning(); len(down) > 0 {
			return "No pod is ready for " + layout.Some(down, 3) + ", so nothing reconciles there."
		}
		return "stalewatch cannot vouch for " + who + ". That is neither safe nor stale."
	}
}

func (r *Report) notRunning() []string {
	var names []string
	for _, s := range r.Subjects {
		if slices.ContainsFunc(s.Gaps, func(g ExplainedGap) bool { return g.Cause == view.CauseNotRunning }) {
			names = append(names, s.Name)
		}
	}
	return names
}

// Summary counts the views by verdict, and the warnings.
func (r *Report) Summary() string {
	counts, total := map[view.Verdict]int{}, 0
	var cache, status int
	for _, s := range r.Subjects {
		cache += s.Coverage.Cache
		status += s.Coverage.Status
		for _, res := range s.Resources {
			for _, v := range res.Views {
				counts[v.Verdict]++
				total++
			}
		}
	}
	if total == 0 {
		return "Nothing is judged."
	}
	var parts []string
	for _, verdict := range view.Verdicts() {
		if n := counts[verdict]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, verdict))
		}
	}
	summary := fmt.Sprintf("Of %s: %s.", layout.Plural(total, "view"), strings.Join(parts, ", "))
	if cache == 0 && status > 0 {
		summary += " By status only: no cache was judged."
	}
	if n := r.Warnings(); n > 0 {
		summary += " " + layout.Plural(n, "warning") + "."
	}
	return summary
}

// Covered says what the subject's verdicts cover, so that nobody takes status for cache freshness.
func (s Subject) Covered() string {
	c := s.Coverage
	resources := layout.Plural(c.Resources, "resource")
	var text string
	switch {
	case c.Resources == 0:
		text = "No resource is judged."
	case c.Cache == 0 && c.Status == 0:
		text = fmt.Sprintf("Nothing is proven for its %s.", resources)
	case c.Cache == 0:
		text = fmt.Sprintf("Status only, for %d of %s. This shows whether changes were reconciled, and says nothing of the controller's cache.", c.Status, resources)
	case c.Status == 0:
		text = fmt.Sprintf("Cache judged for %d of %s. Whether changes were then acted on is not judged.", c.Cache, resources)
	default:
		text = fmt.Sprintf("Cache judged for %d of %s. Whether changes were acted on is judged for %d.", c.Cache, resources, c.Status)
	}
	if len(c.NotJudged) > 0 {
		text += " Its account may also watch these, which only the tap or the hook can judge: " + layout.Some(c.NotJudged, 20) + "."
	}
	if len(c.ListedNotWatched) > 0 {
		text += " Listed again and again, and never watched: " + strings.Join(c.ListedNotWatched, ", ") + "."
	}
	text += s.unhooked()
	if s.ScopesDropped > 0 {
		text += " Left out, because of the cap: " + layout.Plural(s.ScopesDropped, "more scope") + "."
	}
	return text
}

// DefinitionNotes gives each sentence of the definitions' details once, with the resources that share it.
func (s Subject) DefinitionNotes() []string {
	var sentences []string
	resources := map[string][]string{}
	for _, r := range s.Resources {
		if r.Definition == nil || r.Definition.Detail == "" {
			continue
		}
		for sentence := range strings.SplitSeq(strings.TrimSuffix(r.Definition.Detail, "."), ". ") {
			if resources[sentence] == nil {
				sentences = append(sentences, sentence)
			}
			resources[sentence] = append(resources[sentence], r.Name())
		}
	}
	return convert(sentences, func(sentence string) string { return layout.Some(resources[sentence], 3) + ": " + sentence + "." })
}

// DefinitionChanges describes the recent changes to definitions, newest first.
func (r *Report) DefinitionChanges() []string {
	var lines []string
	for _, s := range r.Subjects {
		for _, resource := range s.Resources {
			if resource.Definition == nil {
				continue
			}
			for _, c := range resource.Definition.Changes {
				lines = append(lines, c.Time.Format(time.DateTime)+", "+resource.Name()+": "+c.Sentence())
			}
		}
	}
	slices.Sort(lines)
	slices.Reverse(lines)
	return slices.Compact(lines) // subjects can share a definition
}

// Sentence says when the episode was, why, and how it ended.
func (e Episode) Sentence() string {
	if e.End.IsZero() {
		return fmt.Sprintf("Behind since %s UTC, and still stale. Cause: %s.", clock(e.Onset), e.Cause)
	}
	outcome := fmt.Sprintf("at least %s, then %s, so it was not seen to catch up", e.PeakSeconds, e.Outcome)
	switch {
	case e.Outcome == view.Fresh:
		outcome = fmt.Sprintf("%s at worst, then caught up", e.PeakSeconds)
	case !e.CaughtUp.IsZero():
		outcome = fmt.Sprintf("at least %s, then caught up, as seen at %s", e.PeakSeconds, clock(e.CaughtUp))
	}
	return fmt.Sprintf("Behind from %s to %s UTC, by %s. Cause: %s.", clock(e.Onset), clock(e.End), outcome, e.Cause)
}

// Name spells the resource as kubectl does.
func (e Episode) Name() string { return view.Resource{Group: e.Group, Name: e.Resource}.String() }

// Sentence says who leads.
func (l Leader) Sentence() string {
	var text string
	switch {
	case !l.Known:
		text = "not known"
	case !l.Live:
		text = "no live leader"
	case l.Standby:
		text = cmp.Or(l.Holder, "another replica") + "; this replica stands by"
	default:
		text = cmp.Or(l.Holder, "live")
	}
	if l.Lease != "" {
		text += " (Lease " + l.Lease + ")"
	}
	return text
}

// Name spells the resource as kubectl does.
func (r Resource) Name() string { return view.Resource{Group: r.Group, Name: r.Resource}.String() }

// Sentence says what changed and who changed it.
func (c Change) Sentence() string {
	text := "Definition changed (" + strings.Join(view.Strings(c.Kinds), ", ") + ")"
	if c.Manager != "" {
		text += " by " + c.Manager
	}
	if c.Loosening {
		text += ", loosening it"
	}
	if c.WindowSeconds > 0 {
		text += ", reverting a change that stood for " + c.WindowSeconds.String()
	}
	fields := convert(c.Fields, view.FieldChange.String)
	if c.MoreFields > 0 && len(fields) == 0 {
		fields = append(fields, "Changed in "+layout.Plural(c.MoreFields, "place")) // their names are hidden
	} else if c.MoreFields > 0 {
		fields = append(fields, fmt.Sprintf("and %d more", c.MoreFields))
	}
	if len(fields) > 0 {
		text += ". " + strings.Join(fields, "; ")
	}
	return text
}

// At says " at" and the stage, or nothing for a view without one.
func (v View) At() string {
	if v.Stage == view.StageNone {
		return ""
	}
	return " at " + string(v.Stage)
}

// Behind is the staleness, or empty where it was not measured.
func (v View) Behind() string {
	if v.StalenessSeconds == nil {
		return ""
	}
	return atLeast(v.StalenessAtLeast, *v.StalenessSeconds)
}

func atLeast(bound bool, s Seconds) string {
	if bound {
		return "at least " + s.String()
	}
	return s.String()
}

// Limit is the limit, or empty where none applies.
func (v View) Limit() string {
	if v.Stage == view.StageNone {
		return ""
	}
	return v.LimitSeconds.String()
}

// Divergence counts the divergent objects by reason. It is empty if there are none.
func (v View) Divergence() string {
	var parts []string
	for _, reason := range view.AllReasons() {
		if n := v.Divergent[reason]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, reason))
		}
	}
	return strings.Join(parts, ", ")
}

// Key is the object's namespace and name.
func (o Object) Key() string { return cmp.Or(kube.Key(o.Namespace, o.Name), "(name hidden)") }

// Age is how long the object has differed.
func (o Object) Age() string { return atLeast(o.AgeAtLeast, o.AgeSeconds) }

// after returns text behind a separator, or nothing if text is empty.
func after(separator, text string) string {
	if text == "" {
		return ""
	}
	return separator + text
}
