// Package monitoring runs the shipped rules, routes and dashboards on real Prometheus and Alertmanager.
package monitoring

import (
	"fmt"
	"net/url"
	"regexp"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/stalewatch/stalewatch/e2e/internal/alerting"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// target is a page to scrape, with the labels that a PodMonitor would give it.
type target struct {
	url    string
	labels model.LabelSet
}

// stack adds this package's checks to a Prometheus and an Alertmanager.
type stack struct {
	*alerting.Stack
	t *testing.T
}

func startStack(t *testing.T, targets ...target) *stack {
	t.Helper()
	return startStackWith(t, func(rules string) string { return rules }, targets...)
}

// startStackWith lets a test edit each rule file after it has been scaled.
func startStackWith(t *testing.T, edit func(rules string) string, targets ...target) *stack {
	t.Helper()
	var scraped []alerting.Target
	for _, one := range targets {
		scraped = append(scraped, alerting.Target{URL: one.url, Labels: one.labels})
	}
	return &stack{Stack: alerting.Start(t, edit, scraped...), t: t}
}

// expectNone fails the test if the query has a result.
func (s *stack) expectNone(what, expr string) {
	s.t.Helper()
	result, err := s.Query(expr)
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
		if err := alerting.GetJSON(s.Alertmanager, "/api/v2/alerts", url.Values{"filter": {"alertname=" + name}}, &alerts); err != nil {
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
	page, err := rig.Page(nil, "http://"+s.Prometheus+"/metrics")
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
