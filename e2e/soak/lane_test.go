package soak_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// lane is one controller with its sidecar and its own way to the API server.
type lane struct {
	t      *testing.T
	name   string
	random *rand.Rand
	// mortal sidecars get restarted. The others run throughout, so that growth shows.
	mortal     bool
	runtime    bool // the controller is built on controller-runtime
	stages     []string
	proxy      *fault.Proxy
	sidecar    *sw.Stalewatch
	controller *sample.Controller
	subject    fault.Match

	active      []activeFault
	liftedAt    time.Time
	restUntil   time.Time
	sidecarAway bool
	serverAway  bool
	startedAt   time.Time // of the controller
	diary       []string
	rightUntil  map[string]time.Time // by object

	sidecarRestartedAt time.Time

	lacking   time.Time // the oldest change that the last look found lacking
	overdueAt time.Time // when the cache may last have been beyond the limit
	// disturbedAt is when the reference was last under a fault, and soundSince when it was first seen
	// verified after that. It is zero until then.
	disturbedAt, soundSince time.Time
	episodes                float64
	fresh                   bool
	quietTill               time.Time // one false verdict is reported once
	outcomes                map[outcome]int
	caught                  bool
	faults                  int
	usage                   []usage
}

func startLane(t *testing.T, c *cluster.Cluster, objects *cluster.Objects, witness string, mortal, runtime bool, random *rand.Rand) *lane {
	l := &lane{t: t, name: witness, random: random, mortal: mortal, runtime: runtime, proxy: fault.Start(t, c), outcomes: map[outcome]int{}}
	l.rightUntil = map[string]time.Time{}
	if mortal {
		l.name += "-restarted"
	}
	if runtime {
		l.name += "-runtime"
	}
	access, dir := l.proxy.For(c.Admin), t.TempDir()
	flags := []string{"--subject=" + l.name, "--max-staleness=" + limit.String()}
	options := sample.Options{Watch: []*cluster.Objects{objects}, Unsynced: !runtime}
	if witness == "tap" {
		address := rig.Address(t)
		l.sidecar = sw.Start(t, access, append(flags, "--tap.listen-address="+address, "--tap.dir="+dir)...)
		l.stages, options.Program = []string{"delivered"}, sample.ClientGo
		if runtime {
			options.Program = sample.Runtime
		}
		access = c.Admin.Via("https://"+address, filepath.Join(dir, "ca.crt"))
	} else {
		socket := filepath.Join(dir, "hook.sock")
		l.sidecar = sw.Start(t, access, append(flags, "--hook.socket="+socket)...)
		l.stages, options.Program, options.Env = []string{"cached", "handled"}, "hooked", []string{"STALEWATCH_HOOK_SOCKET=" + socket}
		if !runtime {
			options.Flags = []string{"--client=typed"}
		}
	}
	l.subject = fault.Match{Agent: options.Program}
	l.controller = sample.Start(t, access, options)
	l.startedAt, l.liftedAt = time.Now(), time.Now()
	return l
}

func (l *lane) restartSidecar() {
	l.sidecar.Restart()
	l.sidecarRestartedAt = time.Now()
}

func (l *lane) note(format string, args ...any) {
	l.diary = append(l.diary, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// look compares the sidecar's verdicts with the controller's true cache. The scrape comes first:
// whatever the cache has lacked for long afterwards, it lacked then too.
func (l *lane) look(w *truth) {
	began := time.Now()
	var m sw.Metrics
	if !l.sidecarAway {
		m = l.sidecar.Metrics()
	}
	key, lacking := w.oldestLacking(l.t, l.controller.Cache(w.objects), l.rightUntil, began)
	if !lacking.IsZero() && lacking.Before(l.startedAt) {
		lacking = l.startedAt
	}
	now := time.Now()
	// A machine that held up this look held up the sidecar as well.
	slack := tolerance + now.Sub(began)
	for _, since := range []time.Time{l.lacking, lacking} {
		if !since.IsZero() && now.Sub(since) > limit-slack {
			l.overdueAt = now
		}
	}
	l.lacking, l.fresh = lacking, !l.sidecarAway
	l.noteReference(m, now)
	if l.sidecarAway {
		return
	}
	// After an outage the subject is given the limit anew, so both must have lasted that long.
	provable := !lacking.IsZero() && !l.soundSince.IsZero() && min(began.Sub(lacking), began.Sub(l.soundSince)) > limit+slack
	blameless := began.Sub(l.overdueAt) > slack
	for _, stage := range l.stages {
		view := sw.View("configmaps", stage)
		verdict := m.Verdict(view)
		overdue := !lacking.IsZero() && began.Sub(lacking) > limit
		l.outcomes[outcome{overdue: overdue, verdict: verdict, cause: m.Cause(view), underFault: l.disturbedAt.Equal(now)}]++
		l.caught = l.caught || verdict == "stale"
		l.fresh = l.fresh && verdict == "fresh"
		switch {
		case verdict == "fresh" && !lacking.IsZero() && began.Sub(lacking) > limit+slack:
			l.fail("false fresh at %s: the cache has lacked a change to %s for %s", stage, key, began.Sub(lacking))
		case verdict != "stale" && provable:
			l.fail("%s at %s, with a sound reference: the cache has lacked a change to %s for %s", verdict, stage, key, began.Sub(lacking))
		case verdict == "stale" && blameless:
			l.fail("false stale at %s: the cache was last overdue at %s", stage, l.overdueAt.Format("15:04:05.000"))
		}
	}
	// A view is absent while its controller has no watch, and comes back with its count.
	if episodes, present := m.Value("episodes_total", sw.View("configmaps", l.stages[0])); present {
		if episodes > l.episodes && blameless {
			l.fail("a false episode between two scrapes")
		}
		l.episodes = episodes
	}
	if state := m.Verdict(sw.View("configmaps", l.stages[0])) + " " + m.Cause(sw.View("configmaps", l.stages[0])); !l.lastSaid(state) {
		l.note("verdict %s", state)
	}
	// A view stays fresh for a while after the reference has failed, and some series are left out until that is back.
	if l.fresh && len(l.active) == 0 && m.Sum("shadow_up", nil) > 0 {
		l.usage = append(l.usage, usageOf(m))
	}
}

// noteReference follows since when stalewatch has had every means to see the cluster.
func (l *lane) noteReference(m sw.Metrics, now time.Time) {
	if l.serverAway || slices.ContainsFunc(l.active, func(f activeFault) bool { return f.onReference }) {
		l.disturbedAt = now
	}
	verified := time.UnixMilli(int64(1000 * m.Sum("shadow_last_verified_timestamp_seconds", sw.Resource("configmaps"))))
	switch {
	case m.Sum("shadow_up", sw.Resource("configmaps")) == 0 || !verified.After(l.disturbedAt), l.awaitsFirstRequest(m, now):
		l.soundSince = time.Time{}
	case l.soundSince.IsZero():
		l.soundSince = now
	}
}

// awaitsFirstRequest reports whether a tap has just restarted, and says that its controller has not come back yet.
// One that is backing off then looks like one that has exited, so neither can be proven stale.
func (l *lane) awaitsFirstRequest(m sw.Metrics, now time.Time) bool {
	const longestBackoff = 75 * time.Second // a little more than client-go's
	return m.Cause(sw.View("configmaps", "delivered")) == "witness_down" && now.Sub(l.sidecarRestartedAt) < longestBackoff
}

func (l *lane) lastSaid(state string) bool {
	for i := len(l.diary) - 1; i >= 0; i-- {
		if _, said, ok := strings.Cut(l.diary[i], " verdict "); ok {
			return said == state
		}
	}
	return false
}

func (l *lane) fail(format string, args ...any) {
	if time.Now().Before(l.quietTill) {
		return
	}
	l.quietTill = time.Now().Add(2 * limit)
	l.note(format, args...)
	_, report := l.sidecar.Get("/api/v1/report")
	l.t.Errorf("%s:\n%s\n%.2500s", l.name, strings.Join(l.diary[max(len(l.diary)-16, 0):], "\n"), strings.Join(strings.Fields(report), " "))
}
