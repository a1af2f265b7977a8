package evidencereport

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

var benchDays = flag.Int("evidence.days", 90, "days of logs in the larger benchmarks")

// generate writes a summary a minute of 50 resources. The instance is new each week, and each
// resource stalls once a day.
func generate(w io.Writer, minutes []int) error {
	const resources, day, week = 50, 24 * 60, 7 * 24 * 60
	quiet := []evidence.Span{{ToMS: 60_000, Verdict: view.Fresh, MaxMS: 262}}
	stalled := []evidence.Span{
		{ToMS: 10_000, Verdict: view.Fresh, Rising: true},
		{FromMS: 10_000, ToMS: 30_000, Verdict: view.Stale, Cause: view.CauseWatchSilent, MinMS: 10_000, MaxMS: 10_000, Rising: true},
		{FromMS: 30_000, ToMS: 60_000, Verdict: view.Fresh, MaxMS: 262},
	}
	// Encoding would take a third of the time measured, so each view's two forms are encoded once.
	var forms [resources][2][]byte
	for i := range forms {
		for j, spans := range [][]evidence.Span{quiet, stalled} {
			forms[i][j], _ = json.Marshal(evidence.Coverage{
				View:    evidence.View{Group: "example.com", Resource: fmt.Sprint("widgets", i), Stage: view.StageDelivered, Witness: view.WitnessTap},
				LimitMS: 10_000, Spans: spans, Lags: evidence.Lags{Changes: 12, WorstLagMS: 4},
			})
		}
	}
	out := bufio.NewWriterSize(w, 64<<10)
	for _, minute := range minutes {
		from := epoch.Add(time.Duration(minute) * time.Minute)
		fmt.Fprintf(out, `{"stalewatch_evidence":1,"type":"summary","time":%q,"cluster":"prod","instance":"ctl-%d","run":"r","seq":%d,"subject":"ctl","summary":{"from":%q,"views":[`,
			from.Add(time.Minute).Format(time.RFC3339), minute/week, minute%week+1, from.Format(time.RFC3339))
		for i, form := range forms {
			if minute%day == 20*i {
				form[0] = form[1]
			}
			fmt.Fprintf(out, "%s%s", strings.Repeat(",", min(i, 1)), form[0])
		}
		fmt.Fprintln(out, "]}}")
	}
	return out.Flush()
}

func BenchmarkSummarise(b *testing.B) {
	for _, c := range []struct {
		days  int
		order string
	}{{*benchDays / 10, "ordered"}, {*benchDays, "ordered"}, {*benchDays / 10, "shuffled"}, {*benchDays, "shuffled"}} {
		b.Run(fmt.Sprintf("%d_days_%s", c.days, c.order), func(b *testing.B) {
			minutes := rand.New(rand.NewPCG(1, 1)).Perm(c.days * 24 * 60)
			for i := 0; c.order == "ordered" && i < len(minutes); i++ {
				minutes[i] = i
			}
			debug.FreeOSMemory()
			for b.Loop() {
				reader, writer := io.Pipe()
				go func() { writer.CloseWithError(generate(writer, minutes)) }()
				var out strings.Builder
				if err := (&command{output: "json"}).run(b.Context(), reader, &out); err != nil {
					b.Fatal(err)
				}
				if got := strings.Count(out.String(), `"onset"`); got != 50*c.days {
					b.Fatalf("%d breaches, want %d", got, 50*c.days)
				}
			}
			// The peak is the process's, so the cases come in rising order of need.
			status, _ := os.ReadFile("/proc/self/status")
			if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
				kib, _ := strconv.ParseFloat(string(peak[1]), 64)
				b.ReportMetric(kib/1024, "peak-MiB")
			}
		})
	}
}
