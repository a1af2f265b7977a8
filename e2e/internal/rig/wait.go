package rig

import "time"

// Patience is the usual deadline. It is long because it is only ever reached by a failing test.
const Patience = 90 * time.Second

// A wait asks often at first. Later it keeps the pace at which stalewatch judges, since many tests wait at
// once, and their scrapes would take the processors from what they wait for.
const (
	shortestPoll = 100 * time.Millisecond
	longestPoll  = 250 * time.Millisecond
)

// Eventually waits up to Patience for check to return nil.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within waits up to limit for check to return nil.
func Within(t T, limit time.Duration, what string, check func() error) {
	t.Helper()
	began := time.Now()
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > limit {
			t.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(min(shortestPoll+time.Since(began)/10, longestPoll))
	}
}

// Always stops t if check returns an error at any time during span.
func Always(t T, span time.Duration, what string, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(longestPoll) {
		elapsed := time.Since(start)
		if err := check(); err != nil {
			t.Fatalf("expected %s for %s, but after %s: %v", what, span, elapsed.Round(time.Millisecond), err)
		}
		if elapsed >= span {
			return
		}
	}
}
