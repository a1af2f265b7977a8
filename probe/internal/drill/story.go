package drill

import (
	"fmt"
	"slices"
	"time"
)

// maxStoryLines bounds each list in a story.
const maxStoryLines = 6

var remedies = map[Fault]string{
	Lag: "Do not take what the cache lacks for what the cluster lacks. Derive children's names from their owner, or remember " +
		"each create until the cache shows it. Send the resourceVersion with each change, and the UID with each delete. " +
		"If a write is skipped because the cached copy looks right, reconcile again when that copy changes.",
	Skip: "Work from the current state, and not from having seen each step. After a list, treat what is gone as deleted, " +
		"tombstones included. Hold an object with a finalizer if its deletion needs work.",
	Rewind: "Before you make or destroy anything for an object, check with a live read that it is still that object, by UID, " +
		"and still wants it. Find children by their owner's UID, and not by name or label.",
	Crash: "Make every step safe to repeat. Check for each thing that should exist, and not only for the first. " +
		"Record that work is done after the work, and give children fixed names.",
	Definition: "Expect every watch to end. Open it again from the last version, and list again when that is answered with 410.",
}

// findingsOf tells the story of each effect of a trial.
func findingsOf(t trial, r, clean *record, differences []difference, command string) []Finding {
	replay := fmt.Sprintf("%s --fault %s --resource %s", command, t.fault, t.resource)
	if t.fault != Lag {
		replay += " --at " + t.at.moment.String()
	}
	var findings []Finding
	for _, d := range differences {
		i := slices.IndexFunc(findings, func(f Finding) bool { return f.Effect == d.effect })
		if i < 0 {
			i = len(findings)
			findings = append(findings, Finding{
				Fault: t.fault, Group: t.resource.Group, Resource: t.resource.Name, Effect: d.effect, Objects: []string{},
				Story: r.fault.story + nextWrites(t, clean), Missed: missed(t, r), Remedy: remedies[t.fault], Replay: replay,
			})
		}
		f := &findings[i]
		for _, key := range d.keys {
			if object := d.resource.String() + " " + key; !slices.Contains(f.Objects, object) {
				f.Objects = append(f.Objects, object)
			}
		}
		f.Differences = append(f.Differences, d.facts...)
		for _, w := range d.writes {
			f.Writes = append(f.Writes, FindingWrite{
				Seconds: seconds(w.began.Sub(r.began)), Verb: w.verb, Object: w.resource.String() + " " + w.key, CacheLacked: lacked(t, r, w.began),
			})
		}
	}
	return findings
}

// nextWrites says what a crash kept the controller from doing.
func nextWrites(t trial, clean *record) string {
	if t.fault != Crash {
		return ""
	}
	var next []string
	crashed := slices.IndexFunc(clean.writes, func(w write) bool { return w.moment == t.at.moment })
	for _, w := range clean.writes[crashed+1:] {
		if w.actor == byWorkload {
			break
		}
		if w.actor == byController {
			next = append(next, w.String())
		}
	}
	if len(next) == 0 {
		return ""
	}
	return " With no crash it goes on to " + some(next, 3, "; ") + "."
}

// lacked describes the changes that the fault was keeping from the controller at a time.
func lacked(t trial, r *record, at time.Time) []string {
	if r.fault.reachedCache == nil || at.Before(r.fault.began) {
		return nil
	}
	var descriptions []string
	for _, c := range r.changes {
		if c.resource == t.resource && c.what != existed && c.at.Before(at) && r.fault.reachedCache(c).After(at) {
			descriptions = append(descriptions, c.String())
		}
	}
	return descriptions
}

// missed describes the changes for which a skip left the controller no event.
func missed(t trial, r *record) []string {
	if t.fault != Skip {
		return nil
	}
	return lacked(t, r, r.fault.began.Add(r.fault.held-time.Millisecond))
}
