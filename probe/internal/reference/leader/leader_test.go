package leader

import (
	"net/http"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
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
		if got := *f.State(time.Time{}).Leader; got != step.want {
			t.Errorf("at %d s: %+v, want %+v", step.second, got, step.want)
		}
	}
}

func TestUnreadableLeaseProvesNothing(t *testing.T) {
	f := &Follower{identities: []string{"us"}}
	f.term.observe(record{Holder: "them", Seconds: 15}, time.Unix(1000, 0))
	for _, second := range []int64{30, 61} {
		f.term.lose(time.Unix(1000+second, 0), time.Minute)
		if got := *f.State(time.Time{}).Leader; got.Known || got.Standby != (second <= 60) {
			t.Errorf("after %d s: %+v", second, got)
		}
	}
}

func TestWhoHoldsTheLease(t *testing.T) {
	for _, c := range []struct {
		pod, holder   string
		ours, sibling bool
	}{
		{"ctl", "ctl", true, false},
		{"ctl", "ctl_4f9c", true, false},
		{"ctl", "ctl-2_4f9c", false, false},
		{"ctl", "ctl-2", false, false},
		{"ctl", "ctl-b_4f9c", false, false},
		{"ctl", "ctl-12345678-9abc-4def-8123-456789abcdef", true, false},
		{"ctl-1", "ctl-10_x", false, true},
		{"cm-7d9f-aaaaa", "cm-7d9f-aaaaa-external-cert-manager-controller", true, true},
		{"cm-7d9f-aaaaa", "cm-7d9f-bbbbb-external-cert-manager-controller", false, true},
		{"flux-shard1-5c4b-aaaaa", "flux-7d9f-bbbbb_1f-2e", false, false},
		{"flux-0", "flux-shard1-0_1f", false, false},
	} {
		if ours, sibling := holds(c.pod, c.holder), isSibling(c.pod, c.holder); ours != c.ours || sibling != c.sibling {
			t.Errorf("%+v: ours %v, sibling %v", c, ours, sibling)
		}
	}
}

func TestGuessedLeaseCountsOnlyOnEvidence(t *testing.T) {
	f := &Follower{lease: spec.Lease{Guessed: true}}
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	read := func(second, renewed int) {
		f.take(record{Holder: "a", Seconds: 15, Renewed: at(renewed).Format(time.RFC3339)}, nil, at(second), time.Minute)
	}
	read(100, 0)
	if got := f.State(at(0)); got != (State{Pending: true}) {
		t.Errorf("after one reading: %+v", got)
	}
	read(130, 0)
	if got := f.State(at(0)); got != (State{Abandoned: true}) {
		t.Errorf("never renewed: %+v", got)
	}
	if got := f.State(at(60)); got != (State{}) {
		t.Errorf("left over, with work done since: %+v", got)
	}
	read(140, 140)
	read(170, 140)
	if got := f.State(at(141)).Leader; got == nil || !got.Known || got.Live {
		t.Errorf("renewed, and then abandoned: %+v", got)
	}
	if got := f.State(at(170)); got != (State{}) {
		t.Errorf("abandoned for another Lease: %+v", got)
	}
}

func TestAGuessedLeaseThatCannotBeReadIsNotTakenForAbsent(t *testing.T) {
	for name, c := range map[string]struct {
		code             int
		identities       []string
		pending, problem bool
	}{
		"absent":                  {code: http.StatusNotFound},
		"throttled":               {code: http.StatusTooManyRequests, pending: true},
		"forbidden to a sidecar":  {code: http.StatusForbidden, identities: []string{"pod"}},
		"forbidden, from outside": {code: http.StatusForbidden, problem: true},
	} {
		f := &Follower{lease: spec.Lease{Guessed: true}, identities: c.identities}
		f.take(record{}, &kube.StatusError{Code: c.code}, time.Unix(1000, 0), time.Minute)
		if got := f.State(time.Time{}); got.Pending != c.pending || (got.Err != nil) != c.problem || got.Leader != nil {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
