package exporter

import (
	"runtime"
	"testing"

	"github.com/stalewatch/stalewatch/internal/spec"
)

func TestOneThreadUnlessTappedOrTold(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	runtime.SetDefaultGOMAXPROCS()
	all := runtime.GOMAXPROCS(0)
	plain, tapped := []spec.Subject{{}}, []spec.Subject{{}, {Tap: &spec.Tap{}}}
	for i, step := range []struct {
		env      string
		subjects []spec.Subject
		want     int
	}{{"", plain, 1}, {"", tapped, all}, {"4", plain, all}} {
		t.Setenv("GOMAXPROCS", step.env)
		fitThreads(step.subjects)
		if got := runtime.GOMAXPROCS(0); got != step.want {
			t.Errorf("step %d: GOMAXPROCS is %d, want %d", i, got, step.want)
		}
	}
}
