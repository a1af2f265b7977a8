package fights

import (
	"testing"
	"time"
)

func TestAFightEndsOnlyAfterAPauseUnlikeItsOwn(t *testing.T) {
	start := time.Unix(1e9, 0)
	for name, c := range map[string]struct{ round, stillGoing, over time.Duration }{
		"fast":                       {round: time.Second, stillGoing: 10 * time.Second, over: 20 * time.Second},
		"a sync that is soon undone": {round: time.Minute, stillGoing: 2 * time.Minute, over: 4 * time.Minute},
	} {
		o := &object{}
		var last time.Time
		for i := range 4 {
			last = start.Add(time.Duration(i) * c.round)
			o.add(move{at: last, to: "a", fields: []field{uidField}}, time.Hour)
			o.add(move{at: last.Add(time.Millisecond), to: "b", fields: []field{uidField}}, time.Hour)
		}
		going, over := o.describe("key", start, last.Add(c.stillGoing)), o.describe("key", start, last.Add(c.over))
		if going.Ended || !over.Ended || !over.Since.Equal(start) {
			t.Errorf("%s: %+v, and later %+v", name, going, over)
		}
	}
}
