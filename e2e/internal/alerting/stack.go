// Package alerting runs the shipped rules and routes on real Prometheus and Alertmanager, on a faster clock.
package alerting

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// SpeedUp divides every duration in the shipped files, so that they keep their proportions.
const SpeedUp = 30

// duration matches a range in a query, an offset that ends a line, or a key's whole value.
var duration = regexp.MustCompile(`(?m)(\[|: |offset )(\d+[smhd])(\]|$)`)

// Scaled reads a shipped file, and divides its durations.
func Scaled(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Check(t, err)
	return duration.ReplaceAllStringFunc(string(text), func(match string) string {
		parts := duration.FindStringSubmatch(match)
		d, err := model.ParseDuration(parts[2])
		rig.Check(t, err)
		return parts[1] + (d / SpeedUp).String() + parts[3]
	})
}

// Target is a page to scrape, with the labels that a PodMonitor would give it.
type Target struct {
	URL    string
	Labels model.LabelSet
}

// Stack is a Prometheus and an Alertmanager that notifies the inbox.
type Stack struct {
	*Inbox
	// Prometheus and Alertmanager are their addresses.
	Prometheus, Alertmanager string
	Started                  time.Time
}

// Start returns when every target has been scraped. edit gets each rule file after it has been scaled.
func Start(t *testing.T, edit func(rules string) string, targets ...Target) *Stack {
	t.Helper()
	s := &Stack{Inbox: startInbox(t), Prometheus: rig.Address(t), Alertmanager: rig.Address(t), Started: time.Now()}
	alerts := filepath.Join(rig.Root(t), "alerts")

	routes := strings.ReplaceAll(Scaled(t, filepath.Join(alerts, "examples", "alertmanager.yaml")), "http://alerts.example.invalid", s.url)
	alertmanager := rig.Start(t, rig.Command{Path: rig.Program(t, "prometheus-alertmanager"), Args: []string{
		"--config.file=" + rig.File(t, "alertmanager.yaml", routes), "--storage.path=" + t.TempDir(),
		"--web.listen-address=" + s.Alertmanager, "--cluster.listen-address=",
	}})

	dir := t.TempDir()
	rules, err := filepath.Glob(filepath.Join(alerts, "*.rules.yaml"))
	rig.Check(t, err)
	for _, path := range rules {
		rig.Check(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), []byte(edit(Scaled(t, path))), 0o600))
	}
	config := fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs:
  - job_name: pods
    static_configs:
`, filepath.Join(dir, "*.rules.yaml"), s.Alertmanager)
	for _, target := range targets {
		labels, err := json.Marshal(target.Labels)
		rig.Check(t, err)
		config += fmt.Sprintf("      - {targets: [%q], labels: %s}\n", strings.TrimPrefix(target.URL, "http://"), labels)
	}
	prometheus := rig.Start(t, rig.Command{Path: rig.Program(t, "prometheus"), Args: []string{
		"--config.file=" + rig.File(t, "prometheus.yaml", config), "--storage.tsdb.path=" + t.TempDir(),
		"--web.listen-address=" + s.Prometheus,
	}})

	alertmanager.Await("to be ready", rig.Answers(nil, "http://"+s.Alertmanager+"/-/ready"))
	prometheus.Await("to scrape every target", s.Holds(fmt.Sprintf("count(count_over_time((up == 1)[1m:2s]) > 1) == %d", len(targets))))
	return s
}

// GetJSON decodes a page of either server.
func GetJSON(address, path string, parameters url.Values, into any) error {
	page, err := rig.Page(nil, "http://"+address+path+"?"+parameters.Encode())
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(page), into)
}

// Query evaluates an expression now.
func (s *Stack) Query(expr string) (model.Vector, error) {
	var reply struct{ Data struct{ Result model.Vector } }
	err := GetJSON(s.Prometheus, "/api/v1/query", url.Values{"query": {expr}}, &reply)
	return reply.Data.Result, err
}

// Holds returns a check that passes when the query has a result.
func (s *Stack) Holds(expr string) func() error {
	return func() error {
		result, err := s.Query(expr)
		if err == nil && len(result) == 0 {
			err = fmt.Errorf("no result for %s", expr)
		}
		return err
	}
}
