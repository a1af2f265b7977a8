package exporter

import (
	"bufio"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"net/http"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
)

// offers is a set of names that the docs show or that a stored format has, each spelled as one line.
type offers map[string]bool

func (o offers) add(format string, args ...any) { o[fmt.Sprintf(format, args...)] = true }

func TestNothingOfferedIsLost(t *testing.T) {
	now := offeredNow(t)
	if *freeze {
		writeFrozen(t, now)
	}
	for _, line := range frozenLines(t, "offered.txt") {
		if !now[line] {
			t.Errorf("no longer offered: %s", line)
		}
	}
}

func offeredNow(t *testing.T) offers {
	o := offers{}
	app := newApplication().Model()
	o.addFlags("stalewatch", app.Flags)
	for _, cmd := range app.FlattenedCommands() {
		o.add("command %s default=%t", cmd.Name, cmd.Default)
		o.addFlags(cmd.Name, cmd.Flags)
	}
	for _, profile := range config.ProfileSubjects() {
		for _, resource := range profile.Resources {
			o.add("profile %s %s", profile.Name, resource.Name)
		}
	}
	o.addFields("report ", reflect.TypeFor[report.Report]())
	o.addFields("evidence ", reflect.TypeFor[evidence.Record]())
	o.addHookAPI(t)
	for line := range strings.Lines(fixture.Read(t, "../probe/hook/testdata/protocol-1.jsonl")) {
		message := decodeTree(t, line)
		walkTree("", message, func(path string, _ any) { o.add("hook %s %s", message["type"], path) })
	}
	o.addMonitoring(t)
	o.addChart(t)
	// The tests of these packages keep their pages equal to what the code serves.
	o.addMetrics(t, strings.NewReader(fixture.Read(t, "internal/collector/testdata/metrics.txt")))
	o.addMetrics(t, strings.NewReader(fixture.Read(t, "internal/webhook/testdata/metrics.golden")))
	o.addServed(t)
	return o
}

func (o offers) addFlags(command string, flags []*kingpin.FlagModel) {
	for _, flag := range flags {
		if flag.Hidden || flag.Name == "web.systemd-socket" { // which only Linux has
			continue
		}
		o.add("flag %s --%s switch=%t", command, flag.Name, flag.IsBoolFlag())
		if flag.Short != 0 {
			o.add("flag %s --%s -%c", command, flag.Name, flag.Short)
		}
		if list, ok := flag.Value.(interface{ IsCumulative() bool }); ok && list.IsCumulative() {
			o.add("flag %s --%s repeatable", command, flag.Name)
		}
	}
}

func (o offers) addFields(prefix string, of reflect.Type) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		return
	}
	for _, field := range reflect.VisibleFields(of) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			o.add("%s%s", prefix, name)
			o.addFields(prefix+name+".", field.Type)
		}
	}
}

// addHookAPI adds the hook's functions. No other package is meant for import.
func (o offers) addHookAPI(t *testing.T) {
	for _, path := range glob(t, "../probe/hook/*.go") {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		must(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil && f.Name.IsExported() {
				o.add("hook func %s[%s](%s) (%s)", f.Name, typesOf(f.Type.TypeParams), typesOf(f.Type.Params), typesOf(f.Type.Results))
			}
		}
	}
}

// typesOf leaves out the names of parameters, which callers do not depend on.
func typesOf(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var all []string
	for _, field := range fields.List {
		for range max(len(field.Names), 1) {
			all = append(all, types.ExprString(field.Type))
		}
	}
	return strings.Join(all, ", ")
}

// isDocumentedRecord is true for the recording rules of the objective. The others only feed our own alerts and panels.
func isDocumentedRecord(name string) bool {
	return name == "stalewatch:freshness_objective:ratio" || strings.HasPrefix(name, "subject:stalewatch_stale:ratio_rate")
}

func (o offers) addMonitoring(t *testing.T) {
	rule := regexp.MustCompile(`(?m)^ *- (alert|record): (\S+)`)
	for _, path := range glob(t, "../alerts/*.rules.yaml") {
		for _, match := range rule.FindAllStringSubmatch(fixture.Read(t, path), -1) {
			if match[1] == "alert" || isDocumentedRecord(match[2]) {
				o.add("%s %s", match[1], match[2])
			}
		}
	}
	for _, path := range glob(t, "../dashboards/*.json") {
		o.add("dashboard %s", decodeTree(t, fixture.Read(t, path))["uid"])
	}
}

func (o offers) addChart(t *testing.T) {
	values := decodeTree(t, fixture.Read(t, "../charts/stalewatch/values.yaml"))
	walkTree("", values, func(path string, _ any) { o.add("value %s", path) })

	schema := decodeTree(t, fixture.Read(t, "../charts/stalewatch/values.schema.json"))
	var visit func(path string, node any)
	visit = func(path string, node any) {
		keywords, _ := node.(map[string]any)
		if ref, ok := keywords["$ref"].(string); ok {
			visit(path, schema["definitions"].(map[string]any)[filepath.Base(ref)])
		}
		if items := keywords["items"]; items != nil {
			visit(path, items)
		}
		properties, _ := keywords["properties"].(map[string]any)
		for name, property := range properties {
			o.add("schema %s%s", path, name)
			visit(path+name+".", property)
		}
	}
	visit("", schema)
}

func (o offers) addMetrics(t *testing.T, page io.Reader) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bufio.NewReader(page))
	must(t, err)
	for name, family := range families {
		if !strings.HasPrefix(name, "stalewatch_") && !strings.HasPrefix(name, "rest_client_") {
			continue
		}
		o.add("metric %s %s", name, family.GetType())
		for _, metric := range family.Metric {
			for _, label := range metric.Label {
				o.add("metric %s label %s", name, label.GetName())
			}
		}
	}
}

func (o offers) addServed(t *testing.T) {
	address := startSidecar(t, "--web.pprof")
	for _, route := range []string{"/", "/metrics", "/freshz", "/-/healthy", "/-/ready", "/api/v1/report", "/api/v1/usage", "/debug/pprof/heap"} {
		response, err := http.Get(address + route)
		must(t, err)
		mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
		o.add("route %s %d %s", route, response.StatusCode, mediaType)
		must(t, response.Body.Close())
	}
	o.addMetrics(t, strings.NewReader(awaitPage(t, address+"/metrics", "rest_client_requests_total{")))
}

// decodeTree reads YAML or JSON of any shape.
func decodeTree(t *testing.T, text string) map[string]any {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(text))
	must(t, err)
	var tree map[string]any
	must(t, json.Unmarshal(converted, &tree))
	return tree
}

// walkTree visits every value under a key, and every item of a list. Items share their list's path.
func walkTree(path string, node any, visit func(path string, value any)) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			child := strings.TrimPrefix(path+"."+key, ".")
			visit(child, value)
			walkTree(child, value, visit)
		}
	case []any:
		for _, item := range node {
			visit(path, item)
			walkTree(path, item, visit)
		}
	}
}
