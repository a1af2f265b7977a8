package web

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/collector"
	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
)

// publicFields are the texts of a snapshot that any caller may see: what the metrics have as labels, and versions.
var publicFields = []string{
	"Subject.Name", "ID.Subject", "Resource.Group", "Resource.Name", "Cache.Group", "Cache.Resource",
	"Object.Reference", "Object.Held", "Example.Verb", "Example.Kind", "Changes.Verb", "Workload.Kind",
	"Identity.Team", "Identity.WorkloadNamespace", "Identity.Workload", "Identity.LeaseNamespace", "Identity.Lease",
}

// marked begins every other text, and the text names its field.
var marked = regexp.MustCompile(`private-[\w.]+`)

// fill gives every pointer and list a value, and every plain string a text, so that a new field cannot be forgotten.
func fill(v reflect.Value, field, suffix string) {
	switch v.Kind() {
	case reflect.String:
		switch {
		case v.Type() != reflect.TypeFor[string](): // one of a fixed set of words
			v.SetString("word")
		case slices.Contains(publicFields, field):
			v.SetString("public" + suffix)
		default:
			v.SetString("private-" + field + suffix)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), field, suffix)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), field, suffix)
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				fill(value, v.Type().Name()+"."+f.Name, suffix)
			}
		}
	}
}

// filledRoutes renders every route for a subject in which everything is wrong. suffix ends each of its texts.
func filledRoutes(t *testing.T, from, suffix string) map[string]string {
	snapshot := &view.Snapshot{}
	fill(reflect.ValueOf(snapshot).Elem(), "", suffix)
	subject := &snapshot.Subjects[0]
	subject.Local = true
	subject.MayWatch = []view.Resource{{Name: "private-Subject.MayWatch"}}
	subject.Usage.Uses[0].Basis = footprint.Requested
	subject.Usage.Uses[0].Count = 1
	subject.Usage.Rules.In = map[string][]footprint.Rule{"": {{Groups: []string{""}, Resources: []string{"private-Rule"}, Verbs: []string{"get"}}}}
	resource := &subject.Resources[0]
	resource.Definition.Loosened = true
	result := &resource.Results[0]
	result.Verdict = view.Stale
	result.Stage = view.StageCached
	example := resource.Findings[0].Examples
	resource.Findings = nil
	subject.Findings = nil
	for _, d := range view.Descriptors() {
		finding := view.NewFinding(d.Kind, 1)
		finding.Examples = example
		resource.Findings = append(resource.Findings, finding)
	}
	history := report.NewHistory(fixture.Now)
	episode := view.Event{}
	fill(reflect.ValueOf(&episode).Elem(), "", suffix)
	history.Event(episode)

	log := evidence.NewLog(io.Discard, evidence.Options{Instance: "private-Instance"})
	t.Cleanup(log.Close)
	latest := func() *view.Snapshot { return snapshot }
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector.New(latest, collector.NewLags()))
	server := NewServer(Options{
		Snapshot: latest, History: history, Usage: log.UsageRecords, Gatherer: registry, Logger: slog.New(slog.DiscardHandler), Pod: "private-Pod",
	})
	bodies := map[string]string{}
	for _, path := range []string{"/", ReportPath, UsagePath, "/metrics", "/freshz"} {
		request := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)
		request.RemoteAddr = from
		reply := httptest.NewRecorder()
		server.Handler.ServeHTTP(reply, request)
		if bodies[path] = reply.Body.String(); !strings.Contains(bodies[path], "public") {
			t.Fatalf("%s does not name the subject: %s", path, bodies[path])
		}
	}
	return bodies
}

func TestNoRouteTellsARemoteCallerANameOrARule(t *testing.T) {
	for path, body := range filledRoutes(t, remote, "") {
		if leaked := slices.Compact(slices.Sorted(slices.Values(marked.FindAllString(body, -1)))); len(leaked) > 0 {
			t.Errorf("%s shows %s: hide each with builder.private, or add it to publicFields", path, leaked)
		}
	}
	own := filledRoutes(t, loopback, "")
	for _, want := range []string{"Object.Key", "Caller.Function", "Example.Managers", "FieldChange.Path", "Rule", "Subject.MayWatch"} {
		if !strings.Contains(own[ReportPath], "private-"+want) {
			t.Errorf("the pod's own caller does not see %s", want)
		}
	}
	if leaked := marked.FindString(own["/metrics"] + own["/freshz"]); leaked != "" {
		t.Errorf("the metrics or /freshz show %s", leaked)
	}
}

func TestEveryRouteIsPlainText(t *testing.T) {
	for path, body := range filledRoutes(t, loopback, "\x1b\x7f\u009b\u202e\u2066") {
		if at := strings.IndexFunc(body, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }); at >= 0 {
			t.Errorf("%s has %q", path, body[max(at-60, 0):at+1])
		}
	}
}
