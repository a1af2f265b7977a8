// Package answers tests what stalewatch tells people, and how they configure it, against a real API
// server: check, the report, the status page, /freshz, profiles and the config file.
package answers

import (
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
)

var shared = cluster.NewShared(cluster.Options{})

func TestMain(m *testing.M) { shared.Main(m) }

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// reconciled makes a widget whose status is up to date.
func reconciled(w *cluster.Objects, name string) {
	w.Create(name)
	w.Patch(name, "status: {observedGeneration: 1}", "status")
}
