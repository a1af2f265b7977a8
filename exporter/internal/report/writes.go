package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// StaleWrite is one write that the subject made while it lacked a change older than the grace period, or a duplicated child.
type StaleWrite struct {
	Time     time.Time `json:"time"`
	Verb     string    `json:"verb"`
	Group    string    `json:"group"`
	Resource string    `json:"resource"`
	ObjectName
	Kind          view.WriteKind `json:"kind"`
	BehindSeconds Seconds        `json:"behindSeconds"`
	// Note names the owner of a duplicated child, or says that the write was to the status.
	Note string `json:"note,omitempty"`
}

// ObjectName names an object. It is empty where names are left out.
type ObjectName struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// BlastRadius is what the subject changed during an episode. Writes is absent where no tap could tell.
type BlastRadius struct {
	Writes []Writes `json:"writes,omitzero"`
	// WritesPartial is true if there were more than could be counted.
	WritesPartial bool `json:"writesPartial,omitempty"`
}

// Writes counts the accepted writes with one verb to one resource, and names the first objects.
type Writes struct {
	Group    string       `json:"group"`
	Resource string       `json:"resource"`
	Verb     string       `json:"verb"`
	Count    uint64       `json:"count"`
	Objects  []ObjectName `json:"objects,omitempty"`
}

func (b builder) objectName(key string) ObjectName {
	namespace, name := kube.SplitKey(b.private(key))
	return ObjectName{Namespace: namespace, Name: name}
}

// staleWrites lists them newest first.
func (b builder) staleWrites(findings []view.Finding) []StaleWrite {
	var all []StaleWrite
	for _, f := range findings {
		if f.Kind != view.FindingStaleWrites {
			continue
		}
		for _, e := range f.Examples {
			all = append(all, StaleWrite{
				Time: view.Stamp(e.Time), Verb: e.Verb, Group: f.Resource.Group, Resource: f.Resource.Name,
				ObjectName: b.objectName(e.Key), Kind: view.WriteKind(e.Kind), BehindSeconds: secondsOf(e.Behind),
				Note: b.private(e.Note),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b StaleWrite) int { return b.Time.Compare(a.Time) })
	return all
}

func (b builder) blastRadius(radius *view.BlastRadius) BlastRadius {
	if radius == nil {
		return BlastRadius{}
	}
	return BlastRadius{WritesPartial: radius.Partial, Writes: convert(radius.Changes, func(c view.Changes) Writes {
		writes := Writes{Group: c.Resource.Group, Resource: c.Resource.Name, Verb: c.Verb, Count: c.Count}
		if b.names {
			writes.Objects = convert(c.Keys, b.objectName)
		}
		return writes
	})}
}

// Changed sums up the blast radius in a sentence, which is empty where no tap could tell.
func (b BlastRadius) Changed() string {
	var total uint64
	for _, w := range b.Writes {
		total += w.Count
	}
	switch {
	case b.Writes == nil:
		return ""
	case b.WritesPartial:
		return fmt.Sprintf("Meanwhile the controller made at least %s.", layout.Plural(total, "change"))
	case total == 0:
		return "Meanwhile the controller changed nothing."
	default:
		return fmt.Sprintf("Meanwhile the controller made %s.", layout.Plural(total, "change"))
	}
}

// WriteTable lists the blast radius.
func (b BlastRadius) WriteTable() *layout.Table {
	table := layout.NewTable("Resource", "Verb", "Writes", "First objects")
	for _, w := range b.Writes {
		keys := convert(w.Objects, func(o ObjectName) string { return kube.Key(o.Namespace, o.Name) })
		table.Add(view.Resource{Group: w.Group, Name: w.Resource}.String(), w.Verb, strconv.FormatUint(w.Count, 10), strings.Join(keys, ", "))
	}
	return table.Trimmed()
}

// LatestWrites returns the episodes whose blast radius someone who was paged wants first: for each subject
// the latest, or of several that overlap, the one that began first and so has the others' writes too.
func (r *Report) LatestWrites() []Episode {
	var latest []Episode
	for _, e := range r.Episodes {
		i := slices.IndexFunc(latest, func(other Episode) bool { return other.Subject == e.Subject })
		switch {
		case e.Writes == nil:
		case i < 0:
			latest = append(latest, e)
		case e.Onset.Before(latest[i].Onset) && (e.End.IsZero() || !latest[i].End.IsZero() && !e.End.Before(latest[i].End)):
			latest[i] = e
		}
	}
	return latest
}
