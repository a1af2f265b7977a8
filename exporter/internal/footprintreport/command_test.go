package footprintreport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/footprint"
)

var start = time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)

func shop() *footprint.Usage {
	rule := func(group, resources, verbs string, names ...string) footprint.Rule {
		return footprint.Rule{Groups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), Names: names}
	}
	use := func(basis footprint.Basis, verb, group, resource, namespace string) footprint.Use {
		pair := footprint.Pair{Group: group, Resource: resource, Verb: verb}
		return footprint.Use{Pair: pair, Basis: basis, Namespaces: []string{namespace}, Count: 12, Last: start.Add(time.Hour)}
	}
	return &footprint.Usage{
		Watched: []footprint.Period{{From: start, To: start.Add(26 * time.Hour)}}, Account: "system:serviceaccount:ops:shop",
		Rules: &footprint.Rules{Read: start, In: map[string][]footprint.Rule{
			"": {
				rule("", "secrets", "get list watch delete"), rule("", "/metrics", "get"),
				rule("apps", "deployments", "create patch delete"), rule("example.com", "*", "*"),
			},
			"ops": {rule("coordination.k8s.io", "leases", "get update", "shop"), rule("coordination.k8s.io", "leases", "create")},
		}},
		Uses: []footprint.Use{
			use(footprint.Requested, "watch", "", "secrets", ""), use(footprint.Sidecar, "get", "", "secrets", ""),
			use(footprint.Requested, "watch", "example.com", "widgets", ""), use(footprint.Refused, "list", "", "nodes", ""),
			use(footprint.Requested, "update", "example.com", "widgets/status", "eu"),
			use(footprint.Requested, "update", "coordination.k8s.io", "leases", "ops"),
		},
		Caches: []footprint.Cache{
			{Resource: "secrets", Objects: 33000, Bytes: 210 << 20, Reads: &footprint.Reads{Gets: 900, Objects: 1}},
			{Group: "example.com", Resource: "widgets", Objects: 40, Bytes: 80 << 10},
		},
	}
}

func logOf(t *testing.T, cluster string, u *footprint.Usage) string {
	line, err := json.Marshal(evidence.Record{
		Format: 1, Type: evidence.TypeUsage, Time: start, Cluster: cluster, Instance: "a", Run: "r", Seq: 1, Subject: "shop", Usage: &evidence.Usage{Usage: *u},
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(line) + "\n"
}

func output(t *testing.T, c command, log string) (string, error) {
	var stdout, stderr bytes.Buffer
	c.offline = c.connect == nil
	err := c.run(t.Context(), strings.NewReader(log), &stdout, &stderr)
	return stdout.String(), err
}

func TestOutputs(t *testing.T) {
	for format, file := range map[string]string{"text": "footprint.txt", "json": "footprint.json", "role": "role.yaml"} {
		got, err := output(t, command{output: format}, logOf(t, "eu", shop()))
		if err != nil {
			t.Fatal(err)
		}
		fixture.Golden(t, "testdata/"+file, got)
	}
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	const hostile = "x\"]\n- verbs: [\"*\"]\r\x1b[2J\u2028\u0085\u202e"
	u := shop()
	u.Rules.In["ops"][0].Names = []string{hostile}
	u.Rules.In[""] = append(u.Rules.In[""], footprint.Rule{Groups: []string{hostile}, Resources: []string{hostile}, Verbs: []string{"get", hostile}})
	for _, format := range []string{"text", "json", "role"} {
		got, err := output(t, command{output: format}, logOf(t, "eu", u))
		if err != nil || strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(got, "\n- verbs") {
			t.Fatalf("%s: %v\n%q", format, err, got)
		}
		if format != "role" {
			continue
		}
		var role rbacv1.Role
		if err := yaml.UnmarshalStrict([]byte(strings.Split(got, "\n---\n")[2]), &role); err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Equal(r.ResourceNames, []string{hostile}) }) {
			t.Errorf("got %+v", role)
		}
	}
}

func TestNoRoleWithoutGrounds(t *testing.T) {
	serve := func(code int, body string) []string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}))
		t.Cleanup(server.Close)
		return []string{server.URL}
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	log := logOf(t, "eu", shop())
	brief := shop()
	brief.Watched[0].To = start.Add(5 * time.Second)
	for want, c := range map[string]struct {
		command
		log string
	}{
		"no usage in the logs, which hold 0 evidence records and 1 other": {log: "hello\n"},
		"no usage in the logs, which hold 1 evidence":                     {log: strings.Replace(log, `"type":"usage"`, `"type":"start"`, 1)},
		"0 evidence records":          {log: strings.Replace(log, `"in":[""]`, `"in":[]`, 1)},
		"no request has passed":       {log: logOf(t, "eu", &footprint.Usage{})},
		"watched for 5s":              {log: logOf(t, "eu", brief)},
		"one cluster at a time":       {log: log + logOf(t, "us", shop())},
		`there is usage of "shop"`:    {command{subject: "shoo"}, log},
		"no such file":                {command: command{files: []string{"absent.log"}}},
		"connection refused":          {command{urls: []string{closed.URL}, files: []string{"-"}}, log},
		"404 Not Found":               {command: command{urls: serve(http.StatusNotFound, "")}},
		"not stalewatch's usage":      {command: command{urls: serve(http.StatusOK, `{"status":"ok"}`)}},
		"lacks its usage":             {command: command{urls: serve(http.StatusOK, `{"records":[{"stalewatch_evidence":1}]}`)}},
		"the tap and the Rights gate": {command: command{urls: serve(http.StatusOK, `{"records":[]}`)}},
		"port-forward":                {command: command{urls: serve(http.StatusOK, `{"records":[`+logOf(t, "eu", shop().Redact())+`]}`)}},
	} {
		c.output = "role"
		if got, err := output(t, c.command, c.log); got != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v and %q", want, err, got)
		}
	}
}
