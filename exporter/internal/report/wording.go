package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// The sentences that the status page and the terminal share.

// Summary gives the verdict in brief.
func (r *Report) Summary() string {
	counts, total := map[view.Verdict]int{}, 0
	var cache, status int
	for _, s := range r.Subjects {
		cache, status = cache+s.Coverage.Cache, status+s.Coverage.Status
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
	summary := fmt.Sprintf("Of %s: %s.", plural(total, "view"), strings.Join(parts, ", "))
	if cache == 0 && status > 0 {
		summary += " By status only: no cache was judged."
	}
	return summary
}

// Sentence says what the subject's verdicts cover, so that nobody takes status for cache freshness.
func (c Coverage) Sentence() string {
	switch {
	case c.Resources == 0:
		return "No resource is judged."
	case c.Cache == 0 && c.Status == 0:
		return fmt.Sprintf("Nothing is proven for its %s.", plural(c.Resources, "resource"))
	case c.Cache == 0:
		return fmt.Sprintf("Status only, for %d of %s. This shows whether changes were reconciled, and says nothing of the controller's cache.",
			c.Status, plural(c.Resources, "resource"))
	}
	return fmt.Sprintf("Cache judged for %d of %s, status for %d.", c.Cache, plural(c.Resources, "resource"), c.Status)
}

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

// Warnings lists what is amiss with the resource's definition.
func (r Resource) Warnings() []string {
	var warnings []string
	d := r.Definition
	if d == nil {
		return warnings
	}
	if d.DriftSeconds != nil && *d.DriftSeconds > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"The definition changed %s ago and the controller has not followed. Revert the change or restart the controller.", d.DriftSeconds))
	}
	if d.Loosened {
		warnings = append(warnings, "The definition admits more than the controller was started or shipped with.")
	}
	for _, f := range d.PinDrift {
		warnings = append(warnings, "The definition differs from its pin: "+f.String())
	}
	if d.MorePinDrift > 0 {
		warnings = append(warnings, fmt.Sprintf("The definition differs from its pin in %s.", plural(d.MorePinDrift, "more place")))
	}
	return warnings
}

// Changes lists the recent changes to the resource's definition.
func (r Resource) Changes() []Change {
	if r.Definition == nil {
		return nil
	}
	return r.Definition.Changes
}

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
	if c.MoreFields > 0 {
		fields = append(fields, fmt.Sprintf("and %d more", c.MoreFields))
	}
	if len(fields) > 0 {
		text += ". " + strings.Join(fields, "; ")
	}
	return text
}

// Action is the remedy or the next step.
func (v View) Action() string { return v.Remedy + v.NextStep }

// At says " at" and the stage, or nothing for a view without one.
func (v View) At() string {
	if v.Stage == view.StageNone {
		return ""
	}
	return " at " + string(v.Stage)
}

// Behind is the staleness, or a dash where it was not measured.
func (v View) Behind() string {
	if v.StalenessSeconds == nil {
		return "-"
	}
	return v.StalenessSeconds.String()
}

// Limit is the limit, or a dash where none applies.
func (v View) Limit() string {
	if v.Stage == view.StageNone {
		return "-"
	}
	return v.LimitSeconds.String()
}

// Divergence counts the divergent objects by reason. It is empty if there are none.
func (v View) Divergence() string {
	var parts []string
	for _, reason := range view.Reasons() {
		if n := v.Divergent[reason]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, reason))
		}
	}
	return strings.Join(parts, ", ")
}

// Unlisted counts the divergent objects that the cap left out of Objects.
func (v View) Unlisted() int {
	total := 0
	for _, n := range v.Divergent {
		total += n
	}
	return max(total-len(v.Objects), 0)
}

// VersionKind is what the versions of the view's objects are.
func (v View) VersionKind() string {
	if v.Stage == view.StageReconciled {
		return "generation"
	}
	return "version"
}

// Key is the object's namespace and name.
func (o Object) Key() string { return cmp.Or(kube.Key(o.Namespace, o.Name), "(name hidden)") }

func plural[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
