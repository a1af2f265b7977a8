package tap

import (
	"testing"
	"time"
)

func TestANewProcessIsCountedThoughItsFirstCallIsNotMultiplexed(t *testing.T) {
	left := time.Now()
	cases := map[string]struct {
		firstFromNothing bool
		secondAfter      time.Duration
		wantNew          bool
	}{
		"both start from nothing":          {firstFromNothing: true, secondAfter: time.Second, wantNew: true},
		"the first goes on from a version": {firstFromNothing: false, secondAfter: time.Second},
		"the second comes much later":      {firstFromNothing: true, secondAfter: 2 * startupTime},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			seen := traffic{presence: presence{process: 1, left: left}}
			first := &call{began: left.Add(100 * time.Millisecond)}
			seen.countProcess(first, c.firstFromNothing)
			seen.countProcess(&call{request: request{multiplexed: true}, began: first.began.Add(c.secondAfter)}, true)

			if isNew := seen.process == 2; isNew != c.wantNew {
				t.Fatalf("%d processes", seen.process)
			}
			if c.wantNew && !seen.started.Equal(first.began) {
				t.Errorf("it started at %s, and its first call was at %s", seen.started, first.began)
			}
		})
	}
}
