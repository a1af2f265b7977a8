// Package monitoring runs the shipped rules, routes and dashboards on real Prometheus and Alertmanager.
package monitoring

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

// speedUp divides every duration in the shipped files, so that they keep their proportions.
const speedUp = 30

// duration matches a range in a query, an offset that ends a line, or a key's whole value.
var duration = regexp.MustCompile(`(?m)(\[|: |offset )(\d+[smhd])(\]|$)`)

func scaled(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Check(t, err)
	return duration.ReplaceAllStringFunc(string(text), func(match string) string {
		parts := duration.FindStringSubmatch(match)
		d, err := model.ParseDuration(parts[2])
		rig.Check(t, err)
		return parts[1] + (d / speedUp).String() + parts[3]
	})
}

// target is a page to scrape, with the labels that a PodMonitor would give it.
type target struct {
	url    string
	labels model.LabelSet
}

// stack is a Prometheus and an Alertmanager that notifies the inbox.
type stack struct {
	*inbox
	t                        *testing.T
	prometheus, alertmanager string
	started                  time.Time
}

func startStack(t *testing.T, targets ...target) *stack {
	t.Helper()
	return startStackWith(t, func(rules string) string { return rules }, targets...)
}

// startStackWith lets a test edit each rule file after it has been scaled.
func startStackWith(t *testing.T, edit func(rules string) string, targets ...target) *stack {
	t.Helper()
	s := &stack{inbox: startInbox(t), t: t, prometheus: rig.Address(t), alertmanager: rig.Address(t), started: time.Now()}
	alerts := filepath.Join(rig.Root(t), "alerts")

	routes := strings.ReplaceAll(scaled(t, filepath.Join(alerts, "examples", "alertmanager.yaml")), "http://alerts.example.invalid", s.url)
	alertmanager := rig.Start(t, rig.Command{Path: rig.Program(t, "prometheus-alertmanager"), Args: []string{
		"--config.file=" + rig.File(t, "alertmanager.yaml", routes), "--storage.path=" + t.TempDir(),
		"--web.listen-address=" + s.alertmanager, "--cluster.listen-address=",
	}})

	dir := t.TempDir()
	rules, err := filepath.Glob(filepath.Join(alerts, "*.rules.yaml"))
	rig.Check(t, err)
	for _, path := range rules {
		rig.Check(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), []byte(edit(scaled(t, path))), 0o600))
	}
	config := fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs:
  - job_name: pods
    static_configs:
`, filepath.Join(dir, "*.rules.yaml"), s.alertmanager)
	for _, target := range targets {
		labels, err := json.Marshal(target.labels)
		rig.Check(t, err)
		config += fmt.Sprintf("      - {targets: [%q], labels: %s}\n", strings.TrimPrefix(target.url, "http://"), labels)
	}
	prometheus := rig.Start(t, rig.Command{Path: rig.Program(t, "prometheus"), Args: []string{
		"--config.file=" + rig.File(t, "prometheus.yaml", config), "--storage.tsdb.path=" + t.TempDir(),
		"--web.listen-address=" + s.prometheus,
	}})

	alertmanager.Await("to be ready", rig.Answers(nil, "http://"+s.alertmanager+"/-/ready"))
	prometheus.Await("to scrape every target", s.holds(fmt.Sprintf("count(count_over_time((up == 1)[1m:2s]) > 1) == %d", len(targets))))
	return s
}

func getJSON(address, path string, parameters url.Values, into any) error {
	page, err := rig.Page(nil, "http://"+address+path+"?"+parameters.Encode())
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(page), into)
}

func (s *stack) query(expr string) (model.Vector, error) {
	var reply struct{ Data struct{ Result model.Vector } }
	err := getJSON(s.prometheus, "/api/v1/query", url.Values{"query": {expr}}, &reply)
	return reply.Data.Result, err
}

// holds returns a check that passes when the query has a result.
func (s *stack) holds(expr string) func() error {
	return func() error {
		result, err := s.query(expr)
		if err == nil && len(result) == 0 {
			err = fmt.Errorf("no result for %s", expr)
		}
		return err
	}
}

// expectNone fails the test if the query has a result.
func (s *stack) expectNone(what, expr string) {
	s.t.Helper()
	result, err := s.query(expr)
	rig.Check(s.t, err)
	if len(result) > 0 {
		s.t.Errorf("%s:\n%s", what, result)
	}
}

// awaitInhibited waits until Alertmanager holds so many alerts of that name, all of them inhibited.
func (s *stack) awaitInhibited(name string, want int) {
	s.t.Helper()
	rig.Eventually(s.t, name+" to be inhibited", func() error {
		var alerts []struct {
			Status struct{ InhibitedBy []string }
		}
		if err := getJSON(s.alertmanager, "/api/v2/alerts", url.Values{"filter": {"alertname=" + name}}, &alerts); err != nil {
			return err
		}
		for _, a := range alerts {
			if len(a.Status.InhibitedBy) == 0 {
				return fmt.Errorf("one is not: %+v", alerts)
			}
		}
		if len(alerts) != want {
			return fmt.Errorf("Alertmanager has %d, want %d", len(alerts), want)
		}
		return nil
	})
}

// expectHealthyRules finds what only real series provoke, such as a many-to-many match.
func (s *stack) expectHealthyRules() {
	s.t.Helper()
	page, err := rig.Page(nil, "http://"+s.prometheus+"/metrics")
	rig.Check(s.t, err)
	failures := regexp.MustCompile(`(?m)^prometheus_(?:rule_evaluation|template_text_expansion)_failures_total.* (\S+)$`).FindAllStringSubmatch(page, -1)
	if len(failures) == 0 {
		s.t.Error("Prometheus does not count failed evaluations")
	}
	for _, match := range failures {
		if match[1] != "0" {
			s.t.Error(match[0])
		}
	}
}
