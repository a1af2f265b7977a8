package hookd

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// scanWindow is the time over which a scanner's rate is averaged; older scans fade away.
	scanWindow = 5 * time.Minute
	// maxScanners are kept for a resource, and the first maxScannersShown of them reported.
	maxScanners      = 64
	maxScannersShown = 5
	// readsLife is how long a resource's counts outlive its last cache, as across a restart.
	readsLife = 10 * time.Minute

	// maxDivergent bounds the objects of one store whose reads can count as stale.
	maxDivergent      = 1000
	divergentInterval = 250 * time.Millisecond
)

// readTotals sums the reads of one resource over all its stores and processes.
type readTotals struct {
	view.Reads
	since, lastHeld, lastStale time.Time
	scanners                   map[scanSite]*scanRate
	staleObjects               []view.Example // the latest first; it is replaced, and never changed
}

type scanSite struct {
	view.Caller
	index string
}

// scanRate keeps a sum of objects that fades with scanWindow.
type scanRate struct {
	total  uint64
	recent float64
	at     time.Time
}

func (r *scanRate) fadedAt(now time.Time) float64 {
	return r.recent * math.Exp(-now.Sub(r.at).Seconds()/scanWindow.Seconds())
}

func (t *readTotals) add(report *readReport, now time.Time) {
	t.Gets += report.Gets
	t.Lists += report.Lists
	t.Lookups += report.Lookups
	t.Scanned += report.Scanned
	t.Stale += report.Stale
	if report.Stale > 0 {
		t.lastStale = now
	}
	for _, key := range report.StaleKeys {
		others := slices.DeleteFunc(slices.Clone(t.staleObjects), func(e view.Example) bool { return e.Key == key })
		t.staleObjects = append([]view.Example{{Key: key, Time: now}}, others[:min(len(others), view.MaxExamples-1)]...)
	}
	for _, scan := range report.Scans {
		rate := t.scanner(scanSite{scan.Caller, scan.Index}, now)
		rate.total += scan.Scanned
		rate.recent = rate.fadedAt(now) + float64(scan.Scanned)
		rate.at = now
	}
}

// scanner returns the rate of a call site. At the cap, a new site replaces the one with the lowest rate.
func (t *readTotals) scanner(site scanSite, now time.Time) *scanRate {
	if rate := t.scanners[site]; rate != nil {
		return rate
	}
	if len(t.scanners) >= maxScanners {
		delete(t.scanners, slices.MinFunc(slices.Collect(maps.Keys(t.scanners)), func(a, b scanSite) int {
			return cmp.Compare(t.scanners[a].fadedAt(now), t.scanners[b].fadedAt(now))
		}))
	}
	rate := &scanRate{at: now}
	t.scanners[site] = rate
	return rate
}

func (t *readTotals) busiestScanners(now time.Time) []view.Scanner {
	// At first the window is only as long as we have been counting.
	counted := max(now.Sub(t.since), time.Second)
	window := scanWindow.Seconds() * (1 - math.Exp(-counted.Seconds()/scanWindow.Seconds()))
	var all []view.Scanner
	for site, rate := range t.scanners {
		perSecond := math.Round(10*rate.fadedAt(now)/window) / 10
		all = append(all, view.Scanner{Caller: site.Caller, Index: site.index, Scanned: rate.total, PerSecond: perSecond})
	}
	slices.SortFunc(all, func(a, b view.Scanner) int {
		return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), cmp.Compare(b.Scanned, a.Scanned), cmp.Compare(a.String(), b.String()))
	})
	return all[:min(len(all), maxScannersShown)]
}

// addReads takes a report on a store. The caller holds mu.
func (s *subject) addReads(v *reported, report *readReport) {
	if report == nil || !s.countsReads || v.cache == nil || v.stage != view.StageCached {
		return
	}
	v.reads = &storeReads{objectsRead: report.ObjectsRead, startedBy: report.StartedBy}
	resource := v.scope.GroupResource()
	if s.reads[resource] == nil {
		if len(s.reads) >= maxViews {
			return
		}
		s.reads[resource] = &readTotals{since: s.now(), lastHeld: s.now(), scanners: map[scanSite]*scanRate{}}
	}
	s.reads[resource].add(report, s.now())
}

// storeReads is the latest report on one store whose reads are counted.
type storeReads struct {
	objectsRead int
	startedBy   view.Caller
}

// reportReads returns the reads of each resource that has a counted store, and the same as findings.
func (s *subject) reportReads(now time.Time) (map[view.Resource]*view.Reads, []view.Finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[view.Resource]*view.Reads{}
	for v := range s.views() {
		resource := v.scope.GroupResource()
		totals := s.reads[resource]
		if v.reads == nil || v.cache == nil || totals == nil {
			continue
		}
		totals.lastHeld = now
		if all[resource] == nil {
			all[resource] = new(totals.Reads)
			all[resource].Scanners = totals.busiestScanners(now)
		}
		reads := all[resource]
		reads.ObjectsRead += v.reads.objectsRead
		if v.reads.startedBy.Function != "" {
			cost := v.cache.Cost()
			reads.StartedByRead = append(reads.StartedByRead, view.ReadInformer{
				Caller: v.reads.startedBy, Objects: cost.Objects, Bytes: cost.Bytes, ObjectsRead: v.reads.objectsRead,
			})
		}
	}
	maps.DeleteFunc(s.reads, func(_ view.Resource, t *readTotals) bool { return now.Sub(t.lastHeld) > readsLife })

	var findings []view.Finding
	for resource, reads := range all {
		slices.SortFunc(reads.StartedByRead, func(a, b view.ReadInformer) int {
			return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.String(), b.String()))
		})
		findings = append(findings, readFindings(resource, reads, s.reads[resource])...)
	}
	return all, findings
}

func readFindings(resource view.Resource, reads *view.Reads, totals *readTotals) []view.Finding {
	byKind := view.Finding{Kind: view.FindingCacheReads}
	byKind.Add(reads.Gets, "get")
	byKind.Add(reads.Lists, "list")
	byKind.Add(reads.Lookups, "index")
	stale := view.NewFinding(view.FindingStaleReads, reads.Stale)
	stale.Last = totals.lastStale
	stale.Examples = totals.staleObjects
	started := view.NewFinding(view.FindingReadInformers, uint64(len(reads.StartedByRead)))
	for _, informer := range reads.StartedByRead[:min(len(reads.StartedByRead), view.MaxExamples)] {
		started.Examples = append(started.Examples, view.Example{Note: informer.String()})
	}
	findings := []view.Finding{byKind, view.NewFinding(view.FindingScannedObjects, reads.Scanned), stale, started}
	for i := range findings {
		findings[i].Resource = resource
	}
	return findings
}

// divergenceReplies tells the process which of its stored objects are out of date, so that it can count
// the reads of them. Only a library that counts reads listens, so no other is sent anything.
func (s *subject) divergenceReplies(p *process) []reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if now.Sub(p.divergentAt) < divergentInterval {
		return nil
	}
	p.divergentAt = now
	var replies []reply
	for id, v := range p.views {
		if v.reads == nil || v.cache == nil {
			continue
		}
		objects := v.cache.Divergent(now, maxDivergent)
		if maps.Equal(objects, v.divergent) {
			continue
		}
		v.divergent = objects
		if totals := s.reads[v.scope.GroupResource()]; totals != nil && len(objects) == maxDivergent {
			totals.StaleAtLeast = true
		}
		message := reply{Type: "divergent", View: id}
		for _, key := range slices.Sorted(maps.Keys(objects)) {
			message.Objects = append(message.Objects, heldObject{Key: key, Version: objects[key]})
		}
		replies = append(replies, message)
	}
	return replies
}
