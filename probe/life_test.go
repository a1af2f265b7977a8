package probe

import (
	"errors"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/workload"
)

func TestWhatAWorkloadMeansBesideOtherSigns(t *testing.T) {
	now := time.Unix(1e9, 0)
	down := workload.State{Known: true, Wanted: 1, Read: now, DownSince: now.Add(-time.Hour)}
	with := func(change func(*workload.State)) workload.State {
		state := down
		change(&state)
		return state
	}
	justDown := func(s *workload.State) { s.DownSince = now.Add(-time.Second) }
	restarting := with(justDown)
	restarting.WasReady = true
	zero := with(func(s *workload.State) { s.Wanted = 0 })
	ownPod := with(func(s *workload.State) { s.OneOfMany = true })
	before, since := now.Add(-2*time.Hour), now.Add(-30*time.Minute)
	for name, c := range map[string]struct {
		state  workload.State
		others otherSigns
		want   view.Cause
	}{
		"ready":                        {state: workload.State{Known: true, Wanted: 2, Ready: 1}},
		"unreadable":                   {state: workload.State{Err: errors.New("403")}},
		"not read yet":                 {state: workload.State{Pending: true}, want: view.CauseStarting},
		"deleted":                      {state: workload.State{Gone: true, Err: errors.New("404")}, want: view.CauseNoSignOfLife},
		"restarting":                   {state: restarting},
		"never seen ready":             {state: with(justDown), want: view.CauseNoSignOfLife},
		"down":                         {down, otherSigns{lastWrite: before}, view.CauseNotRunning},
		"crashes after each write":     {down, otherSigns{lastWrite: since, leads: true}, view.CauseNotRunning},
		"a guess, down":                {down, otherSigns{guessed: true, lastWrite: before}, view.CauseNotRunning},
		"a guess, and it wrote since":  {down, otherSigns{guessed: true, lastWrite: since}, view.CauseNoSignOfLife},
		"a guess, and it leads":        {down, otherSigns{guessed: true, leads: true}, ""},
		"our pod, of unknown siblings": {ownPod, otherSigns{guessed: true}, view.CauseNoSignOfLife},
		"scaled to zero":               {zero, otherSigns{lastWrite: before}, view.CauseScaledToZero},
		"at zero, and runs elsewhere":  {zero, otherSigns{leads: true}, ""},
		"at zero, and ran elsewhere":   {zero, otherSigns{lastWrite: since}, view.CauseNoSignOfLife},
	} {
		if got := workloadGap(c.state, time.Minute, c.others); got.Cause != c.want {
			t.Errorf("%s: %+v, want %q", name, got, c.want)
		}
	}
}
