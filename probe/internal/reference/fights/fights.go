// Package fights finds objects in which the same thing keeps coming back: a field to a manager, a field to a
// value, or a deleted object to its name. Each such return is a move, and three equal moves within the window
// are a fight. It needs only watch events, and reads no clock.
//
// Most changes leave ownership as it was, and cost one hash. Field sets are kept only for an object whose
// hash differs from that of its previous change, and values are hashed only for a bounded sample.
package fights

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// Limits for the whole process.
const (
	// maxBytes caps the field sets and moves, and maxObjectBytes the managedFields of one object.
	maxBytes       = 4 << 20
	maxObjectBytes = 128 << 10
	// sweepBytes is the growth after which objects with no recent move are let go, all but candidateBytes of
	// them. Most have only gained a manager, as every new Pod does.
	sweepBytes     = 256 << 10
	candidateBytes = 1 << 20
)

// uidField stands for the whole object in a re-creation.
var uidField = field{path: "metadata.uid"}

// Detector holds the memory that all scopes share. The zero value is off.
type Detector struct {
	window  atomic.Int64
	skipped atomic.Uint64

	mu         sync.Mutex
	marks      recentMarks
	values     valueReturns
	scopes     map[*Scope]bool // those that hold objects
	bytes      int
	stores     uint64
	swept      time.Time
	sweptBytes int              // what the last sweep left
	owners     []wire.Ownership // reused
}

// SetWindow gives the longest window that anyone will ask about. Zero turns detection off.
func (d *Detector) SetWindow(window time.Duration) { d.window.Store(int64(window)) }

// Skipped counts the changes of ownership that were left out, for lack of memory or as unreadable.
func (d *Detector) Skipped() uint64 { return d.skipped.Load() }

// Scope is the detector's view of one stream of events.
type Scope struct {
	detector *Detector
	seed     maphash.Seed
	exempt   bool
	objects  map[string]*object
}

// Scope starts to look at a resource. Leases and Events change hands by design, and are passed over.
func (d *Detector) Scope(resource view.Resource) *Scope {
	return &Scope{detector: d, seed: maphash.MakeSeed(), exempt: resource.IsRoutine()}
}

// Close frees what the scope holds, and makes it pass over further events.
func (s *Scope) Close() {
	s.detector.mu.Lock()
	defer s.detector.mu.Unlock()
	s.exempt = true
	s.drop(func(*object) bool { return true })
}

// Observe takes an event that happened no earlier than at.
func (s *Scope) Observe(key string, event *wire.Event, at time.Time) {
	d := s.detector
	window := time.Duration(d.window.Load())
	// Each replica removes the canary when it stops.
	if window == 0 || strings.HasPrefix(event.Object.Name, "stalewatch-canary-") {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.exempt {
		return
	}
	id := s.idOf(key)
	returned := d.values.observe(id, event, at)
	before, known := d.marks.get(id)
	remember := func(m mark) { d.skipped.Add(uint64(d.marks.put(id, m, at, window))) }
	asDeleted := func() mark { return markOf(maphash.String(seed, event.Object.UID)) | deleted }
	if event.Type == wire.Deleted {
		remember(asDeleted())
		if o := s.objects[key]; o != nil {
			o.deletedAt = at
		}
		return
	}
	owners, err := event.Object.AppendOwners(d.owners[:0])
	d.owners = owners
	defer clear(owners) // they alias the stream's buffer
	if err != nil {
		d.skipped.Add(1)
		return
	}
	now := markOf(fingerprint(owners))
	wasDropped := before&dropped != 0
	before &^= dropped
	if wasDropped && before == now && len(returned) == 0 {
		remember(now | dropped)
		return
	}
	remember(now)
	o := s.objects[key]
	switch {
	case known && before&deleted != 0:
		// With the same UID it only left the scope's selectors for a while.
		if before != asDeleted() {
			s.recreated(key, owners, at, window)
		}
	case known && before == now, !known && o == nil:
	case o == nil:
		if o = s.admit(key, owners, at, window); o != nil {
			if wasDropped && event.Type == wire.Modified {
				d.skipped.Add(1) // we no longer have the owners to compare with
			}
			o.earlier = before
			s.store(key, o, owners, at)
		}
	default:
		s.reowned(key, o, owners, now, at, window)
	}
	if len(returned) > 0 {
		s.setBack(key, returned, owners, at, window)
	}
}

// setBack takes fields that have returned to an earlier value.
func (s *Scope) setBack(key string, fields []field, owners []wire.Ownership, at time.Time, window time.Duration) {
	o := s.admit(key, owners, at, window)
	if o == nil || o.changedHandsAt(at) {
		return // a change of hands is already a move, and names both managers
	}
	o.add(move{at: at, to: soleManager(owners, fields[0].path), fields: fields}, window)
	s.store(key, o, owners, at)
}

func (s *Scope) idOf(key string) uint32 { return uint32(maphash.String(s.seed, key)) }

func (s *Scope) recreated(key string, owners []wire.Ownership, at time.Time, window time.Duration) {
	o := s.admit(key, owners, at, window)
	if o == nil {
		return
	}
	m := move{at: at, fields: []field{uidField}}
	if len(owners) > 0 {
		m.to = clip(string(owners[0].Manager))
	}
	if o.isRemadeAsInAFight(at) {
		o.add(m, window)
	}
	o.remadeAt = at
	s.store(key, o, owners, at)
}

func (s *Scope) reowned(key string, o *object, owners []wire.Ownership, fingerprint mark, at time.Time, window time.Duration) {
	moves := movesBetween(o.owners, owners)
	if o.earlier == fingerprint {
		// This undoes the change that made us keep the object, so that one moved the same fields.
		for _, m := range moves {
			o.add(move{at: o.changed, from: m.to, to: m.from, fields: m.fields}, window)
		}
	}
	o.earlier = deleted // which no fingerprint equals
	for _, m := range moves {
		m.at = at
		o.add(m, window)
	}
	s.store(key, o, owners, at)
}

// admit returns the object's record, or nil if there is no room for one.
func (s *Scope) admit(key string, owners []wire.Ownership, at time.Time, window time.Duration) *object {
	d := s.detector
	if o := s.objects[key]; o != nil {
		return o
	}
	if d.bytes > d.sweptBytes+sweepBytes || at.Sub(d.swept) > window {
		d.sweep(at, window)
	}
	// A quarter is kept free for the moves of those that are already in.
	if d.bytes+sizeOf(owners) > maxBytes*3/4 {
		d.skipped.Add(1)
		return nil
	}
	return &object{earlier: deleted}
}

// sweep lets go of the objects with no move in the window, except those that have waited longest for their
// next change. When managers go over many objects in turn, those are the next to be taken back.
func (d *Detector) sweep(at time.Time, window time.Duration) {
	since := at.Add(-window)
	type candidate struct {
		*object
		scope *Scope
		key   string
	}
	var candidates []candidate
	for scope := range d.scopes {
		for key, o := range scope.objects {
			if !o.movedSince(since) && o.changed.After(since) {
				candidates = append(candidates, candidate{o, scope, key})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.stored, b.stored) })
	bytesLeft := candidateBytes
	unwanted := map[*object]bool{}
	for _, c := range candidates {
		bytesLeft -= c.size
		if bytesLeft < 0 {
			unwanted[c.object] = true
			d.marks.flag(c.scope.idOf(c.key), dropped)
		}
	}
	for scope := range d.scopes {
		scope.drop(func(o *object) bool { return unwanted[o] || !o.changed.After(since) })
	}
	d.swept, d.sweptBytes = at, d.bytes
}

// store keeps the object with its present owners, or lets it go if that would pass a limit.
func (s *Scope) store(key string, o *object, owners []wire.Ownership, at time.Time) {
	d := s.detector
	d.bytes -= o.size
	o.setOwners(owners)
	o.changed = at
	d.stores++
	o.stored = d.stores
	o.size = o.weigh(key)
	if o.size > maxObjectBytes || d.bytes+o.size > maxBytes {
		delete(s.objects, key)
		d.skipped.Add(1)
		return
	}
	if s.objects == nil {
		s.objects = map[string]*object{}
	}
	if d.scopes == nil {
		d.scopes = map[*Scope]bool{}
	}
	d.bytes += o.size
	d.scopes[s] = true
	s.objects[key] = o
}

func (s *Scope) drop(unwanted func(*object) bool) {
	for key, o := range s.objects {
		if unwanted(o) {
			s.detector.bytes -= o.size
			delete(s.objects, key)
		}
	}
	if len(s.objects) == 0 {
		s.objects = nil
		delete(s.detector.scopes, s)
	}
}

// Contested counts the objects that were fought over within the window, and describes the busiest. The
// scopes are of one resource, and may overlap. bursts counts those among them that were only briefly so.
func (d *Detector) Contested(scopes []*Scope, window time.Duration, now time.Time) (finding, bursts view.Finding) {
	d.mu.Lock()
	defer d.mu.Unlock()
	since := now.Add(-window)
	contested := map[string]*object{}
	for _, s := range scopes {
		for key, o := range s.objects {
			if o.thirdLast.After(since) {
				contested[key] = o
			}
		}
	}
	if len(contested) == 0 {
		return view.NewFinding(view.FindingContested, 0), view.NewFinding(view.FindingBursts, 0)
	}
	keys := slices.SortedFunc(maps.Keys(contested), func(a, b string) int {
		return cmp.Or(cmp.Compare(contested[b].count, contested[a].count), cmp.Compare(a, b))
	})
	// A busy fight that is over must not hide one that goes on.
	var going, ended []string
	for _, key := range keys {
		if contested[key].hasEnded(now) {
			ended = append(ended, key)
		} else {
			going = append(going, key)
		}
	}
	keys = slices.Concat(going, ended)
	finding = view.NewFinding(view.FindingContested, uint64(len(keys)))
	for _, key := range keys[:min(len(keys), view.MaxExamples)] {
		finding.Examples = append(finding.Examples, contested[key].describe(key, since, now))
	}
	brief := uint64(0)
	for _, o := range contested {
		if !o.movedSince(o.began.Add(window / 5)) {
			brief++
		}
	}
	return finding, view.NewFinding(view.FindingBursts, brief)
}
