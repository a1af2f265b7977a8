// Command bench measures stalewatch beside its peers, and prints Markdown with a verdict on each
// target. It reads /proc, so it needs Linux. docs/performance.md has the method.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

type options struct {
	sizes                             []int
	repeats, changes, rate, synthetic int
	clusterObjects, fitting, tooMany  int
	idle, fleetIdle                   time.Duration
	profiles                          string
}

// bench is one run.
type bench struct {
	options
	t       rig.T
	began   time.Time
	targets table
}

type part struct {
	name string
	run  func(*bench, rig.T)
}

func main() {
	parts := []part{
		{"peers", (*bench).peers},
		{"synthetic", (*bench).million},
		{"limit", (*bench).underLimit},
		{"scopes", (*bench).manyScopes},
		{"growth", (*bench).scopeCost},
		{"idle", (*bench).idleLoad},
		{"delay", (*bench).tapDelay},
		{"quiet", (*bench).tenScopes},
		{"fights", (*bench).fightCost},
		{"writes", (*bench).writeDelay},
		{"cluster", (*bench).wholeCluster},
		{"fleet", (*bench).fleet},
		{"go", (*bench).goBenchmarks},
	}
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	var o options
	chosen := pflag.StringSlice("parts", names, "what to measure")
	pflag.IntSliceVar(&o.sizes, "sizes", []int{1000, 10_000, 100_000}, "peers: numbers of ConfigMaps")
	pflag.IntVar(&o.repeats, "repeats", 3, "peers: runs at each size")
	pflag.IntVar(&o.changes, "changes", 20_000, "peers: updates in a run at the largest size; the others get a quarter")
	pflag.IntVar(&o.rate, "rate", 1000, "peers: updates a second")
	pflag.IntVar(&o.synthetic, "synthetic", 1_000_000, "synthetic: objects, and stalled changes")
	pflag.IntVar(&o.clusterObjects, "cluster-objects", 100_000, "cluster, fleet: custom objects, spread over 500 CRDs")
	pflag.IntVar(&o.fitting, "fitting", 500_000, "limit: objects that must stay fresh in 128 MiB")
	pflag.IntVar(&o.tooMany, "too-many", 2_000_000, "limit: objects that must be shed")
	pflag.DurationVar(&o.idle, "idle", 90*time.Second, "idle: how long requests are counted")
	pflag.DurationVar(&o.fleetIdle, "fleet-idle", 330*time.Second, "fleet: how long requests are counted; the default holds one search for controllers")
	pflag.StringVar(&o.profiles, "profiles", "", "peers, scopes, growth: folder for CPU and heap profiles of stalewatch; profiling skews the figures")
	pflag.Parse()
	slices.Sort(o.sizes)

	rig.Main("bench", func(t rig.T) {
		if runtime.GOOS != "linux" {
			t.Fatalf("the benchmarks read /proc, and so need Linux")
		}
		if len(o.sizes) == 0 || min(o.sizes[0], o.repeats, o.changes/4, o.rate, o.synthetic/100, o.fitting, o.tooMany, o.clusterObjects/clusterKinds/10, int(min(o.idle, o.fleetIdle)/time.Second)) < 1 {
			t.Fatalf("a size, count, rate or time is too small: see --help")
		}
		for _, name := range *chosen {
			if !slices.Contains(names, name) {
				t.Fatalf("--parts has %q; choose among %s", name, strings.Join(names, ", "))
			}
		}
		b := &bench{options: o, t: t, began: time.Now(), targets: table{{"Target", "Measured", "Allowed", "Result"}}}
		fmt.Printf("%s, %d cores, load %s at the start, %s.\n", procField("/proc/cpuinfo", "model name"), runtime.NumCPU(), loadAverage(), runtime.Version())
		for _, p := range parts {
			if slices.Contains(*chosen, p.name) {
				b.within(t, func(t rig.T) { p.run(b, t) })
			}
		}
		b.targets.print("Targets")
	})
}

// within runs f, and ends all that it started.
func (b *bench) within(parent rig.T, f func(rig.T)) {
	scope := rig.NewScope("bench", os.Stderr)
	parent.Cleanup(scope.Close) // for an interrupt
	defer scope.Close()
	rig.Check(parent, scope.Do(func() { f(scope) }))
}

func (b *bench) progress(format string, args ...any) {
	b.t.Logf("[%s] %s", time.Since(b.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// atMost records a target. The format shows both the measure and its bound.
func (b *bench) atMost(what, format string, measured, bound float64) {
	b.verdict(what, fmt.Sprintf(format, measured), "at most "+fmt.Sprintf(format, bound), measured <= bound)
}

func (b *bench) verdict(what, measured, allowed string, pass bool) {
	b.targets = append(b.targets, []string{what, measured, allowed, map[bool]string{true: "pass", false: "**miss**"}[pass]})
}

// table is a head and its rows.
type table [][]string

func (t table) print(title string) {
	fmt.Printf("\n### %s\n\n", title)
	for i, row := range t {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Println(strings.Repeat("|---", len(row)) + "|")
		}
	}
}
