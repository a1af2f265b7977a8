package leader

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func TestLeaseIsTimedOnOurOwnClock(t *testing.T) {
	f := &Follower{identities: []string{"ctl-1"}}
	for _, step := range []struct {
		second          int64
		holder, renewed string
		want            view.Leader
	}{
		{0, "ctl-10_x", "1999", view.Leader{Standby: true}}, // one reading shows no renewal
		{5, "ctl-10_x", "2000", view.Leader{Known: true, Live: true, Standby: true}},
		{25, "ctl-10_x", "2000", view.Leader{Known: true, Live: true, Standby: true}},
		{26, "ctl-10_x", "2000", view.Leader{Known: true}},
		{30, "ctl-1_y", "2001", view.Leader{Known: true, Live: true}},
		{31, "", "2002", view.Leader{Known: true, Live: true}}, // released, and a successor is due
		{37, "", "2002", view.Leader{Known: true}},
	} {
		f.term.observe(record{Holder: step.holder, Seconds: 15, Renewed: step.renewed}, time.Unix(1000+step.second, 0))
		step.want.Holder = step.holder
		if got, _ := f.State(); got != step.want {
			t.Errorf("at %d s: %+v, want %+v", step.second, got, step.want)
		}
	}
}

func TestUnreadableLeaseProvesNothing(t *testing.T) {
	f := &Follower{identities: []string{"us"}}
	f.term.observe(record{Holder: "them", Seconds: 15}, time.Unix(1000, 0))
	for _, second := range []int64{30, 61} {
		f.term.lose(time.Unix(1000+second, 0), time.Minute)
		if got, _ := f.State(); got.Known || got.Standby != (second <= 60) {
			t.Errorf("after %d s: %+v", second, got)
		}
	}
}
