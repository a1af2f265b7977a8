package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// suite names some Go benchmarks.
type suite struct{ dir, pattern, times string }

// tapDelay measures what the tap costs the traffic.
func (b *bench) tapDelay(t rig.T) {
	figure := b.runSuites(t, "The tap's delay", suite{"e2e/tap", "EventLatency|ListThroughput|RestartGap", "1x"})
	b.atMost("Latency that the tap adds at the 99th percentile", "%.2f ms", figure("EventLatency added-p99-ms"), 1)
	for _, list := range []string{"json/0s", "protobuf/0s", "json/50ms", "protobuf/50ms"} {
		kept := figure("ListThroughput/" + list + " kept-%")
		what := "List throughput kept through the tap: " + strings.Replace(list, "/", ", round trip of ", 1)
		b.verdict(what, fmt.Sprintf("%.0f%%", kept), "at least 80%", kept >= 80)
	}
}

// writeDelay measures what the tap adds to a write.
func (b *bench) writeDelay(t rig.T) {
	figure := b.runSuites(t, "The tap's delay to a write", suite{"e2e/writes", "WriteLatency", "1x"})
	for _, write := range []string{"1KiB/json", "1KiB/protobuf", "1MiB/json", "1MiB/protobuf"} {
		what := "Latency that the tap adds to a write at the 99th percentile: " + strings.Replace(write, "/", " of ", 1)
		b.atMost(what, "%.2f ms", figure("WriteLatency/"+write+" added-p99-ms"), 1)
	}
}

// runSuites prints every figure, and returns a way to find one by "benchmark unit".
func (b *bench) runSuites(t rig.T, title string, suites ...suite) (figure func(name string) float64) {
	out := table{{"Benchmark", "Figures"}}
	figures := map[string]float64{}
	line := regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.+)$`)
	for _, c := range suites {
		b.progress("the benchmarks in %s", c.dir)
		test := exec.Command("go", "test", "-run=^$", "-bench="+c.pattern, "-benchtime="+c.times, ".")
		test.Dir = filepath.Join(rig.Root(t), c.dir)
		output, err := test.CombinedOutput()
		if err != nil {
			b.t.Errorf("%s: %v\n%s", c.dir, err, output)
		}
		for _, match := range line.FindAllStringSubmatch(string(output), -1) {
			var shown []string
			for words := strings.Fields(match[2]); len(words) >= 2; words = words[2:] {
				figures[match[1]+" "+words[1]], _ = strconv.ParseFloat(words[0], 64)
				shown = append(shown, words[0]+" "+words[1])
			}
			out = append(out, []string{filepath.Base(c.dir) + ": " + match[1], strings.Join(shown, ", ")})
		}
	}
	out.print(title)

	return func(name string) float64 {
		value, ok := figures[name]
		if !ok {
			t.Fatalf("no benchmark gave %q", name)
		}
		return value
	}
}

// goBenchmarks runs the benchmarks that live beside the hook and the evidence report.
func (b *bench) goBenchmarks(t rig.T) {
	figure := b.runSuites(t, "Go benchmarks",
		suite{"probe/hook", ".", "7x"}, suite{"exporter/internal/evidencereport", "Summarise/shuffled", "1x"})
	worst := func(unit string) float64 { return max(figure("Event/typed "+unit), figure("Event/unstructured "+unit)) }
	b.atMost("Delay that the hook adds to an event, the worst case", "%.0f ns", worst("added-delay-ns/event"), 2000)
	b.atMost("CPU that the hook adds to an event, the worst case", "%.0f ns", worst("added-cpu-ns/event"), 2000)
	b.atMost("CPU that the hook adds to a cached Get", "%.0f ns", figure("Get added-cpu-ns/get"), 100)
	b.atMost("CPU that the hook adds to a reconcile", "%.0f ns", figure("Reconcile added-cpu-ns/reconcile"), 5000)
	b.atMost("Peak RSS to summarise 90 days of shuffled logs", "%.0f MiB", figure("Summarise/90_days_shuffled peak-MiB"), 256)
	b.atMost("Time to summarise 90 days over that for 9", "%.1f", figure("Summarise/90_days_shuffled ns/op")/figure("Summarise/9_days_shuffled ns/op"), 12)
}
