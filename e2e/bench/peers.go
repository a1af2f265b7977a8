package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// figures are one contender's at one size.
type figures struct{ sync, peak, relistPeak, cpu, scrapeKiB, scrapeMS series }

// race is the comparison at one size.
type race struct {
	*bench
	cluster                *cluster.Cluster
	store                  *store
	ksm, informer, subject string // paths
	largest                bool
	results                map[string]*figures
}

func (b *bench) peers(t rig.T) {
	b.progress("building")
	rig.Stalewatch(t)
	r := &race{bench: b, ksm: b.installKSM(t), informer: rig.Build(t, "e2e/bench/informer", "informer"), subject: rig.Helper(t, "hooked")}
	r.cluster = cluster.Start(t, cluster.Options{})
	r.store = openStore(t, r.cluster)
	version, err := r.cluster.Kube.Discovery().ServerVersion()
	rig.Check(t, err)

	out := table{{"ConfigMaps", "Program", "Peak RSS, MiB", "Through a relist", "CPU a change, µs", "Start to synced, s", "Scrape, KiB", "Scrape, ms"}}
	var smallest map[string]*figures
	for i, size := range b.sizes {
		r.store.fill(r.cluster, size)
		r.largest, r.results = i == len(b.sizes)-1, map[string]*figures{ksm: {}, informer: {}, shadow: {}, tap: {}, hook: {}}
		for repeat := range b.repeats {
			b.progress("%s ConfigMaps, run %d of %d", thousands(size), repeat+1, b.repeats)
			b.within(t, r.run)
		}
		for _, name := range []string{ksm, informer, shadow, tap, hook} {
			f := r.results[name]
			out = append(out, []string{
				thousands(size), name, f.peak.show("%.0f"), f.relistPeak.show("%.0f"), f.cpu.show("%.0f"), f.sync.show("%.2f"),
				f.scrapeKiB.show("%.0f"), f.scrapeMS.show("%.1f"),
			})
		}
		if i == 0 {
			smallest = r.results
		}
	}
	out.print(fmt.Sprintf("Beside the peers (kube-apiserver %s; median and range of %d)", version.GitVersion, b.repeats))
	r.judge(smallest)
}

func (r *race) judge(smallest map[string]*figures) {
	f, at := r.results, " at "+thousands(r.sizes[len(r.sizes)-1])
	peak := func(name string) float64 { return f[name].relistPeak.median() }
	r.atMost("Peak RSS"+at+", shadow alone", "%.0f MiB", peak(shadow), 58)
	r.atMost("Peak RSS"+at+" over kube-state-metrics', shadow alone", "%.3f", peak(shadow)/f[ksm].peak.median(), 1.0/10)
	r.atMost("The same with the tap", "%.3f", peak(tap)/f[ksm].peak.median(), 1.0/7)
	r.atMost("The same with the hook", "%.3f", peak(hook)/f[ksm].peak.median(), 1.0/7)
	r.atMost("CPU a change over kube-state-metrics', shadow alone", "%.2f", f[shadow].cpu.median()/f[ksm].cpu.median(), 0.5)
	r.atMost("The same with the tap", "%.2f", f[tap].cpu.median()/f[ksm].cpu.median(), 0.8)
	r.atMost("Time to first verdict over the informer's sync", "%.2f", f[shadow].sync.median()/f[informer].sync.median(), 1.2)
	if len(r.sizes) > 1 {
		growth := at + " over that at " + thousands(r.sizes[0])
		r.atMost("Scrape size"+growth, "%.2f", f[tap].scrapeKiB.median()/smallest[tap].scrapeKiB.median(), 1.1)
		r.atMost("Scrape time"+growth, "%.2f", f[tap].scrapeMS.median()/smallest[tap].scrapeMS.median(), 1.5)
	}
}

func (r *race) run(t rig.T) {
	all := r.start(t)
	ours := all[2:]

	changes := r.changes
	if !r.largest {
		changes /= 4
	}
	before := map[*contender]time.Duration{}
	for _, c := range all {
		awaitRest(c.Process)
		before[c] = c.CPUTime()
	}
	profiled := r.profile(t, ours, "cpu", fmt.Sprint("profile?seconds=", max(changes/r.rate, 1)))
	r.store.update(changes, r.rate)
	// Watches keep order, so whoever has this last object has had every change.
	r.store.growTo(r.store.ours + 1)
	for _, c := range all[1:] {
		c.await(t, r.store.total())
	}
	awaitRest(all[0].Process)
	for _, c := range all {
		f := r.results[c.name]
		f.cpu = append(f.cpu, float64((c.CPUTime()-before[c]).Microseconds())/float64(changes))
	}
	profiled()
	all[0].await(t, r.store.total())

	for _, c := range all {
		f := r.results[c.name]
		if c.url != "" {
			kib, ms := scrape(t, c.url, map[bool]int{true: 1, false: 31}[c.name == ksm])
			f.scrapeKiB, f.scrapeMS = append(f.scrapeKiB, kib), append(f.scrapeMS, ms)
		}
		f.peak = append(f.peak, c.PeakMiB())
	}
	if !r.largest {
		return
	}
	// The peers are spared the relist, which could only raise their peaks.
	all[0].Kill()
	all[1].Kill()
	r.store.forceRelist(r.cluster)
	for _, c := range ours {
		await(t, c.Process, shows(c.url, sw.AtLeast("shadow_relists_total", configMaps, 1)))
		c.await(t, r.store.total())
		r.results[c.name].relistPeak = append(r.results[c.name].relistPeak, c.PeakMiB())
	}
	r.profile(t, ours, "heap", "heap?gc=1")()
}

// start brings up the contenders one after another, so that each start has the machine to itself.
func (r *race) start(t rig.T) []*contender {
	admin, n := r.cluster.Admin, r.store.total()
	var flags []string
	if r.profiles != "" {
		flags = []string{"--web.pprof"}
	}
	timed := func(start func() *contender) *contender {
		began := time.Now()
		c := start()
		c.await(t, n)
		r.results[c.name].sync = append(r.results[c.name].sync, time.Since(began).Seconds())
		return c
	}
	peer := startKSM(t, r.ksm, admin)
	peer.await(t, n)
	all := []*contender{
		peer,
		timed(func() *contender { return startInformer(t, r.informer, admin) }),
		timed(func() *contender {
			return startStalewatch(t, shadow, "", admin, append(flags, "--resource=configmaps")...)
		}),
	}

	// One typed controller serves both: it talks through one sidecar, and reports to the other.
	socket := filepath.Join(t.TempDir(), "hook.sock")
	hooked := startStalewatch(t, hook, "cached", admin, append(flags, "--hook.socket="+socket)...)
	tapped, via := startTap(t, admin, flags...)
	rig.Start(t, rig.Command{
		Path: r.subject, Args: []string{"--kubeconfig=" + via.Kubeconfig(t), "--client=typed"}, Env: []string{"STALEWATCH_HOOK_SOCKET=" + socket},
	})
	tapped.await(t, n)
	hooked.await(t, n)
	return append(all, tapped, hooked)
}

// profile starts taking a profile of each contender, if asked to, and returns a wait for them.
func (r *race) profile(t rig.T, of []*contender, kind, page string) (wait func()) {
	var group sync.WaitGroup
	if r.profiles == "" || !r.largest {
		return group.Wait
	}
	rig.Check(t, os.MkdirAll(r.profiles, 0o755))
	for _, c := range of {
		group.Go(func() {
			profile, err := rig.Page(nil, c.url+"/debug/pprof/"+page)
			if err == nil {
				words := strings.Fields(c.name)
				err = os.WriteFile(filepath.Join(r.profiles, words[len(words)-1]+"."+kind+".pprof"), []byte(profile), 0o644)
			}
			if err != nil {
				t.Errorf("%s profile: %v", kind, err)
			}
		})
	}
	return group.Wait
}
