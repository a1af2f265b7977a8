package alerts

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/stalewatch/stalewatch/internal/view"
)

type alert struct {
	Name                string `yaml:"alert"`
	Expr, For           string
	Labels, Annotations map[string]string
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func decode[T any](t *testing.T, path string) (v T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, path)), &v); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return v
}

func shipped(t *testing.T) []alert {
	t.Helper()
	var alerts []alert
	for _, path := range glob(t, "*.rules.yaml") {
		for _, group := range decode[struct{ Groups []struct{ Rules []alert } }](t, path).Groups {
			alerts = append(alerts, group.Rules...)
		}
	}
	return slices.DeleteFunc(alerts, func(a alert) bool { return a.Name == "" })
}

// run runs one of Prometheus's tools. Without the tool the test is skipped, except in CI.
func run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed: see docs/testing.md", tool)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), tool, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", tool, strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func TestPromtool(t *testing.T) {
	run(t, "promtool", append([]string{"check", "rules", "--lint-fatal"}, glob(t, "*.rules.yaml")...)...)
	for _, path := range glob(t, "tests/*.test.yaml") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			run(t, "promtool", "test", "rules", path)
		})
	}
}

func TestEveryAlertIsShownFiringAndSilent(t *testing.T) {
	type scenarios struct {
		Tests []struct {
			Checks []struct {
				Alert  string     `yaml:"alertname"`
				Firing []struct{} `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	fires, silent := map[string]bool{}, map[string]bool{}
	for _, path := range glob(t, "tests/*.test.yaml") {
		for _, test := range decode[scenarios](t, path).Tests {
			for _, check := range test.Checks {
				if len(check.Firing) > 0 {
					fires[check.Alert] = true
				} else {
					silent[check.Alert] = true
				}
			}
		}
	}
	for _, a := range shipped(t) {
		if !fires[a.Name] || !silent[a.Name] {
			t.Errorf("%s: tested firing: %t, tested silent: %t", a.Name, fires[a.Name], silent[a.Name])
		}
		delete(silent, a.Name)
	}
	for name := range silent {
		t.Errorf("%s is tested, and is no alert", name)
	}
}

func texts[T ~string](values ...T) []string {
	var all []string
	for _, v := range values {
		all = append(all, string(v))
	}
	return all
}

// A misspelt label value matches nothing, in the rule and in a test that copies it.
func TestLabelValuesAreTheExporters(t *testing.T) {
	vocabulary := map[string][]string{
		"verdict": texts(view.Verdicts()...),
		"cause":   texts(view.Causes()...),
		"change":  texts(view.ChangeKinds()...),
		"reason":  append(texts(view.WatchErrors()...), texts(view.Reasons()...)...),
		"stage":   texts(view.StageNone, view.StageDelivered, view.StageCached, view.StageHandled, view.StageReconciled),
		"witness": texts(view.WitnessStatus, view.WitnessMetrics, view.WitnessTap, view.WitnessHook),
	}
	matcher := regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)\\?["']([\w|]+)`)
	for _, path := range slices.Concat(glob(t, "*.rules.yaml"), glob(t, "../dashboards/*.json"), glob(t, runbooks+"*.md")) {
		for _, m := range matcher.FindAllStringSubmatch(read(t, path), -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				if known, ok := vocabulary[m[1]]; ok && !slices.Contains(known, value) {
					t.Errorf("%s: no %s is called %q", path, m[1], value)
				}
			}
		}
	}
}
