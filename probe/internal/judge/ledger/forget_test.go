package ledger

import (
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// listUpTo lists objects named after their versions, from 1.
func listUpTo(ref *Reference, newest int) {
	ref.BeginList()
	for n := 1; n <= newest; n++ {
		ref.Item(strconv.Itoa(n), State{Version: strconv.Itoa(n), UID: 1}, Stamp{})
	}
	ref.EndList(strconv.Itoa(newest), Stamp{})
}

func TestAForgottenCacheIsBlamedOnlyForWhatIsBeyondItsPosition(t *testing.T) {
	for name, joinsLate := range map[string]bool{"there before": false, "joins later": true} {
		ref, cache := NewReference(), NewCache(func(view.Lag) {})
		listUpTo(ref, 2)
		if !joinsLate {
			ref.Follow(cache, time.Time{})
		}
		ref.Forget()
		if joinsLate {
			ref.Follow(cache, time.Time{})
		}
		contents := NewTable()
		contents.Put("1", State{Version: "1", UID: 1}, 0)
		cache.Replace(contents, "2", time.Time{})
		cache.Put("3", State{Version: "3", UID: 1}, "3", 0, time.Time{})
		if !cache.Forgotten() || cache.Held()+ref.Objects().Len() != 0 {
			t.Fatalf("%s: %d and %d objects are kept", name, cache.Held(), ref.Objects().Len())
		}
		listUpTo(ref, 4)
		if cache.Forgotten() || !cache.resumed || len(cache.diffs) != 1 || cache.diffs["4"] == nil {
			t.Errorf("%s: resumed is %v, and the differences are %v", name, cache.resumed, cache.diffs)
		}
	}
}

func TestOneListCannotFillTheMemoryWithDifferences(t *testing.T) {
	const objects = 20_000
	for _, subjectListsLast := range []bool{false, true} {
		ref, cache := NewReference(), NewCache(func(view.Lag) {})
		ref.Full = func() bool { return true }
		ref.Follow(cache, time.Time{})
		listUpTo(ref, 1)
		if !subjectListsLast {
			cache.Replace(NewTable(), "1", time.Time{})
		}
		listUpTo(ref, objects)
		if subjectListsLast {
			cache.Replace(NewTable(), "1", time.Time{})
		}
		if !cache.Forgotten() || len(cache.diffs) > objects/4 {
			t.Errorf("%d differences are kept", len(cache.diffs))
		}
	}
}
