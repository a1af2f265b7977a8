package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/alerting"
	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// dashboard is the part of the committed JSON that holds queries.
type dashboard struct {
	Templating  struct{ List []variable }
	Annotations struct{ List []struct{ Name, Expr string } }
	Panels      []struct {
		Title   string
		Targets []panelQuery
	}
}

type variable struct {
	Name, Type, Query, AllValue string
	Multi                       bool
}

type panelQuery struct {
	Expr    string
	Instant bool
}

func readDashboard(t *testing.T, name string) (d dashboard) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "dashboards", name))
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(text, &d))
	return d
}

// exerciseDashboards runs while the subject "shop" is stale and "other" is partly unknown. It adds
// traffic and a definition change, and then wants data from every query.
func exerciseDashboards(t *testing.T, s *stack, c *cluster.Cluster, widgets *cluster.Objects) {
	t.Helper()
	widgets.Update("widget")
	const tighten = `[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/required", "value": ["spec"]}]`
	_, err := c.Definitions(t).Client.Patch(t.Context(), widgets.Name(), types.JSONPatchType, []byte(tighten), metav1.PatchOptions{})
	rig.Check(t, err)

	files, err := filepath.Glob(filepath.Join(rig.Root(t), "dashboards", "*.json"))
	rig.Check(t, err)
	if len(files) != 3 {
		t.Fatalf("found the dashboards %q, want three", files)
	}
	for _, file := range files {
		d := readDashboard(t, filepath.Base(file))
		for _, all := range []bool{true, false} {
			rig.Eventually(t, "data in "+filepath.Base(file), func() error { return s.draw(d, all) })
		}
	}

	const unknown, stale = 3, 4 // as the dashboards rank them
	for _, want := range []struct {
		file, title, subject string
		values               []model.SampleValue
	}{
		{"fleet.json", "Stale", ".*", []model.SampleValue{1}},
		{"fleet.json", "Unknown", ".*", []model.SampleValue{1}},
		{"fleet.json", "Fresh", ".*", []model.SampleValue{0}},
		{"fleet.json", "Subjects, worst first", "shop", []model.SampleValue{stale}},
		{"fleet.json", "Subjects, worst first", "other", []model.SampleValue{unknown}},
		{"fleet.json", "Teams, worst first", ".*", []model.SampleValue{0, 1}},
		{"fleet.json", "Incomplete searches", ".*", []model.SampleValue{0}},
		{"fleet.json", "Without a team", ".*", []model.SampleValue{0}},
		{"fleet.json", "Cache not judged", "shop", nil},
		{"controller.json", "Divergent objects by reason", "shop", []model.SampleValue{0, 0, 0, 1}},
		// What nobody measured is absent, and not zero.
		{"controller.json", "Divergent objects by reason", "other", nil},
		// Its status is judged, so it has a budget, and has spent none.
		{"assurance.json", "Budget left", "other", []model.SampleValue{1}},
	} {
		rig.Eventually(t, want.title+" of "+want.subject, func() error {
			got, err := s.values(readDashboard(t, want.file), want.title, want.subject)
			if err == nil && !slices.Equal(got, want.values) {
				err = fmt.Errorf("got %v, want %v", got, want.values)
			}
			return err
		})
	}
}

// filled holds the values of Grafana's variables, as pairs of name and value.
type filled []string

func builtIn() filled {
	return filled{"$__rate_interval", "10s", "$__interval", "2s", "$__range", "1h"}
}

func (f filled) in(text string) string { return strings.NewReplacer(f...).Replace(text) }

var labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)

// fill gives each variable its value as Grafana would: for "All", or for every option picked by hand.
func (s *stack) fill(d dashboard, all bool) (filled, error) {
	values := builtIn()
	for _, v := range d.Templating.List {
		if v.Type != "query" {
			continue
		}
		parts := labelValues.FindStringSubmatch(values.in(v.Query))
		if parts == nil {
			return nil, fmt.Errorf("cannot read the query of $%s", v.Name)
		}
		var options struct{ Data []string }
		if err := alerting.GetJSON(s.Prometheus, "/api/v1/label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}}, &options); err != nil {
			return nil, err
		}
		if len(options.Data) == 0 {
			return nil, fmt.Errorf("$%s has no options", v.Name)
		}
		value := "(" + strings.Join(options.Data, "|") + ")"
		if !v.Multi {
			value = slices.Max(options.Data) // shop
		} else if all && v.AllValue != "" {
			value = v.AllValue
		}
		values = append(values, "$"+v.Name, value)
	}
	return values, nil
}

// draw runs every query of a dashboard, and reports those that fail or give no number.
func (s *stack) draw(d dashboard, all bool) error {
	values, err := s.fill(d, all)
	if err != nil {
		return err
	}
	var errs []error
	run := func(title string, q panelQuery) {
		if err := s.givesData(values.in(q.Expr), q.Instant); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", title, err))
		}
	}
	for _, a := range d.Annotations.List {
		run(a.Name, panelQuery{Expr: a.Expr})
	}
	for _, p := range d.Panels {
		for _, q := range p.Targets {
			run(p.Title, q)
		}
	}
	return errors.Join(errs...)
}

func (s *stack) givesData(expr string, instant bool) error {
	now := time.Now()
	start := s.Started
	if instant {
		start = now
	}
	var reply struct{ Data struct{ Result model.Matrix } }
	span := url.Values{"query": {expr}, "start": {start.Format(time.RFC3339Nano)}, "end": {now.Format(time.RFC3339Nano)}, "step": {"2s"}}
	if err := alerting.GetJSON(s.Prometheus, "/api/v1/query_range", span, &reply); err != nil {
		return err
	}
	for _, series := range reply.Data.Result {
		for _, point := range series.Values {
			if v := float64(point.Value); !math.IsNaN(v) && !math.IsInf(v, 0) {
				return nil
			}
		}
	}
	return fmt.Errorf("no data from %s", expr)
}

// values returns what a panel's first query gives for a subject now, in rising order.
func (s *stack) values(d dashboard, title, subject string) ([]model.SampleValue, error) {
	for _, p := range d.Panels {
		if p.Title != title || len(p.Targets) == 0 {
			continue
		}
		result, err := s.Query(append(builtIn(), "$cluster", ".*", "$namespace", ".*", "$team", ".*", "$subject", subject).in(p.Targets[0].Expr))
		var values []model.SampleValue
		for _, sample := range result {
			values = append(values, sample.Value)
		}
		slices.Sort(values)
		return values, err
	}
	return nil, fmt.Errorf("no panel is called %q", title)
}
