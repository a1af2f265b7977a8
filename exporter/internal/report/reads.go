package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Reads is what the subject has read from its caches of one resource since stalewatch started.
type Reads struct {
	Gets           uint64 `json:"gets"`
	Lists          uint64 `json:"lists"`
	IndexLookups   uint64 `json:"indexLookups"`
	ScannedObjects uint64 `json:"scannedObjects"`
	StaleReads     uint64 `json:"staleReads"`
	// StaleReadsAtLeast is true if a store had more divergent objects than reads were checked against.
	StaleReadsAtLeast bool           `json:"staleReadsAtLeast,omitempty"`
	ObjectsRead       int            `json:"objectsRead"`
	Scanners          []Scanner      `json:"scanners,omitempty"` // busiest first
	StartedByRead     []ReadInformer `json:"startedByRead,omitempty"`
}

// Scanner is a call that walks a cache's objects.
type Scanner struct {
	view.Scanner
	Advice string `json:"advice"`
}

// ReadInformer is an informer that exists only because something was read through the cache.
type ReadInformer struct {
	view.ReadInformer
	Advice string `json:"advice"`
}

func (b builder) reads(r *view.Reads) *Reads {
	if r == nil {
		return nil
	}
	out := &Reads{
		Gets: r.Gets, Lists: r.Lists, IndexLookups: r.Lookups, ScannedObjects: r.Scanned, ObjectsRead: r.ObjectsRead,
		StaleReads: r.Stale, StaleReadsAtLeast: r.StaleAtLeast,
	}
	if b.names {
		out.Scanners = convert(r.Scanners, func(s view.Scanner) Scanner { return Scanner{s, scanAdvice(s)} })
		out.StartedByRead = convert(r.StartedByRead, func(i view.ReadInformer) ReadInformer { return ReadInformer{i, readInformerAdvice(i)} })
	}
	return out
}

func scanAdvice(s view.Scanner) string {
	const fix = " Add an index on what it looks for, or narrow the cache with a selector."
	switch s.Index {
	case "":
		return "It walks the whole cache." + fix
	case view.NamespaceIndex:
		return "It walks a whole namespace." + fix
	default:
		return fmt.Sprintf("It uses the index %s. If it needs only some of the matches, index a narrower value.", s.Index)
	}
}

func readInformerAdvice(i view.ReadInformer) string {
	switch {
	case i.Objects == 0:
		return "It holds nothing now, and costs one watch. It will hold every object of this kind that is made."
	case 2*i.ObjectsRead > i.Objects:
		return "Most of it is used."
	default:
		return "Read this kind live (client.CacheOptions.DisableFor), or narrow its cache with a selector (cache.Options.ByObject)."
	}
}

// Scans is the table of the calls that walk the most objects a second.
func (r *Report) Scans() *layout.Table {
	type row struct {
		place string
		Scanner
	}
	var rows []row
	for _, s := range r.Subjects {
		for _, resource := range s.Resources {
			for _, scanner := range cmp.Or(resource.Reads, &Reads{}).Scanners {
				rows = append(rows, row{r.Place(s.Name, resource.Name()), scanner})
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.PerSecond, a.PerSecond) })
	table := layout.NewTable("Resource", "Scanned by", "Objects a second", "What to do")
	for _, row := range rows {
		table.Add(row.place, row.String(), strconv.FormatFloat(row.PerSecond, 'f', -1, 64), row.Advice)
	}
	return table.Trimmed()
}

// ReadInformers is the table of the informers that a read started.
func (r *Report) ReadInformers() *layout.Table {
	table := layout.NewTable("Resource", "Cached for a read in", "Objects", "Ever read", "Size", "What to do")
	for _, s := range r.Subjects {
		for _, resource := range s.Resources {
			for _, i := range cmp.Or(resource.Reads, &Reads{}).StartedByRead {
				size := fmt.Sprintf("%.1f MiB", float64(i.Bytes)/(1<<20))
				table.Add(r.Place(s.Name, resource.Name()), i.String(), strconv.Itoa(i.Objects), strconv.Itoa(i.ObjectsRead), size, i.Advice)
			}
		}
	}
	return table.Trimmed()
}

func (t terminal) reads(r *Report) {
	for _, table := range []*layout.Table{r.Scans(), r.ReadInformers()} {
		if len(table.Rows) > 0 {
			t.table("", table)
			t.line("")
		}
	}
}
