package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var (
	alertLabel    = regexp.MustCompile(`\$labels\.(\w+)`)
	templateQuery = regexp.MustCompile(`printf "([^"]+)"[^"|]*\| query([^}]*)`)
	templateLabel = regexp.MustCompile(`(?:\.Labels\.|sortByLabel ")(\w+)`)
	legendLabel   = regexp.MustCompile(`{{(\w+)}}`)
	labelValues   = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	durations     = strings.NewReplacer("$__rate_interval", "1m", "$__interval", "1m", "$__range", "1h")
)

type rule struct {
	Record, Alert, Expr string
	Labels, Annotations map[string]string
}

func readRules(t *testing.T) []rule {
	t.Helper()
	paths, err := filepath.Glob(ruleFiles)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no rule file at %s: %v", ruleFiles, err)
	}
	var rules []rule
	for _, path := range paths {
		var file struct{ Groups []struct{ Rules []rule } }
		if err := yaml.Unmarshal([]byte(read(t, path)), &file); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, group := range file.Groups {
			rules = append(rules, group.Rules...)
		}
	}
	return rules
}

// expect checks a query, and that its result has every label that the pattern finds in the text.
func (c catalogue) expect(t *testing.T, owner, query string, pattern *regexp.Regexp, text string) []string {
	t.Helper()
	labels, err := c.check(durations.Replace(query))
	if err != nil {
		t.Errorf("%s: %v", owner, err)
	}
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(labels, match[1]) {
			t.Errorf("%s: the result has no label %q", owner, match[1])
		}
	}
	return labels
}

// checkRules also adds what the rules record to the catalogue.
func (c catalogue) checkRules(t *testing.T) {
	t.Helper()
	c["ALERTS"] = []string{"alertname", "alertstate", "cluster", "namespace", "subject"}
	// This rule reads its own last result.
	c["subject:stalewatch_owner:info"] = []string{"cluster", "namespace", "subject", "team", "workload_namespace"}
	for _, r := range readRules(t) {
		description := r.Annotations["description"]
		labels := c.expect(t, r.Record+r.Alert, r.Expr, alertLabel, description)
		if r.Record != "" {
			c[r.Record] = labels
			continue
		}
		if lost := without([]string{"cluster", "namespace"}, labels...); len(lost) > 0 {
			t.Errorf("%s drops %q, which Alertmanager groups by", r.Alert, lost)
		}
		for _, label := range []string{"pod", "instance", "stage", "witness"} {
			if slices.Contains(labels, label) {
				t.Errorf("%s fires once for each %s", r.Alert, label)
			}
		}
		c.checkDescription(t, r.Alert, description)
		c["ALERTS"] = append(c["ALERTS"], labels...)
		for name := range r.Labels {
			c["ALERTS"] = append(c["ALERTS"], name)
		}
	}
}

// checkDescription checks the queries in an alert's text, and that each label it prints comes from one.
func (c catalogue) checkDescription(t *testing.T, alert, description string) {
	t.Helper()
	filled := strings.NewReplacer("%q", `""`, "%s", `cluster=""`)
	var labels []string
	for _, match := range templateQuery.FindAllStringSubmatch(description, -1) {
		labels = append(labels, c.expect(t, alert+"'s description", filled.Replace(match[1]), templateLabel, match[2])...)
	}
	for _, match := range templateLabel.FindAllStringSubmatch(description, -1) {
		if !slices.Contains(labels, match[1]) {
			t.Errorf("%s: no query in its description has the label %q", alert, match[1])
		}
	}
}

func TestRulesAndPanelsNameOnlyWhatExists(t *testing.T) {
	c := exported(t)
	c.checkRules(t)
	for _, b := range boards() {
		for _, r := range b.rows {
			for _, p := range r.panels {
				for _, q := range p.queries {
					c.expect(t, b.name+": "+p.title, q.expr, legendLabel, q.legend)
				}
			}
		}
		model, err := b.build()
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range model.Annotations.List {
			c.expect(t, b.name+": "+a.Name, *a.Expr, legendLabel, *a.TitleFormat+*a.TextFormat)
		}
		for _, v := range model.Templating.List[1:] {
			parts := labelValues.FindStringSubmatch(*v.Query.String)
			if parts == nil {
				t.Fatalf("%s: cannot read the query of $%s", b.name, v.Name)
			}
			c.expect(t, b.name+": $"+v.Name, parts[1], legendLabel, "{{"+parts[2]+"}}")
		}
	}
}

var runbookQuery = regexp.MustCompile("(?s)```promql\n(.*?)```")

func TestRunbooksNameOnlyWhatExists(t *testing.T) {
	c := exported(t)
	c.checkRules(t)
	pages, err := filepath.Glob("../docs/runbooks/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no runbook found: %v", err)
	}
	for _, page := range pages {
		for _, match := range runbookQuery.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := c.check(match[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
