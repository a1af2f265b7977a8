package writes

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// family is one owner and its children, and a subject whose cache gets the children only when it is told to.
type family struct {
	*duplicates
	clock           time.Time
	version         int
	owner           caches.CachedObject
	made            []creation
	cached          int      // how many of made the cache has
	unseen          objectID // a child that the reference has not seen yet
	found, suspects []verdict
}

func newFamily() *family {
	f := &family{clock: epoch, version: 1}
	f.owner.Held = ledger.State{Version: "1", UID: ledger.Fingerprint("owner")}
	lacks := func(id objectID, _ time.Time) (time.Duration, bool) {
		return time.Second, f.cached < len(f.made) && id != f.unseen
	}
	f.duplicates = newDuplicates(f, lacks, func(string) []view.Resource { return []view.Resource{{Name: "others"}, widget.resource} })
	return f
}

func (f *family) CachedObject(resource view.Resource, key string) caches.CachedObject {
	if (objectID{resource, key}) == widget {
		return f.owner
	}
	return caches.CachedObject{}
}

func (f *family) nextVersion() string {
	f.version++
	return strconv.Itoa(f.version)
}

func (f *family) wait(span time.Duration) {
	f.clock = f.clock.Add(span)
	found, suspects := f.settle(f.clock)
	f.found = append(f.found, found...)
	f.suspects = append(f.suspects, suspects...)
}

func (f *family) create(body uint64) {
	f.wait(time.Millisecond)
	version := f.nextVersion()
	c := creation{
		id: objectID{view.Resource{Name: "pods"}, "ns/a-" + version}, version: version, family: 1, body: body,
		owner: wire.Owner{Kind: "Widget", Name: "a", UID: "owner"}, began: f.clock, answered: f.clock,
	}
	f.created(c)
	f.made = append(f.made, c)
}

// play takes one letter for each step.
func (f *family) play(steps string) {
	deleted := 0
	for _, step := range steps {
		switch step {
		case 'c': // create a child
			f.create(1)
		case 'u': // create one that is unlike any other
			f.create(uint64(f.version) + 1)
		case '.':
			f.wait(500 * time.Millisecond)
		case 'n': // the reference is slow to see the newest child
			f.unseen = f.made[len(f.made)-1].id
		case '_':
			f.wait(time.Minute)
		case '1': // the watch brings one child
			f.arrived(f.made[f.cached].id, f.made[f.cached].version)
			f.cached++
		case 'w': // the watch brings the children
			for ; f.cached < len(f.made); f.cached++ {
				f.arrived(f.made[f.cached].id, f.made[f.cached].version)
			}
		case 'd', 'f': // delete the newest child, as it was made or after it has finished
			deleted++
			c := f.made[len(f.made)-deleted]
			if step == 'f' {
				c.version = f.nextVersion()
			}
			f.deleted(c.id, c.version, f.clock)
		case 's', 'S': // write the owner's status; with S the event overtakes the answer
			f.wait(time.Millisecond)
			f.owner.Held.Version = f.nextVersion()
			if step == 'S' {
				f.arrived(widget, f.owner.Held.Version)
			}
			f.owners.statusWritten(widget, f.clock)
			f.owners.addHarmless(widget, f.owner.Held.Version)
			f.arrived(widget, f.owner.Held.Version)
		case 'e': // the owner is edited
			f.owner.Held.Version = f.nextVersion()
			f.arrived(widget, f.owner.Held.Version)
		case 'r': // it is edited, and a relist brings that
			f.owner.Held.Version = f.nextVersion()
		case 'l': // it is edited, and the cache lacks that
			f.owner.Lacked = append(f.owner.Lacked, ledger.Lacked{Version: f.nextVersion()})
		case 'x': // it is in no cache
			f.owner = caches.CachedObject{}
		}
	}
	f.wait(batchPause)
}

func TestOnlyRepeatedCreatesThatEndAsSurplusAreDuplicates(t *testing.T) {
	for name, c := range map[string]struct {
		steps string
		want  int
	}{
		"nine for three":                    {"ccc.ccc.ccc.wdddddd", 6},
		"the reference is a moment late":    {"cccnscccnscccwdddddd", 6},
		"four for two":                      {"ccsccswdd", 2},
		"after a batch that did not fit":    {"c.c.c.....wdd_ccsccswdd", 2},
		"deleted in two goes":               {"cccscccscccswddd...ddd", 6},
		"one for each reconcile":            {"cscScscs11dwdd", 3},
		"a watch that is held for minutes":  {"cc_cc__wdd", 2},
		"after an earlier scaling":          {"cw_ecc.cc.wdd", 2},
		"the cache had some by then":        {"ccc.ccc.c.wdddd", 4},
		"one for each tick of a timer":      {"c.c.c.c.11dwdd", 3},
		"a slow request within a reconcile": {"c.ccscccswddd", 3},

		"one burst":                                    {"cccccc.wddd", 0},
		"one burst through a rate limiter":             {"c.c.c.c.c.wddd", 0},
		"paced, and then two are not wanted":           {"cscscscswdd", 0},
		"paced in pairs, and three are not wanted":     {"cc.cc.wddd", 0},
		"a slow start, and then some are not wanted":   {"c.cc.cccc.wddd", 0},
		"paced, and over before the cache had any":     {"c.c.c.....wdd", 0},
		"paced, and kept for some reconciles":          {"cc.cc.w........dd", 0},
		"paced, and going on though the cache has one": {"c.c.1c.c.c.c.wddddd", 0},
		"it waits for its cache":                       {"ccc.wccc.wddd", 0},
		"children that differ":                         {"uu.uu.wdd", 0},
		"paced, and then one is wanted":                {"c.c.c.wdd", 0},
		"none is deleted":                              {"ccsccsw", 0},
		"all are deleted":                              {"ccsccswdddd", 0},
		"deleted much later":                           {"ccsccsw_dd", 0},
		"deleted once finished":                        {"ccsccswff", 0},
		"scaled down":                                  {"ccsccswedd", 0},
		"scaled down before the repeat":                {"ccesccswdd", 0},
		"scaled down, and seen by relist":              {"ccsccswrdd", 0},
		"scaled down, and read live":                   {"ccsccswldd", 0},
		"the owner is gone":                            {"ccsccswxdd", 0},
		"the owner is not watched":                     {"xcc.cc.wdd", 0},
	} {
		f := newFamily()
		f.play(c.steps)
		if len(f.found) != c.want || c.want > 0 && !strings.HasSuffix(f.found[0].note, " too many for Widget ns/a") {
			t.Errorf("%s: want %d, got %+v", name, c.want, f.found)
		}
	}
}

func TestWhatFitsACarefulControllerTooIsOnlySuspected(t *testing.T) {
	for name, c := range map[string]struct {
		steps string
		want  int
	}{
		"one for each retry":                           {"c.c.c.c.1..w_", 3},
		"they differ, and the surplus is deleted":      {"uu.uu.wdd", 2},
		"one at a time, and deleted once all are seen": {"c.c.c.wdd", 2},
		"two each time":                                {"cc.cc.cc.w_", 4},

		"too few to tell":                   {"c.c.w_", 0},
		"over before the cache had any":     {"c.c.c.c......w_", 0},
		"going on though the cache has one": {"c.c.1c.c.c.w_", 0},
		"a slow start":                      {"c.cc.cccc.w_", 0},
		"scaled up":                         {"c.ec.ec.w_", 0},
		"deleted, and so duplicated":        {"cc.cc.cc.wdddd_", 0},
		"they differ, and are all kept":     {"u.u.u.u.w_", 0},
	} {
		f := newFamily()
		f.play(c.steps)
		if len(f.suspects) != c.want || c.want > 0 && !strings.HasSuffix(f.suspects[0].note, " Widget ns/a") {
			t.Errorf("%s: want %d, got %+v", name, c.want, f.suspects)
		}
	}
}

func TestBatchesAreBoundedAndForgotten(t *testing.T) {
	f := newFamily()
	for n := range 2 * maxChildren {
		f.created(creation{id: objectID{key: strconv.Itoa(n)}, family: uint64(n) + 2, owner: wire.Owner{Name: strconv.Itoa(n)}, answered: epoch})
		f.owners.addHarmless(widget, strconv.Itoa(n))
	}
	if len(f.children) != maxChildren || f.skipped != maxChildren || len(f.owners.harmless.recent) > maxHashes {
		t.Errorf("%d children are kept, and %d skipped", len(f.children), f.skipped)
	}
	f.play("_c.c.c.11dwd")
	f.wait(2 * batchLife)
	if left := len(f.batches) + len(f.children) + len(f.owners.owners); len(f.found) != 2 || left > 0 {
		t.Errorf("after a flood, %d duplicates are found and %d records left", len(f.found), left)
	}
}
