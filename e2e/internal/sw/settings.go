package sw

import (
	"slices"
	"strings"
	"sync"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// settings has, by test, the flags that change how stalewatch judges.
var settings sync.Map

// noteSettings leaves out the flags that only say what to watch, and the limits, which every test shortens.
func noteSettings(t rig.T, flags []string) {
	usual := []string{
		"--subject", "--resource", "--namespace", "--profile", "--config.file", "--lease", "--controller.metrics-url",
		"--controller.metrics-guess", "--workload",
		"--tap.listen-address", "--tap.dir", "--hook.socket", "--max-staleness", "--max-reconcile-lag",
	}
	noted := Settings(t)
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		if strings.HasPrefix(value, "/") {
			flag = name // the path differs in every run
		}
		if !slices.Contains(usual, name) && !slices.Contains(noted, flag) {
			noted = append(noted, flag)
		}
	}
	settings.Store(t.Name(), noted)
}

// Settings lists the unusual flags with which a test has started stalewatch.
func Settings(t rig.T) []string {
	stored, _ := settings.Load(t.Name())
	flags, _ := stored.([]string)
	return flags
}
