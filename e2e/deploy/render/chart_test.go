// Package render checks what Helm and Kustomize make of our files. It needs no cluster.
package render

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func helm(t *testing.T, program, values string, args ...string) rig.Command {
	t.Helper()
	return rig.Command{Path: rig.Program(t, program), Args: append(args,
		filepath.Join(rig.Root(t), "charts", "stalewatch"), "--namespace=home", "--values="+rig.File(t, "values.yaml", values))}
}

type object struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
	Rules    []rbacv1.PolicyRule
	Data     map[string]string
	Spec     struct {
		Groups []struct {
			Rules []struct {
				Alert, Record, Expr string
				Labels              map[string]string
			}
		}
	}
}

func decode[T any](t *testing.T, manifests string) []T {
	t.Helper()
	var all []T
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var one *T
		err := decoder.Decode(&one)
		if errors.Is(err, io.EOF) {
			return all
		}
		rig.Check(t, err)
		if one != nil {
			all = append(all, *one)
		}
	}
}

func render(t *testing.T, values string, args ...string) []object {
	t.Helper()
	return decode[object](t, node.Output(t, helm(t, "helm", values, slices.Concat([]string{"template"}, args, []string{"stalewatch"})...)))
}

func ofKind(objects []object, kind string) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.Kind != kind })
}

func everything(t *testing.T) string {
	t.Helper()
	values, err := os.ReadFile("testdata/everything.yaml")
	rig.Check(t, err)
	return string(values)
}

func TestLintPassesAndRendersAreIdentical(t *testing.T) {
	for _, values := range []string{"", "injector: {enabled: false}\nstandalone: {enabled: true}", everything(t)} {
		var rendered [][]map[string]any
		for _, program := range []string{"bin/helm3", "helm"} {
			node.Output(t, helm(t, program, values, "lint", "--strict"))
			template := helm(t, program, values, "template", "stalewatch")
			first := node.Output(t, template)
			if diff := cmp.Diff(first, node.Output(t, template)); diff != "" {
				t.Errorf("two renders by %s differ:\n%s", program, diff)
			}
			rendered = append(rendered, decode[map[string]any](t, first))
		}
		if len(rendered[0]) == 0 || len(rendered[0]) != len(rendered[1]) {
			t.Errorf("Helm 3 makes %d objects and Helm 4 %d", len(rendered[0]), len(rendered[1]))
		}
	}
}

// rights lists every rule as "namespace verbs resource.group name".
func rights(objects []object) []string {
	var all []string
	for _, o := range objects {
		for _, r := range o.Rules {
			all = append(all, strings.TrimSpace(fmt.Sprintf("%s %s %s.%s %s", o.Metadata.Namespace,
				strings.Join(r.Verbs, ","), strings.Join(r.Resources, ","), strings.Join(r.APIGroups, ","), strings.Join(r.ResourceNames, ","))))
		}
	}
	return slices.Sorted(slices.Values(all))
}

func TestStandaloneGetsExactlyTheRightsItNeeds(t *testing.T) {
	const read, crd = "get,list,watch ", "get,list,watch customresourcedefinitions.apiextensions.k8s.io "
	for standalone, want := range map[string][]string{
		"events: false": {
			read + "daemonsets.apps", read + "deployments.apps", read + "poddisruptionbudgets.policy", read + "replicasets.apps",
			read + "replicationcontrollers.", read + "statefulsets.apps", "kube-system get leases.coordination.k8s.io kube-controller-manager",
		},
		"subjects: [{name: a, resources: [deploy, apps/v1/Deployment, v1/ConfigMap, ingresses.networking, services.serving.knative.dev]}]": {
			read + "configmaps.", read + "deployments.apps", read + "ingresses.networking.k8s.io",
			read + "services.serving.knative.dev", crd + "services.serving.knative.dev",
		},
		"defaults: {namespaces: [x]}, subjects: [{name: a, resources: [nodes, secrets, {name: data.v1.example.com, namespaces: [z]}]}]": {
			read + "nodes.", "x " + read + "secrets.", "z " + read + "data.example.com", crd + "data.example.com",
		},
		"subjects: [{name: a, profile: cert-manager, namespaces: [x], lease: {enabled: false}}]": {
			"x " + read + "certificates.cert-manager.io", "x " + read + "issuers.cert-manager.io", read + "clusterissuers.cert-manager.io",
			crd + "certificates.cert-manager.io", crd + "issuers.cert-manager.io", crd + "clusterissuers.cert-manager.io",
			"get,list deployments.apps cert-manager",
		},
		"subjects: [{name: a, profile: kro, workload: {namespace: z}}, {name: b, resources: [nodes], workload: {kind: StatefulSet, name: b}}]": {
			read + "resourcegraphdefinitions.kro.run", crd + "resourcegraphdefinitions.kro.run", read + "nodes.",
			"get,list leases.coordination.k8s.io controller.kro.run", "z get deployments.apps kro", "home get statefulsets.apps b",
		},
		`events: true, profiles: [{name: p, lease: {name: l}, resources: [{name: jobs.batch, namespaces: [x]}]}],
		  subjects: [{name: a, profile: p, lease: {namespace: z}, definitions: {podSelector: a=b}}]`: {
			"x " + read + "jobs.batch", "z get leases.coordination.k8s.io l", "home list pods.", "home create events.",
		},
	} {
		got := rights(render(t, "injector: {enabled: false}\nstandalone: {enabled: true, "+strings.ReplaceAll(standalone, "\t", " ")+"}"))
		if diff := cmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", standalone, diff)
		}
	}
}

func TestInjectorRights(t *testing.T) {
	for values, want := range map[string][]string{
		"": {
			"get,patch mutatingwebhookconfigurations.admissionregistration.k8s.io stalewatch.home-injector",
			"home get,patch secrets. stalewatch-injector", "list limitranges.", "list pods.", "list resourcequotas.",
		},
		"injector: {certificate: {certManager: {enabled: true}}}": {"list limitranges.", "list pods.", "list resourcequotas."},
	} {
		if diff := cmp.Diff(want, rights(render(t, values))); diff != "" {
			t.Errorf("%q (-want +got):\n%s", values, diff)
		}
	}
}

func TestWebhookListensWhereAPrivateClusterReachesIt(t *testing.T) {
	rendered := node.Output(t, helm(t, "helm", "networkPolicy: {enabled: true}", "template", "stalewatch"))
	for _, want := range []string{"--webhook.listen-address=:10250", "containerPort: 10250", "{port: 10250, protocol: TCP}"} {
		if !strings.Contains(rendered, want) {
			t.Errorf("the chart lacks %q", want)
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	const subject = "standalone: {enabled: true, subjects: [{name: a, %s}]}"
	for values, want := range map[string]string{
		"injektor: {}":                                                     "injektor",
		"standalone: {shards: 0}":                                          "shards",
		"standalone: {enabled: true, subjects: []}":                        "subjects is empty",
		"prometheusRule: {enabled: true, disabled: [Nope]}":                `no alert "Nope"`,
		fmt.Sprintf(subject, "tap: {dir: /tmp}"):                           "tap",
		fmt.Sprintf(subject, "selector: a=b"):                              "needs a profile or resources",
		fmt.Sprintf(subject, "profile: flax"):                              "unknown profile",
		fmt.Sprintf(subject, "resources: ['*']"):                           "cannot be derived",
		fmt.Sprintf(subject, "resources: ['widgets.*']"):                   "cannot be derived",
		fmt.Sprintf(subject, "resources: [widgets]"):                       "cannot be derived",
		fmt.Sprintf(subject, "resources: [example.com/v1/Widget]"):         "cannot be derived",
		fmt.Sprintf(subject, "resources: [pods], canary: {enabled: true}"): "needs a namespace",
	} {
		if _, stderr, code := rig.Run(t, helm(t, "helm", values, "template", "stalewatch")); code == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit code %d and %q, want a failure with %q", values, code, stderr, want)
		}
	}
}

func TestOperatorObjectsNeedTheirKindOrARequest(t *testing.T) {
	for _, kind := range []string{"PodMonitor", "ServiceMonitor", "PrometheusRule"} {
		served, key := "--api-versions=monitoring.coreos.com/v1/"+kind, strings.ToLower(kind[:1])+kind[1:]
		asked := ofKind(render(t, key+": {enabled: true, labels: {release: stack}}"), kind)
		got := []int{
			len(ofKind(render(t, ""), kind)), len(ofKind(render(t, "", served), kind)),
			len(ofKind(render(t, key+": {enabled: false}", served), kind)), len(asked),
		}
		if !slices.Equal(got, []int{0, 1, 0, 1}) || asked[0].Metadata.Labels["release"] != "stack" {
			t.Errorf("%s by default, if served, if refused and if asked for: %v, want 0 1 0 1 and the label; got %v", kind, got, asked)
		}
	}
}

func TestRulesAndDashboardsAreShippedWhole(t *testing.T) {
	objects := render(t, everything(t))
	want, got := map[string]int{}, map[string]int{}
	files, err := filepath.Glob(filepath.Join(rig.Root(t), "alerts", "*.rules.yaml"))
	rig.Check(t, err)
	for _, name := range files {
		text, err := os.ReadFile(name)
		rig.Check(t, err)
		want["alert"] += strings.Count(string(text), "- alert: ") - strings.Count(string(text), "- alert: StalewatchVerdictUnknown\n")
		want["record"] += strings.Count(string(text), "- record: ")
	}
	for _, group := range ofKind(objects, "PrometheusRule")[0].Spec.Groups {
		for _, rule := range group.Rules {
			switch {
			case rule.Alert != "" && rule.Labels["team"] == "platform" && rule.Labels["severity"] != "":
				got["alert"]++
			case rule.Record != "" && (rule.Record != "stalewatch:freshness_objective:ratio" || rule.Expr == "vector(0.99)"):
				got["record"]++
			}
		}
	}
	if !maps.Equal(want, got) {
		t.Errorf("the PrometheusRule has %v as configured, want %v", got, want)
	}
	dashboards := 0
	for _, o := range ofKind(objects, "ConfigMap") {
		for name, text := range o.Data {
			if o.Metadata.Labels["grafana_dashboard"] == "1" {
				original, err := os.ReadFile(filepath.Join(rig.Root(t), "charts/stalewatch/files/dashboards", strings.TrimPrefix(name, "stalewatch-")))
				if dashboards++; err != nil || string(original) != text {
					t.Errorf("%s differs from its file (%v)", name, err)
				}
			}
		}
	}
	if dashboards == 0 {
		t.Error("no dashboard was rendered")
	}
}
