package rig

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// PeakMiB is the most memory that the process has had resident. It needs Linux.
func (p *Process) PeakMiB() float64 {
	p.t.Helper()
	_, rest, _ := strings.Cut(p.procFile("status"), "VmHWM:")
	var kib float64
	_, err := fmt.Sscan(rest, &kib)
	Check(p.t, err)
	return kib / 1024
}

// CPUTime is the process's user and system time. It needs Linux, which gives hundredths of a second.
func (p *Process) CPUTime() (sum time.Duration) {
	p.t.Helper()
	_, rest, _ := strings.Cut(p.procFile("stat"), ") ")
	for _, field := range strings.Fields(rest)[11:13] {
		ticks, err := strconv.Atoi(field)
		Check(p.t, err)
		sum += time.Duration(ticks) * 10 * time.Millisecond
	}
	return sum
}

func (p *Process) procFile(name string) string {
	p.t.Helper()
	if _, err := os.Stat("/proc/self"); err != nil {
		Missing(p.t, "/proc", "run this on Linux")
	}
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), name))
	Check(p.t, err)
	return string(content)
}

// UnderRaceDetector reports whether stalewatch is built with it, which multiplies its memory and time.
func UnderRaceDetector() bool { return os.Getenv("STALEWATCH_RACE") == "1" }
