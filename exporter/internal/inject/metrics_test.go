package inject

import (
	"slices"
	"strings"
	"testing"
)

func TestMetricsPageIsGuessed(t *testing.T) {
	const scraped = "prometheus.io/scrape=true prometheus.io/port="
	one := func(fields string) string { return "containers: [{name: a, " + fields + "}]" }
	for name, c := range map[string]struct{ annotations, spec, want string }{
		"laid out like Flux": {scraped + "8080",
			one("args: [--watch-all-namespaces], ports: [{name: http-prom, containerPort: 8080}, {name: healthz, containerPort: 9440}]"),
			"http://127.0.0.1:8080/metrics"},
		"like cert-manager": {"", one("ports: [{name: http-metrics, containerPort: 9402}, {name: http-healthz, containerPort: 9403}]"),
			"http://127.0.0.1:9402/metrics"},
		"like an older cert-manager": {scraped + "9402 prometheus.io/path=/metrics", one("ports: [{containerPort: 9402}]"),
			"http://127.0.0.1:9402/metrics"},
		"like sealed-secrets": {"", one("args: [--listen-addr, ':8080', --listen-metrics-addr, ':8081'], ports: [{name: http, containerPort: 8080}]"),
			"http://127.0.0.1:8081/metrics"},
		"like an older sealed-secrets": {"", one("ports: [{name: http, containerPort: 8080}]"), "http://127.0.0.1:8080/metrics"},
		"like kubebuilder": {"",
			one("args: ['--metrics-bind-address=:8443', '--health-probe-bind-address=:8081'], ports: [{name: webhook-server, containerPort: 9443}]"),
			"https://127.0.0.1:8443/metrics"},
		"like an older kubebuilder": {scraped + "8443",
			"containers: [{name: kube-rbac-proxy, ports: [{name: https, containerPort: 8443}]}, {name: a, args: ['--metrics-bind-address=127.0.0.1:8080']}]",
			"http://127.0.0.1:8080/metrics"},
		"controller-runtime's default":    {"", bare, "http://127.0.0.1:8080/metrics"},
		"the default beside a mesh":       {scraped + "15020", "containers: [{name: istio-proxy}, {name: a}]", "http://127.0.0.1:8080/metrics"},
		"the default where a probe works": {"", one("args: ['--listen=:8080'], readinessProbe: {httpGet: {port: 8080}}"), "http://127.0.0.1:8080/metrics"},
		"a variable":                      {"", one("env: [{name: METRICS_PORT, value: '8000'}]"), "http://127.0.0.1:8000/metrics"},
		"a flag made of a variable":       {"", one("args: ['--metrics-addr=:$(P)'], env: [{name: P, value: '7000'}]"), "http://127.0.0.1:7000/metrics"},
		"a shell script":                  {"", one(`command: [sh, -c, 'exec run -metrics-addr "[::1]:7001"']`), "http://[::1]:7001/metrics"},
		"TLS turned off":                  {"", one("args: ['--metrics-bind-address=:8443', --metrics-secure=false]"), "http://127.0.0.1:8443/metrics"},
		"TLS turned on":                   {"", one("args: [--metrics-secure, '--metrics-bind-address=:8080']"), "https://127.0.0.1:8080/metrics"},
		"another path":                    {scraped + "9000 prometheus.io/path=/q/metrics prometheus.io/scheme=https", bare, "https://127.0.0.1:9000/q/metrics"},
		"a path that names a host":        {scraped + "9000 prometheus.io/path=@example.com/", bare, "http://127.0.0.1:9000/metrics"},
		"a flag wins over a port's name":  {"", one("args: [--metrics-port=7000], ports: [{name: metrics, containerPort: 8080}]"), "http://127.0.0.1:7000/metrics"},
		"two pages": {scraped + "9001", one("ports: [{name: https-metrics, containerPort: 9000}]"),
			"https://127.0.0.1:9000/metrics http://127.0.0.1:9001/metrics"},
		"a gRPC metrics service beside the page": {"", one("args: ['--metrics-service-bind-address=:9666', '--metrics-bind-address=:8080']"),
			"http://127.0.0.1:8080/metrics"},

		"turned off by annotation":                          {"metrics-guess=false", bare, ""},
		"named by annotation":                               {"metrics-url=http://127.0.0.1:1234/metrics", bare, ""},
		"the host's network":                                {scraped + "8080", "hostNetwork: true, " + one("args: ['--metrics-addr=127.0.0.1:8080']"), ""},
		"turned off in the controller":                      {"", one("args: [--metrics-bind-address=0], ports: [{name: metrics, containerPort: 8080}]"), ""},
		"another host":                                      {"", one("args: ['--metrics-address=collector.example.com:8125']"), ""},
		"an address from a ConfigMap":                       {"", one("env: [{name: METRICS_ADDR, valueFrom: {configMapKeyRef: {name: c, key: k}}}]"), ""},
		"a webhook on the default port":                     {"", one("args: [--webhook-port=8080], ports: [{name: http, containerPort: 8080}]"), ""},
		"gRPC on the default port":                          {"", one("livenessProbe: {grpc: {port: 8080}}"), ""},
		"TLS on the default port":                           {"", one("livenessProbe: {httpGet: {port: 8080, scheme: HTTPS}}"), ""},
		"an unknown use of the default":                     {"", one("ports: [{name: api, containerPort: 8080}]"), ""},
		"annotations on a gRPC port":                        {scraped + "9090", one("ports: [{name: grpc-metrics, containerPort: 9090}]"), ""},
		"metrics over UDP":                                  {"", one("ports: [{name: metrics, containerPort: 8080, protocol: UDP}]"), ""},
		"a neighbour's port":                                {scraped + "9121", "containers: [{name: manager}, {name: redis, ports: [{name: metrics, containerPort: 9121}]}]", ""},
		"a native sidecar's port":                           {"", "initContainers: [{name: db, restartPolicy: Always, ports: [{containerPort: 8080}]}], " + bare, ""},
		"annotations for the sidecar":                       {scraped + "9976", one("ports: [{name: api, containerPort: 8080}]"), ""},
		"no telling which is the subject":                   {"", "containers: [{name: a, ports: [{name: metrics, containerPort: 9000}]}, {name: b}]", ""},
		"the default while annotations are for the sidecar": {scraped + "9976", bare, "http://127.0.0.1:8080/metrics"},
	} {
		pod, err := admit(t, c.annotations, c.spec)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		args := pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1].Args
		var guesses []string
		for _, arg := range args {
			if url, found := strings.CutPrefix(arg, "--controller.metrics-guess="); found {
				guesses = append(guesses, url)
			}
		}
		if got := strings.Join(guesses, " "); got != c.want {
			t.Errorf("%s: guessed %q, want %q", name, got, c.want)
		}
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--controller.token-file") }) {
			t.Errorf("%s: the sidecar would send its token: %q", name, args)
		}
	}
}
