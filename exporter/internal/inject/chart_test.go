package inject

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/alecthomas/kingpin/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
)

var update = flag.Bool("update", false, "rewrite the golden files and the chart's copy of the profiles")

func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(contents(t, path), got); diff != "" {
		t.Errorf("%s is out of date; run `go test ./exporter/internal/inject -update` (-file +wanted):\n%s", path, diff)
	}
}

func contents(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// The chart derives standalone mode's rights from its own summary of the built-in profiles.
func TestChartKnowsTheProfiles(t *testing.T) {
	type summary struct {
		Lease     map[string]string `json:"lease,omitempty"`
		Workload  map[string]string `json:"workload,omitempty"`
		Resources []string          `json:"resources"`
	}
	profiles := map[string]summary{}
	for _, profile := range config.ProfileSubjects() {
		name := profile.Name
		var flags config.Flags
		app := kingpin.New("stalewatch", "")
		flags.Register(app)
		if _, err := app.Parse([]string{"--profile=" + name}); err != nil {
			t.Fatal(err)
		}
		subjects, err := flags.Subjects(nil, config.Environment{})
		if err != nil {
			t.Fatal(err)
		}
		var s summary
		for _, r := range subjects[0].Resources {
			s.Resources = append(s.Resources, r.Name)
			if len(r.Namespaces) > 0 {
				t.Errorf("profile %s limits %s to namespaces, which the summary cannot say", name, r.Name)
			}
		}
		if slices.Contains(s.Resources, "secrets") {
			t.Errorf("profile %s would give the chart's account Secrets that no value names", name)
		}
		if lease := subjects[0].Lease; lease != nil {
			s.Lease = map[string]string{"namespace": lease.Namespace, "name": lease.Name}
		}
		if w := subjects[0].Workload; w != nil {
			s.Workload = map[string]string{"kind": w.Kind, "namespace": w.Namespace, "name": w.Name}
		}
		profiles[name] = s
	}
	text, err := json.MarshalIndent(profiles, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "../../../charts/stalewatch/profiles.json", string(text)+"\n")
}
