package writes

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

func TestTheAnswerToAWriteInformsOnlyItsReconcile(t *testing.T) {
	// The cache holds version 5. Versions 6 and 7 were made in seconds 1 and 2, and the patch comes in second 20.
	uid := ledger.Fingerprint("uid")
	written := func(version string, at int) sighting {
		return sighting{version: version, uid: uid, at: second(at), writtenAt: second(at)}
	}
	read := func(version string, at int) sighting {
		return sightingByRead(&wire.Object{Version: version, UID: "uid"}, second(at))
	}
	for name, c := range map[string]struct {
		answers   []sighting
		notCached bool
		want      view.WriteKind
		behind    time.Duration
	}{
		"an old write":                    {answers: []sighting{written("7", 2)}, want: view.WriteOverwrote, behind: 19 * time.Second},
		"a read, and then an old write":   {answers: []sighting{read("6", 1), written("7", 2)}, want: view.WriteOverwrote, behind: 18 * time.Second},
		"an old write, and a recent noop": {answers: []sighting{written("7", 2), written("7", 16)}},
		"an old write, and then a read":   {answers: []sighting{written("7", 2), read("7", 3)}},
		"an old read":                     {answers: []sighting{read("7", 3)}},
		"an old write, and no copy":       {answers: []sighting{written("7", 2)}, notCached: true},
	} {
		cached := caches.CachedObject{Grace: 5 * time.Second}
		cached.Lacked = []ledger.Lacked{{Version: "6", Seen: second(1)}, {Version: "7", Seen: second(2)}}
		if !c.notCached {
			cached.Held = ledger.State{Version: "5", UID: uid}
		}
		var shown sighting
		for _, answer := range c.answers {
			shown = shown.merge(answer)
		}
		patch := &write{began: second(20), code: 200, answer: ledger.State{Version: "8", UID: uid}}
		k := knowledgeOf(patch.began, &cached.ObjectDiff, shown.remembered(patch.began, &cached))
		if got := kindOf(patch, &k); got != c.want || k.behind(patch.began) != c.behind {
			t.Errorf("%s: got %q, %s behind", name, got, k.behind(patch.began))
		}
	}
}
