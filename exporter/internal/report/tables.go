package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Views is the table of the subject's verdicts.
func (s Subject) Views() *layout.Table {
	table := layout.NewTable("Resource", "Objects", "Stage", "Witness", "Verdict", "Behind", "Limit", "Cause", "Exempt")
	for _, r := range s.Resources {
		var objects string
		if r.Shadow.Up {
			objects = strconv.Itoa(r.Shadow.Objects)
		}
		for _, v := range r.Views {
			var exempt string
			if v.Exempt > 0 {
				exempt = fmt.Sprintf("%d suspended or terminating", v.Exempt)
			}
			table.Add(r.Name(), objects, string(v.Stage), string(v.Witness), string(v.Verdict), v.Behind(), v.Limit(), string(v.Cause), exempt)
		}
	}
	return table.Trimmed()
}

// Words are the terms that the table of verdicts uses.
func (s Subject) Words() []string {
	var stages, witnesses []string
	for _, r := range s.Resources {
		for _, v := range r.Views {
			stages = append(stages, "stage", string(v.Stage))
			witnesses = append(witnesses, "witness", string(v.Witness))
		}
	}
	if len(stages) == 0 {
		return nil
	}
	return slices.Concat(stages, witnesses, []string{"limit"})
}

// ObjectTable lists the objects that the episode kept.
func (e Episode) ObjectTable() *layout.Table { return objectTable(e.Objects, e.Witness) }

// Listed says how many of the episode's objects are shown.
func (e Episode) Listed() string { return listed(e.Objects, e.Divergent) }

// Words are the terms that the episode's objects use.
func (e Episode) Words() []string {
	return convert(e.Objects, func(o Object) string { return string(o.Reason) })
}

func objectTable(objects []Object, witness view.Witness) *layout.Table {
	version := "version"
	if witness == view.WitnessStatus {
		version = "generation"
	}
	table := layout.NewTable("Object", "Reason", "Cluster's "+version, "Controller's "+version, "Age")
	for _, o := range objects {
		table.Add(o.Key(), string(o.Reason), o.ReferenceVersion, o.HeldVersion, o.Age())
	}
	return table.Trimmed()
}

// listed reads like "20 of 31 objects, starting with shop/token".
func listed(objects []Object, divergent map[view.Reason]int) string {
	text := layout.Plural(max(view.Total(divergent), len(objects)), "object")
	if view.Total(divergent) > len(objects) {
		text = fmt.Sprintf("%d of %s", len(objects), text)
	} else if len(objects) >= view.MaxObjects && view.Total(divergent) < len(objects) {
		text = "at least " + text // the list is full, and nothing has counted the rest
	}
	switch {
	case objects[0].Name == "":
		return text
	case len(objects) == 1:
		return text + ": " + objects[0].Key()
	default:
		return text + ", starting with " + objects[0].Key()
	}
}

func reasonsIn(divergent map[view.Reason]int) []string {
	present := slices.DeleteFunc(view.AllReasons(), func(reason view.Reason) bool { return divergent[reason] == 0 })
	return view.Strings(present)
}

// Counts is the table of the findings that are not warnings, with one row for each resource.
func (r *Report) Counts() *layout.Table {
	byPlace := map[string][]string{}
	for _, s := range r.Subjects {
		for _, f := range s.Findings {
			if place := r.Place(s.Name, f.Name()); !f.Warning {
				byPlace[place] = append(byPlace[place], f.Summary+f.byLabel())
			}
		}
	}
	table := layout.NewTable("Of", "Counted")
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		table.Add(place, strings.Join(byPlace[place], "; "))
	}
	return table
}

func (f Finding) byLabel() string {
	var parts []string
	for _, label := range slices.Sorted(maps.Keys(f.Counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", f.Counts[label], label))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

// EpisodesCut reports whether older episodes may have been forgotten.
func (r *Report) EpisodesCut() bool { return len(r.Episodes) >= MaxEpisodes }
