package tap

import (
	"os"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

func TestTheStartOfTheSubjectFollowsTheKeyToAnotherFolder(t *testing.T) {
	before := spec.Tap{Dir: t.TempDir()}
	after := spec.Tap{Dir: before.Dir, StateDir: t.TempDir()}
	expectSaved := func(want time.Time) {
		t.Helper()
		if got := findEarlierRun(after).began; !got.Equal(want) {
			t.Errorf("the next tap would take %s for the start, want %s", got, want)
		}
	}
	run := findEarlierRun(before)
	first := time.Unix(1e9, 0)
	run.widenStart(&witness.Report{Started: first})

	check(t, os.WriteFile(keyPath(after), nil, 0o600))
	run.followKey(after)
	expectSaved(first)

	second := first.Add(time.Hour)
	run.widenStart(&witness.Report{Started: second})
	expectSaved(second)
}
