package shadow

import (
	"testing"
	"time"
)

func TestBacklogIsNotTakenForRecentChanges(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	for name, c := range map[string]struct {
		check   pendingCheck
		beats   []int64
		now     int64
		version string
		want    bool
	}{
		"between checks":           {now: 20},
		"during a prompt check":    {check: pendingCheck{at(27), "50", at(27)}, now: 29, version: "51"},
		"older than a check":       {check: pendingCheck{at(27), "50", at(27)}, now: 29, version: "50", want: true},
		"while a check hangs":      {check: pendingCheck{began: at(27)}, now: 29, want: true},
		"with no check for long":   {now: 59, want: true},
		"with a steady beat":       {beats: []int64{9, 10}, now: 10},
		"on waking":                {beats: []int64{1}, now: 10, want: true},
		"just after the next beat": {beats: []int64{1, 10}, now: 10, want: true},
	} {
		s := &Shadow{pool: &Pool{}, verified: at(0), pending: c.check}
		for _, beat := range c.beats {
			s.pool.Beat(at(beat))
		}
		if got := s.mayBeBacklog(c.version, at(c.now)); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestABurstAfterSilenceMayBeLate(t *testing.T) {
	for gap, want := range map[time.Duration]bool{50 * time.Microsecond: true, 5 * time.Millisecond: false} {
		var r burstDetector
		now := time.Unix(1000, 0)
		r.note(now)
		var doubt time.Duration
		for i := range 3 {
			doubt = r.note(now.Add(3*time.Second + time.Duration(i)*gap))
		}
		if doubt >= 3*time.Second != want {
			t.Errorf("events %v apart: doubt %v", gap, doubt)
		}
		if doubt := r.note(now.Add(4 * time.Second)); doubt != 0 {
			t.Errorf("a later event has doubt %v", doubt)
		}
	}
}
