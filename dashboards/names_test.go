package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
)

// catalogue holds the labels of every series that a query may name.
type catalogue map[string][]string

// targetLabels are added by Prometheus, not by the exporter.
var targetLabels = []string{"cluster", "namespace", "pod", "container", "job", "instance", "team", "exported_team"}

// The exporter's and the webhook's own tests hold these two files equal to what they serve.
const (
	metricsReference = "../docs/metrics.md"
	webhookPage      = "../exporter/internal/webhook/testdata/metrics.golden"
)

var (
	referenceRow = regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\|")
	labelSets    = strings.NewReplacer("`", "", ",", " ", "R", "subject group resource", "V", "subject group resource stage witness")
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func exported(t *testing.T) catalogue {
	t.Helper()
	// The controller's own metrics are proven by the end-to-end test, against controller-runtime.
	c := catalogue{}
	c.add("up")
	c.add("process_resident_memory_bytes")
	c.add("process_start_time_seconds")
	c.add("kube_deployment_spec_replicas", "deployment")
	c.add("workqueue_depth", "name")
	c.add("controller_runtime_reconcile_time_seconds_bucket", "controller", "le")

	for _, row := range referenceRow.FindAllStringSubmatch(read(t, metricsReference), -1) {
		name, labels := row[1], strings.Fields(labelSets.Replace(row[3]))
		if row[2] != "histogram" {
			c.add(name, labels...)
			continue
		}
		c.add(name+"_count", labels...)
		c.add(name+"_sum", labels...)
		c.add(name+"_bucket", append(labels, "le")...)
	}

	p := expfmt.NewTextParser(model.LegacyValidation)
	families, err := p.TextToMetricFamilies(strings.NewReader(read(t, webhookPage)))
	if err != nil {
		t.Fatalf("%s: %v", webhookPage, err)
	}
	for name, family := range families {
		var labels []string
		for _, pair := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, pair.GetName())
		}
		c.add(name, labels...)
	}
	return c
}

func (c catalogue) add(name string, labels ...string) { c[name] = slices.Concat(labels, targetLabels) }

// check parses a query and returns the labels of its result. It fails on any metric that does not
// exist, and on any label that is named where it cannot be.
func (c catalogue) check(query string) ([]string, error) {
	expr, err := parser.NewParser(parser.Options{}).ParseExpr(query)
	if err != nil {
		return nil, err
	}
	w := walk{catalogue: c}
	labels := w.labels(expr)
	return labels, w.err
}

type walk struct {
	catalogue
	err error
}

func (w *walk) labels(expr parser.Node) []string {
	switch e := expr.(type) {
	case *parser.VectorSelector:
		labels, ok := w.catalogue[e.Name]
		if !ok {
			w.err = errors.Join(w.err, fmt.Errorf("no metric %q", e.Name))
			return nil
		}
		for _, m := range e.LabelMatchers {
			if m.Name != model.MetricNameLabel {
				w.need(e, labels, m.Name)
			}
		}
		return labels
	case *parser.AggregateExpr:
		labels := w.labels(e.Expr)
		w.need(e, labels, e.Grouping...)
		if e.Op == parser.TOPK {
			return labels // it picks series, and leaves their labels
		}
		if e.Without {
			return without(labels, e.Grouping...)
		}
		return e.Grouping
	case *parser.BinaryExpr:
		return w.binary(e)
	}
	var labels []string
	for _, child := range parser.Children(expr) {
		labels = slices.Concat(labels, w.labels(child))
	}
	if call, ok := expr.(*parser.Call); ok {
		switch call.Func.Name {
		case "scalar":
			return nil
		case "label_replace":
			return append(labels, call.Args[1].(*parser.StringLiteral).Val)
		case "histogram_quantile":
			w.need(call, labels, "le")
			return without(labels, "le")
		}
	}
	return labels
}

func (w *walk) binary(e *parser.BinaryExpr) []string {
	left, right := w.labels(e.LHS), w.labels(e.RHS)
	both, m := slices.Concat(left, right), e.VectorMatching
	if m == nil {
		return both
	}
	if m.On {
		w.need(e, left, m.MatchingLabels...)
		w.need(e, right, m.MatchingLabels...)
	} else {
		w.need(e, both, m.MatchingLabels...)
	}
	switch {
	case e.Op == parser.LOR:
		return both
	case e.Op.IsSetOperator():
		return left
	case m.Card == parser.CardOneToMany:
		w.need(e, left, m.Include...)
		return slices.Concat(right, m.Include)
	case m.Card == parser.CardManyToOne:
		w.need(e, right, m.Include...)
		return slices.Concat(left, m.Include)
	case m.On:
		return m.MatchingLabels
	}
	return without(left, m.MatchingLabels...)
}

func (w *walk) need(where parser.Node, have []string, names ...string) {
	if lacking := without(names, have...); len(lacking) > 0 {
		w.err = errors.Join(w.err, fmt.Errorf("no label %q in %s", lacking, where))
	}
}

func without(labels []string, drop ...string) []string {
	return slices.DeleteFunc(slices.Clone(labels), func(l string) bool { return slices.Contains(drop, l) })
}

func TestCheckRefusesWhatDoesNotExist(t *testing.T) {
	c := exported(t)
	for query, want := range map[string]string{
		`stalewatch_stale_seconds`:                                            `no metric "stalewatch_stale_seconds"`,
		`1 - scalar(rate(stalewatch_nothing_total[5m:]))`:                     `no metric "stalewatch_nothing_total"`,
		`stalewatch_shadow_up{stage="cached"}`:                                `no label ["stage"]`,
		`max by (controller) (stalewatch_verdict)`:                            `no label ["controller"]`,
		`max by (stage) (max without (stage) (stalewatch_verdict))`:           `no label ["stage"]`,
		`stalewatch_verdict and on (stage) stalewatch_shadow_up`:              `no label ["stage"]`,
		`stalewatch_verdict and ignoring (reason) stalewatch_cause`:           `no label ["reason"]`,
		`histogram_quantile(1, sum(stalewatch_freshness_lag_seconds_bucket))`: `no label ["le"]`,
	} {
		if _, err := c.check(query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", query, err, want)
		}
	}
}
