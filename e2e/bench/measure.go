package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const patience = 5 * time.Minute

// procField returns the first value of a "name: value" file, or nothing.
func procField(path, name string) string {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func loadAverage() string {
	content, _ := os.ReadFile("/proc/loadavg")
	lastMinute, _, _ := strings.Cut(string(content), " ")
	return lastMinute
}

// await polls finely enough to time the wait to about 2%, and no more finely, since polls cost CPU.
func await(t rig.T, p *rig.Process, check func() error) {
	for began := time.Now(); ; time.Sleep(max(time.Since(began)/50, 10*time.Millisecond)) {
		err := check()
		if err == nil {
			return
		}
		if !p.Running() || time.Since(began) > patience {
			t.Fatalf("waiting for %s: %v", p, err)
		}
	}
}

// shows is a check of a stalewatch's metrics.
func shows(url string, conditions ...sw.Condition) func() error {
	return func() error {
		m, err := sw.Scrape(nil, url+"/metrics")
		if err != nil {
			return err
		}
		return sw.All(conditions...)(m)
	}
}

// series is one figure over all repeats.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// show gives the median, and the range if there is one.
func (s series) show(format string) string {
	if len(s) == 0 {
		return ""
	}
	low, high := fmt.Sprintf(format, slices.Min(s)), fmt.Sprintf(format, slices.Max(s))
	if low == high {
		return low
	}
	return fmt.Sprintf(format+" (%s to %s)", s.median(), low, high)
}

// scrape returns the size of a metrics page, and the median time to fetch it.
func scrape(t rig.T, url string, times int) (kib, ms float64) {
	var took series
	for range times {
		began := time.Now()
		page, err := rig.Page(nil, url+"/metrics")
		rig.Check(t, err)
		took, kib = append(took, time.Since(began).Seconds()*1000), float64(len(page))/1024
	}
	return kib, took.median()
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}
