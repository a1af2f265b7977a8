package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// level is how grave a concern is. It is also its class in the style sheet.
type level string

const (
	levelStale   level = "stale"
	levelWarning level = "warning"
	levelUnknown level = "unknown"
)

func compareLevels(a, b level) int {
	gravestFirst := []level{levelStale, levelWarning, levelUnknown}
	return cmp.Compare(slices.Index(gravestFirst, a), slices.Index(gravestFirst, b))
}

// Concern is one piece of advice, with every case that it applies to.
type Concern struct {
	Level       level
	Why, Action string
	Cases       []Case
}

// Case is one thing that is wrong or unproven.
type Case struct {
	// ID stays the same while the title's numbers change.
	ID       string
	Title    string
	Detail   string
	Examples []string
	// Objects is nil unless the case has divergent objects. Place says whose they are, and Listed how
	// many of them it shows.
	Objects *layout.Table
	Place   string
	Listed  string
	Scopes  []string
	words   []string
	level   level
}

// shownExamples is how many examples the page shows unfolded, so that a long list hides no other concern.
const shownExamples = 5

// FirstExamples are those that the page always shows.
func (c Case) FirstExamples() []string { return c.Examples[:min(len(c.Examples), shownExamples)] }

// MoreExamples are the rest.
func (c Case) MoreExamples() []string { return c.Examples[len(c.FirstExamples()):] }

// concerns gathers cases under their advice.
type concerns struct {
	*Report
	list []Concern
}

// Concerns lists what is stale, then the warnings, then what is unknown. An outage of the API server
// comes before all of them, since it explains much of the rest.
func (r *Report) Concerns() []Concern {
	c := &concerns{Report: r}
	for _, s := range r.Subjects {
		for _, resource := range s.Resources {
			for _, v := range resource.Views {
				c.addView(c.Place(s.Name, resource.Name()), v)
			}
			if resource.Definition != nil {
				c.addDefinition(c.Place(s.Name, resource.Name()), resource.Definition)
			}
		}
		c.addSetUp(s)
		c.addFindings(s)
	}
	slices.SortStableFunc(c.list, func(a, b Concern) int { return compareLevels(a.Level, b.Level) })
	if r.APIServerAway {
		return slices.Insert(c.list, 0, r.outage())
	}
	return c.list
}

// Warnings counts what is amiss apart from the verdicts of views.
func (r *Report) Warnings() int {
	n := 0
	for _, concern := range r.Concerns() {
		for _, one := range concern.Cases {
			if one.level == levelWarning {
				n++
			}
		}
	}
	return n
}

func (c *concerns) add(l level, a advice, one Case) {
	i := slices.IndexFunc(c.list, func(old Concern) bool { return old.Why == a.explanation && old.Action == a.action })
	if i < 0 {
		i = len(c.list)
		c.list = append(c.list, Concern{Level: l, Why: a.explanation, Action: a.action})
	}
	if compareLevels(l, c.list[i].Level) < 0 {
		c.list[i].Level = l
	}
	one.level = l
	c.list[i].Cases = append(c.list[i].Cases, one)
}

func (c *concerns) addView(place string, v View) {
	one := Case{ID: fmt.Sprint(place, "-", v.Stage, "-", v.Witness), Detail: v.Detail, Scopes: v.Scopes, words: []string{string(v.Stage)}}
	if len(v.Objects) > 0 {
		one.Objects = objectTable(v.Objects, v.Witness)
		one.Place = place + v.At()
		one.Listed = listed(v.Objects, v.Divergent)
	}
	if len(v.Objects) > 0 && v.Verdict == view.Unknown {
		one.Listed = "At risk: " + one.Listed
	}
	switch v.Verdict {
	case view.Stale:
		one.Title = fmt.Sprintf("%s is stale at %s, %s behind%s", place, v.Stage, v.Behind(), after(": ", v.Divergence()))
		one.words = append(one.words, reasonsIn(v.Divergent)...)
		c.add(levelStale, advice{v.Explanation, v.Remedy}, one)
	case view.Unknown:
		if c.APIServerAway && v.Cause == view.CauseReferenceBlind {
			return // the outage is told once, and not for each view
		}
		one.Title = place + " is unknown" + v.At()
		c.add(levelUnknown, advice{v.Explanation, v.NextStep}, one)
	}
}

func (c *concerns) addDefinition(place string, d *Definition) {
	dated := func(change Change) string { return clockUTC(change.Time) + ": " + change.Sentence() }
	loosenings := convert(d.LoosenedBy, dated)
	if d.Loosened {
		c.add(levelWarning, adviceLoosened, Case{ID: place + "-loosened", Title: "The definition of " + place + " was loosened", Examples: loosenings})
	}
	if d.DriftSeconds != nil && *d.DriftSeconds > 0 {
		others := slices.DeleteFunc(convert(d.DriftFrom, dated), func(change string) bool { return slices.Contains(loosenings, change) })
		c.add(levelWarning, adviceDrift, Case{ID: place + "-drift", Title: fmt.Sprintf("The definition of %s changed %s ago", place, d.DriftSeconds), Examples: others})
	}
	if n := len(d.PinDrift) + d.MorePinDrift; n > 0 {
		fields := convert(d.PinDrift, view.FieldChange.String)
		if d.MorePinDrift > 0 && len(fields) > 0 {
			fields = append(fields, fmt.Sprintf("and %d more", d.MorePinDrift))
		}
		c.add(levelWarning, advicePinDrift, Case{
			Title: fmt.Sprintf("The definition of %s differs from its pin in %s", place, layout.Plural(n, "place")), Examples: fields,
			ID: place + "-pin", words: []string{"pin"},
		})
	}
}

func (c *concerns) addSetUp(s Subject) {
	for _, w := range s.Witnesses {
		// A standby may have started no informer for a witness to show. In an outage, no witness is to blame.
		if !w.Up && s.Verdict != view.Standby && !c.APIServerAway {
			why := adviceFor(view.CauseWitnessDown)
			if w.Witness == view.WitnessStatus {
				why = adviceStatusDown
			}
			c.add(levelWarning, why, Case{
				Title: fmt.Sprintf("The %s witness of %s is down", w.Witness, s.Name), Detail: w.Detail, words: []string{"witness", string(w.Witness)},
			})
		}
	}
	if l := s.Leader; l != nil && l.Known && !l.Live {
		c.add(levelWarning, adviceFor(view.CauseNoLeader), Case{Title: s.Name + " has no live leader"})
	}
	if s.ScopesDropped > 0 {
		c.add(levelWarning, adviceFor(view.CauseScopeCap), Case{
			Title: s.Name + " has " + layout.Plural(s.ScopesDropped, "scope") + " that nothing judges", words: []string{"scope"},
		})
	}
	for _, g := range s.Gaps {
		// These three are told above, as warnings.
		if g.Cause == view.CauseWitnessDown || g.Cause == view.CauseNoLeader || g.Cause == view.CauseScopeCap {
			continue
		}
		if g.Cause == view.CauseNotRunning {
			// This pages, so it must not come after every lesser warning.
			c.add(levelWarning, advice{g.Explanation, g.NextStep}, Case{Title: s.Name + " is not running", Detail: g.Detail})
			continue
		}
		place := s.Name
		if g.Resource != "" {
			place = c.Place(s.Name, view.Resource{Group: g.Group, Name: g.Resource}.String())
		}
		c.add(levelUnknown, advice{g.Explanation, g.NextStep}, Case{Title: place + " is not proven fresh", Detail: g.Detail})
	}
	if len(s.Problems) > 0 {
		c.add(levelWarning, advice{}, Case{ID: s.Name + "-set-up", Title: "The set-up for " + s.Name + " has a problem", Examples: s.Problems})
	}
	if len(s.Resources) == 0 && s.Verdict != view.Standby && !c.APIServerAway {
		c.add(levelUnknown, advice{action: s.NextStep}, Case{Title: "Nothing of " + s.Name + " is judged"})
	}
}

func (c *concerns) addFindings(s Subject) {
	for _, f := range s.Findings {
		if !f.Warning {
			continue
		}
		place := c.Place(s.Name, f.Name())
		one := Case{ID: place + "-" + string(f.Kind), Title: place + ": " + f.Summary, Examples: f.Examples, words: slices.Sorted(maps.Keys(f.Counts))}
		if len(f.Examples) >= view.MaxExamples {
			one.Examples = append(slices.Clone(f.Examples), fmt.Sprintf("(at most %d are listed)", view.MaxExamples))
		}
		c.add(levelWarning, advice{action: f.Advice}, one)
	}
}

// ActionLabel introduces the action.
func (c Concern) ActionLabel() string {
	if c.Level == levelStale {
		return "Remedy"
	}
	return "Next step"
}

// Details lists the cases' details, each once.
func (c Concern) Details() []string {
	var details []string
	for _, one := range c.Cases {
		if one.Detail != "" && !slices.Contains(details, one.Detail) {
			details = append(details, one.Detail)
		}
	}
	return details
}

// Words are the terms that the concern uses.
func (c Concern) Words() []string {
	var words []string
	for _, one := range c.Cases {
		words = append(words, one.words...)
	}
	return words
}

// Place names a resource, and its subject too if the report has several. With no resource, it names
// the subject.
func (r *Report) Place(subject, resource string) string {
	if resource == "" || len(r.Subjects) > 1 {
		return strings.TrimSuffix(subject+"'s "+resource, "'s ")
	}
	return resource
}
