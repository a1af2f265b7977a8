package writes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// maxResources caps the resources with counters. Further ones are counted together, under no resource.
const maxResources = 512

// maxOnlyRead is the same for the resources that are neither watched nor written. A controller that
// searches the cluster may list every kind once.
const maxOnlyRead = 64

// retiredLife is how long counters outlast both their resource's last view and its last request.
const retiredLife = 30 * time.Second

// counts are the counters of one subject.
type counts struct {
	resources             map[view.Resource]*resourceCounts
	unreadable, uncounted uint64
	forgotten             uint64
	onlyRead              int // how many of the resources are so
}

type resourceCounts struct {
	requests, stale, racing, suspects, warnings view.Finding
	// judgedAt is when the resource last had a view. It is zero for one that the subject does not watch.
	judgedAt time.Time
	// onlyRead is true until the resource is watched, judged or written. It has no counters of writes to show.
	onlyRead bool
	// copies are the counters as they were last reported, or nil if they may have changed since.
	copies []view.Finding
}

// isWritable reports whether the resource has counters of writes to show.
func (r *resourceCounts) isWritable() bool {
	return r.requests.Resource != (view.Resource{}) && !r.onlyRead
}

func (r *resourceCounts) showsWrites() bool {
	return r.isWritable() || r.stale.Total()+r.racing.Total() > 0
}

// reported returns copies of the counters. Snapshots never change them, so many can share the same.
func (r *resourceCounts) reported() []view.Finding {
	if r.copies != nil {
		return r.copies
	}
	if len(r.requests.Counts) > 0 {
		r.copies = append(r.copies, r.requests.Clone())
	}
	if r.isWritable() || r.warnings.Total() > 0 {
		r.copies = append(r.copies, r.warnings.Clone())
	}
	if r.showsWrites() {
		r.copies = append(r.copies, r.stale.Clone(), r.racing.Clone(), r.suspects.Clone())
	}
	return r.copies
}

func newCounts() *counts { return &counts{resources: map[view.Resource]*resourceCounts{}} }

// of returns the counters of a resource that is watched, judged or written.
func (c *counts) of(resource view.Resource) *resourceCounts {
	counters := c.findOrAdd(resource)
	if counters.onlyRead {
		counters.onlyRead = false
		c.onlyRead--
	}
	return counters
}

// ofRead returns the counters for a get or a list.
func (c *counts) ofRead(resource view.Resource) *resourceCounts {
	if c.resources[resource] == nil && c.onlyRead >= maxOnlyRead && resource != (view.Resource{}) {
		c.uncounted++
		resource = view.Resource{}
	}
	return c.findOrAdd(resource)
}

// findOrAdd returns counters that the caller is about to change.
func (c *counts) findOrAdd(resource view.Resource) *resourceCounts {
	if c.resources[resource] == nil && len(c.resources) >= maxResources {
		c.uncounted++
		resource = view.Resource{}
	}
	if c.resources[resource] == nil {
		resource = view.Resource{Group: strings.Clone(resource.Group), Name: strings.Clone(resource.Name)}
		c.onlyRead++
		c.resources[resource] = &resourceCounts{
			onlyRead: true,
			requests: view.Finding{Kind: view.FindingRequests, Resource: resource},
			stale:    view.Finding{Kind: view.FindingStaleWrites, Resource: resource},
			racing:   view.Finding{Kind: view.FindingRacingWrites, Resource: resource},
			suspects: view.Finding{Kind: view.FindingSuspectedDuplicates, Resource: resource},
			warnings: view.Finding{Kind: view.FindingAPIWarnings, Resource: resource},
		}
	}
	counters := c.resources[resource]
	counters.copies = nil
	return counters
}

// retire drops the counters of resources that are no longer watched or asked for, such as deleted CRDs.
// Those with stale writes or dropped fields stay for as long as they are a warning.
func (c *counts) retire(now time.Time, judged []view.ResourceState) {
	for _, state := range judged {
		// A cache that is kept by lists alone may have met the cap, and must not lack a 0 for its stale writes.
		mayBeCapped := c.onlyRead >= maxOnlyRead && len(c.resources) < maxResources
		switch counters := c.resources[state.Resource]; {
		case counters != nil && !counters.onlyRead:
			counters.judgedAt = now
		case counters != nil || mayBeCapped:
			c.of(state.Resource).judgedAt = now
		}
	}
	maps.DeleteFunc(c.resources, func(_ view.Resource, r *resourceCounts) bool {
		idle := now.Sub(pace.Later(r.judgedAt, r.requests.Last))
		return !r.judgedAt.IsZero() && idle > retiredLife && r.stale.Warnings(now)+r.suspects.Warnings(now)+r.warnings.Warnings(now) == 0
	})
}

// startSeries adds a 0 for each way in which a verb can fail, so that a rate shows the first failure.
func startSeries(finding *view.Finding, verb string) {
	for _, result := range []view.RequestResult{view.RequestOK, view.RequestDenied, view.RequestFailed} {
		finding.Add(0, verb, string(result))
	}
}

// verbLabel bounds the label's values, since a request that is not for a resource has its method for a verb.
func verbLabel(verb string) string {
	known := []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "post", "put"}
	if i := slices.Index(known, verb); i >= 0 {
		return known[i]
	}
	return "other"
}

func (c *counts) addRequest(r *requests.Request, o *outcome) {
	var resource view.Resource
	if r.WellFormed {
		resource = r.GroupResource()
	}
	countersOf := c.of
	if r.Verb == "get" || r.Verb == "list" {
		countersOf = c.ofRead
	}
	finding := &countersOf(resource).requests
	startSeries(finding, verbLabel(r.Verb))
	if r.Verb == "watch" {
		startSeries(finding, "list") // an informer that streams its list falls back to this
	}
	finding.Add(1, verbLabel(r.Verb), string(o.result))
	finding.Last = pace.Later(finding.Last, r.Began)
	if o.unreadable {
		c.unreadable++
	}
}

func (c *counts) addWrite(v verdict) {
	if v.kind == "" {
		return
	}
	counters := c.of(v.id.resource)
	finding := &counters.stale
	if v.racing {
		finding = &counters.racing
	}
	finding.Add(1, string(v.kind))
	finding.Last = pace.Later(finding.Last, v.began)
	if !v.racing {
		finding.Examples = withExample(finding.Examples, v.example())
	}
}

func (c *counts) addSuspect(v verdict) {
	finding := &c.of(v.id.resource).suspects
	finding.Add(1)
	finding.Last = pace.Later(finding.Last, v.began)
	finding.Examples = withExample(finding.Examples, v.example())
}

func (v verdict) example() view.Example {
	return view.Example{Key: v.id.key, Time: v.began, Verb: v.verb, Kind: string(v.kind), Behind: v.behind, Note: v.note}
}

// withExample keeps the latest examples first. Room is made at the cost of the commonest kind, so that a
// flood of refusals does not push out the one write that did harm.
func withExample(examples []view.Example, latest view.Example) []view.Example {
	examples = slices.Insert(examples, 0, latest)
	if len(examples) <= view.MaxExamples {
		return examples
	}
	perKind := map[string]int{}
	drop := 0
	for i, example := range examples {
		perKind[example.Kind]++
		if perKind[example.Kind] >= perKind[examples[drop].Kind] {
			drop = i
		}
	}
	return slices.Delete(examples, drop, drop+1)
}

// AppendFindings adds copies of the subject's counters and loops to a list. It must be called several times
// a second, since it also moves the search for loops and duplicates on.
func (rec *Recorder) AppendFindings(findings []view.Finding, now time.Time, window time.Duration) []view.Finding {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	duplicates, suspects := rec.duplicates.settle(now)
	for _, duplicate := range duplicates {
		rec.counts.addWrite(duplicate)
	}
	for _, suspect := range suspects {
		rec.counts.addSuspect(suspect)
	}
	loops := slices.Concat(rec.retries.find(now, window), rec.echoes.find(now, window), rec.rounds.find(now, window))
	slices.SortFunc(loops, func(a, b loop) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.key, b.key)) })

	findings = append(findings, rec.skipped())
	for _, resource := range view.SortedResources(rec.counts.resources) {
		counters := rec.counts.resources[resource]
		findings = append(findings, counters.reported()...)
		if counters.showsWrites() {
			findings = append(findings, loopFinding(resource, loops))
		}
	}
	return findings
}

func (rec *Recorder) skipped() view.Finding {
	dropped, _ := rec.dropped()
	c := rec.counts
	finding := view.Finding{Kind: view.FindingSkippedRequests}
	add := func(count uint64, reason view.SkipReason) {
		if count > 0 {
			finding.Add(count, string(reason))
		}
	}
	add(c.unreadable, view.SkipUnreadable)
	add(dropped, view.SkipOverload)
	ofLoops := rec.echoes.skipped + rec.rounds.skipped + rec.retries.skipped
	add(c.uncounted+c.forgotten+rec.episodes.skipped+ofLoops+rec.duplicates.skipped, view.SkipLimit)
	return finding
}

func loopFinding(resource view.Resource, loops []loop) view.Finding {
	finding := view.Finding{Kind: view.FindingLooping, Resource: resource}
	keys := map[string]bool{} // an object can be in several kinds of loop
	for _, l := range loops {
		if l.resource != resource || keys[l.key] {
			continue
		}
		keys[l.key] = true
		note := "each change prompts the next"
		if l.refused {
			note = "always refused, from the same outdated version"
		}
		if len(finding.Examples) < view.MaxExamples {
			finding.Examples = append(finding.Examples, view.Example{Key: l.key, Time: l.since, Verb: l.verb, PerMinute: l.perMinute, Note: note})
		}
	}
	if len(keys) > 0 {
		finding.Add(uint64(len(keys)))
	}
	return finding
}
