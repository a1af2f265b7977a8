package writes

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// world is one object on an API server, a real ledger, and a subject whose knowledge is simply a place in
// the object's history.
type world struct {
	random    *rand.Rand
	now       time.Time
	history   []revision
	delivered int // the index of the last revision that the watch has brought
	known     int // the index of the last that the subject has had in any way
	reference *ledger.Reference
	cache     *ledger.Cache
	object    sighting
	list      sighting
	// told is false while the subject's last knowledge of a replacement came from a list, which keeps no UID.
	told bool
}

type revision struct {
	version, uid string // uid is empty for a deletion
	at           time.Time
}

func (r revision) state() ledger.State {
	if r.uid == "" {
		return ledger.State{}
	}
	return ledger.State{Version: r.version, UID: ledger.Fingerprint(r.uid)}
}

func newWorld(seed uint64) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), history: []revision{{version: "1"}},
		reference: ledger.NewReference(), cache: ledger.NewCache(func(view.Lag) {}), told: true,
	}
	w.reference.Follow(w.cache, w.now)
	w.reference.EndList("1", ledger.Stamp{Seen: w.now})
	w.cache.Replace(ledger.NewTable(), "1", w.now)
	return w
}

func (w *world) current() revision { return w.history[len(w.history)-1] }

func (w *world) commit(uid string) revision {
	r := revision{version: strconv.Itoa(len(w.history) + 1), uid: uid, at: w.now}
	w.history = append(w.history, r)
	w.reference.Event("key", r.state(), r.version, ledger.Stamp{Seen: w.now})
	return r
}

func (w *world) newUID() string { return fmt.Sprint("uid-", len(w.history)) }

func (w *world) foreignChange() {
	switch {
	case w.current().uid == "":
		w.commit(w.newUID())
	case w.random.IntN(3) == 0:
		w.commit("")
	default:
		w.commit(w.current().uid)
	}
}

func (w *world) deliver() {
	if w.delivered == len(w.history)-1 {
		return
	}
	w.delivered++
	r := w.history[w.delivered]
	w.cache.Put("key", r.state(), r.version, 0, w.now)
	w.told = w.told || w.delivered >= w.known
	w.known = max(w.known, w.delivered)
}

func (w *world) get() {
	shown := sighting{version: w.current().version, uid: w.current().state().UID, at: w.now}
	if w.current().uid == "" {
		shown = sighting{absentAt: w.now}
	}
	w.object = w.object.merge(shown)
	w.known = len(w.history) - 1
	w.told = true
}

func (w *world) liveList() {
	w.list = w.list.merge(sighting{version: w.current().version, at: w.now})
	w.told = w.told && !slices.ContainsFunc(w.history[w.known+1:], func(r revision) bool { return r.uid == "" }) && w.history[w.known].uid != ""
	w.known = len(w.history) - 1
}

// write makes an apply, or an update from the version that the subject knows. It returns the kind and
// age that the judge gives, and those that the model does.
func (w *world) write(conditional bool) (got, want view.WriteKind, gotBehind, wantBehind time.Duration) {
	believed, actual := w.history[w.known], w.current()
	lacks := w.known < len(w.history)-1
	if lacks {
		wantBehind = w.now.Sub(w.history[w.known+1].at)
	}
	cached, _ := w.cache.DiffOf("key")
	sent := &write{began: w.now, code: http.StatusOK, replaces: conditional}
	if conditional {
		sent.carried = wire.Preconditions{Version: believed.version, UID: believed.uid}
	}
	k := knowledgeOf(w.now, &cached, w.object, w.list, sighting{version: sent.carried.Version})

	switch {
	case conditional && lacks:
		sent.code, want = http.StatusConflict, view.WriteRefused
	case actual.uid == "" && believed.uid != "":
		want = view.WriteRevived
	case actual.uid != "" && believed.uid != "" && actual.uid != believed.uid:
		want = view.WriteHitReplacement
	case actual.uid != "" && lacks:
		want = view.WriteOverwrote
	}
	if sent.accepted() {
		w.now = w.now.Add(time.Millisecond)
		uid := actual.uid
		if uid == "" {
			uid, sent.created = w.newUID(), true
		}
		sent.answer = w.commit(uid).state()
		w.get()
	}
	return kindOf(sent, &k), want, k.behind(sent.began), wantBehind
}

func TestEveryWriteGetsTheKindAndAgeThatAModelGivesIt(t *testing.T) {
	seen := map[view.WriteKind]int{}
	for seed := range uint64(2000) {
		w := newWorld(seed)
		for step := range 40 {
			w.now = w.now.Add(2 * shadowLag)
			switch n := w.random.IntN(12); {
			case n < 4:
				w.foreignChange()
			case n < 7:
				w.deliver()
			case n == 7:
				w.get()
			case n == 8:
				w.liveList()
			default:
				told := w.told
				got, want, gotBehind, wantBehind := w.write(n == 9 && w.history[w.known].uid != "")
				seen[got]++
				// Without the UID, a write may get a later kind or none, and never blame that is not due.
				milder := !told && (want == view.WriteRevived && got == "" || want == view.WriteHitReplacement && got == view.WriteOverwrote)
				if got != want && !milder || gotBehind != wantBehind {
					t.Fatalf("seed %d, step %d: got %q %s behind, want %q %s behind", seed, step, got, gotBehind, want, wantBehind)
				}
			}
		}
	}
	for _, kind := range append(view.RacingKinds(), "") {
		if seen[kind] < 100 {
			t.Errorf("only %d writes were of kind %q", seen[kind], kind)
		}
	}
}

func TestPreconditionsAndStatusCodes(t *testing.T) {
	held, other := ledger.Fingerprint("held"), ledger.Fingerprint("other")
	outdated := knowledge{holds: held, lacked: []ledger.Lacked{{Version: "6"}}, current: ledger.State{Version: "6", UID: held}}
	deleted := knowledge{holds: held, lacked: []ledger.Lacked{{Version: "6", Deletion: true}}}
	replaced := knowledge{holds: held, lacked: append(deleted.lacked, ledger.Lacked{Version: "7"}), current: ledger.State{Version: "7", UID: other}}
	version, uid := wire.Preconditions{Version: "5"}, wire.Preconditions{UID: "held"}
	for name, c := range map[string]struct {
		write write
		knows knowledge
		want  view.WriteKind
	}{
		"a taken name":                    {write{code: 409}, outdated, ""},
		"a field of another manager":      {write{code: 409, carried: version, ownershipConflict: true}, outdated, ""},
		"a pod that is already bound":     {write{code: 409, carried: uid}, outdated, ""},
		"a delete of the old UID":         {write{code: 409, carried: uid, deletes: true}, replaced, view.WriteRefused},
		"a patch with the old UID":        {write{code: 422, carried: uid}, replaced, view.WriteRefused},
		"an invalid object":               {write{code: 422, carried: wire.Preconditions{Version: "5", UID: "held"}}, outdated, ""},
		"a failed test of the version":    {write{code: 422, carried: wire.Preconditions{Version: "5", Tests: true}}, outdated, view.WriteRefused},
		"a failed test of another field":  {write{code: 422, carried: wire.Preconditions{Tests: true}}, outdated, ""},
		"an update of a deleted object":   {write{code: 404, carried: version}, deleted, view.WriteRefused},
		"a plain patch of a deleted one":  {write{code: 404}, deleted, ""},
		"a forbidden update":              {write{code: 403, carried: version}, outdated, ""},
		"a patch whose test held":         {write{code: 200, carried: wire.Preconditions{Tests: true}}, outdated, ""},
		"a patch whose UID held":          {write{code: 200, carried: uid}, outdated, ""},
		"an update with only a UID":       {write{code: 200, carried: uid, replaces: true}, outdated, view.WriteOverwrote},
		"an eviction of the replacement":  {write{code: 201, deletes: true}, replaced, view.WriteHitReplacement},
		"an update that creates the name": {write{code: 201, carried: version, created: true, answer: ledger.State{UID: other}}, deleted, view.WriteRevived},
	} {
		if got := kindOf(&c.write, &c.knows); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyAVersionFromBeforeTheWriteProvesANoOp(t *testing.T) {
	began := time.Unix(100, 0)
	before, after := began.Add(-time.Second), began.Add(time.Second)
	held := ledger.State{Version: "5", UID: 1}
	for name, c := range map[string]struct {
		write  write
		cached ledger.ObjectDiff
		last   sighting
		want   bool
	}{
		"the version sent":            {write: write{carried: wire.Preconditions{Version: "5"}}, want: true},
		"the version held":            {cached: ledger.ObjectDiff{Held: held, LastReceived: before}, want: true},
		"another writer's":            {cached: ledger.ObjectDiff{Lacked: []ledger.Lacked{{Version: "5", Seen: before}}}, want: true},
		"the last answer's":           {last: sighting{version: "5", at: before}, want: true},
		"its own event came first":    {cached: ledger.ObjectDiff{Held: held, LastReceived: after}},
		"the shadow had it first":     {cached: ledger.ObjectDiff{Lacked: []ledger.Lacked{{Version: "5", Seen: after}}}},
		"a concurrent read had it":    {last: sighting{version: "5", at: after}},
		"the last finalizer has gone": {write: write{carried: wire.Preconditions{Version: "5"}, terminating: true}},
	} {
		c.write.began, c.write.answer = began, held
		if got := changedNothing(&c.write, &c.cached, c.last); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
