package inject

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

// admit injects a pod as the webhook does, and reads the result with the real API types.
// A setting whose name has a slash is somebody else's annotation.
func admit(t *testing.T, settings, spec string) (*corev1.Pod, error) {
	t.Helper()
	return injectWith(t, Options{Admitted: true}, settings, spec)
}

func injectWith(t *testing.T, options Options, settings, spec string) (*corev1.Pod, error) {
	t.Helper()
	options.Image = "stalewatch:test"
	var annotations []string
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		if !strings.Contains(name, "/") {
			name = prefix + name
		}
		annotations = append(annotations, fmt.Sprintf("%q: %q", name, value))
	}
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {name: widgets, annotations: {%s}}, spec: {%s}}", strings.Join(annotations, ", "), spec))
	if err != nil {
		t.Fatal(err)
	}
	pod, err := Decode[Pod](text)
	if err != nil {
		t.Fatal(err)
	}
	injection, err := Plan(&pod, options)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(splice.JSONPatch(injection.Edits(nil)))
	if err == nil {
		text, err = patch.Apply(text)
	}
	var typed corev1.Pod
	if err == nil {
		err = yaml.UnmarshalStrict(text, &typed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &typed, nil
}

// facts lists what a test may ask of an injected pod, as "container what".
func facts(pod *corev1.Pod) []string {
	var all []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		add := func(format string, args ...any) { all = append(all, c.Name+" "+fmt.Sprintf(format, args...)) }
		for _, arg := range c.Args {
			add("%s", arg)
		}
		for _, v := range c.Env {
			add("%s=%s", v.Name, v.Value)
		}
		for _, m := range c.VolumeMounts {
			add("mounts %s at %s", m.Name, m.MountPath)
		}
		for _, p := range c.Ports {
			add("port %d host %d", p.ContainerPort, p.HostPort)
		}
		r := c.Resources
		add("cpu %s/%s memory %s/%s", r.Requests.Cpu(), r.Limits.Cpu(), r.Requests.Memory(), r.Limits.Memory())
		add("native %t gated %t", c.RestartPolicy != nil, c.StartupProbe != nil || c.ReadinessProbe != nil || c.LivenessProbe != nil)
		if c.SecurityContext != nil && c.SecurityContext.RunAsUser != nil {
			add("user %d", *c.SecurityContext.RunAsUser)
		}
	}
	return all
}

const (
	bare      = "containers: [{name: a}]"
	mount     = "volumeMounts: [{name: account, mountPath: " + accountDir + "}]"
	withToken = "containers: [{name: a, " + mount + "}]"
)

func affinity(expressions string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: " + expressions + "}]}}}, "
}

func TestPlan(t *testing.T) {
	for name, c := range map[string]struct {
		settings, spec string
		want           []string
	}{
		"defaults": {"", withToken, []string{
			"stalewatch --subject=widgets", "stalewatch port 9976 host 0", "stalewatch native true gated false",
			"stalewatch cpu 10m/0 memory 32Mi/128Mi", "stalewatch GOMEMLIMIT=104MiB", "stalewatch mounts account at " + accountDir,
		}},
		"plain container": {"native-sidecar=false", bare, []string{"stalewatch native false gated false"}},
		"automount off":   {"", "automountServiceAccountToken: false, " + bare, []string{"stalewatch mounts stalewatch-token at " + accountDir}},
		"token that only its owner reads": {"", "volumes: [{name: account, secret: {defaultMode: 256}}], " + withToken,
			[]string{"stalewatch mounts stalewatch-token at " + accountDir}},
		"tap": {"tap=true tap-heal-after=2m tap-relist-resumed=true", withToken, []string{
			"stalewatch native true gated true", "stalewatch --tap.listen-address=127.0.0.1:9977", "stalewatch --tap.heal-after=2m",
			"stalewatch --tap.relist-resumed", "stalewatch --tap.service-account-dir=" + keptDir + accountDir,
			"a KUBERNETES_SERVICE_HOST=127.0.0.1", "a KUBERNETES_SERVICE_PORT=9977", "a KUBERNETES_SERVICE_PORT_HTTPS=9977",
			"stalewatch mounts account at " + keptDir + accountDir,
			"a mounts stalewatch-tap at " + accountDir, "a mounts account at " + keptDir + accountDir,
		}},
		"tap with the controller's own server": {"tap=true",
			"containers: [{name: a, " + mount + ", env: [{name: IP, value: 10.0.0.1}, {name: KUBERNETES_SERVICE_HOST, value: $(IP)}]}]",
			[]string{"stalewatch IP=10.0.0.1", "stalewatch KUBERNETES_SERVICE_HOST=$(IP)", "a STALEWATCH_ORIGINAL_KUBERNETES_SERVICE_HOST=$(IP)"}},
		"hook in a named container": {"hook=true container=b", "containers: [{name: manager}, {name: b}]",
			[]string{"b STALEWATCH_HOOK_SOCKET=/var/run/stalewatch/hook/hook.sock", "stalewatch native true gated false"}},
		"names in the evidence": {"evidence-object-names=true feature-gates=Reads=false", bare,
			[]string{"stalewatch --evidence.object-names", "stalewatch --feature-gates=Reads=false"}},
		"ports in use": {"tap=true", "containers: [{name: a, " + mount + ", args: ['--listen=:9977', '9979'], ports: [{containerPort: 9976}]}]",
			[]string{"stalewatch port 9978 host 0", "a KUBERNETES_SERVICE_PORT=9980"}},
		"a client of the sidecar": {"", "containers: [{name: a, args: ['http://localhost:9976']}]", []string{"stalewatch port 9976 host 0"}},
		"a probe of /freshz": {"", "hostNetwork: true, containers: [{name: a, livenessProbe: {httpGet: {path: /freshz, port: 9976}}}]",
			[]string{"stalewatch port 9976 host 9976"}},
		"host network": {"port=19976", "hostNetwork: true, " + bare, []string{"stalewatch port 19976 host 19976", "stalewatch --web.shared-loopback"}},
		"Job":          {"", "restartPolicy: Never, " + bare, []string{"stalewatch native true gated false"}},
		"Guaranteed stays Guaranteed": {"", "containers: [{name: a, resources: {requests: {cpu: 1000m}, limits: {cpu: 1, memory: 1Gi}}}]",
			[]string{"stalewatch cpu 200m/200m memory 128Mi/128Mi"}},
		"CPU limits as a quota demands": {"", "containers: [{name: a, resources: {limits: {cpu: 1}}}]", []string{"stalewatch cpu 10m/200m memory 32Mi/128Mi"}},
		"pod-level budget":              {"", "resources: {limits: {memory: 64Mi}}, " + bare, []string{"stalewatch cpu 0/0 memory 0/0"}},
		"more memory":                   {"memory-limit=1Gi", bare, []string{"stalewatch GOMEMLIMIT=921MiB"}},
		"the controller's user":         {"", "containers: [{name: a, securityContext: {runAsUser: 7}}]", []string{"stalewatch user 7"}},
		"a mesh's proxy comes first": {"tap=true",
			"containers: [{name: linkerd-proxy, securityContext: {runAsUser: 2102}}, {name: a, securityContext: {runAsUser: 7}, " + mount + "}]",
			[]string{"stalewatch user 7", "a KUBERNETES_SERVICE_HOST=127.0.0.1"}},
		"an unknown proxy comes first": {"",
			"securityContext: {runAsUser: 0}, containers: [{name: mesh, securityContext: {runAsUser: 1337}}, {name: a}]",
			[]string{"stalewatch user 65532"}},
		"containers that agree on a user": {"",
			"containers: [{name: istio-proxy, securityContext: {runAsUser: 1337}}, {name: a, securityContext: {runAsUser: 7}}, {name: b, securityContext: {runAsUser: 7}}]",
			[]string{"stalewatch user 7"}},
		"Calico's operator without the tap":    {"", "containers: [{name: tigera-operator}]", []string{"stalewatch native true gated false"}},
		"a port that only a probe names":       {"", "containers: [{name: a, readinessProbe: {tcpSocket: {port: 9976}}}]", []string{"stalewatch port 9977 host 0"}},
		"a port that only an annotation names": {"tap=true prometheus.io/port=9977", withToken, []string{"a KUBERNETES_SERVICE_PORT=9978"}},
		"Windows or Linux": {"", affinity("[{key: kubernetes.io/os, operator: In, values: [windows, linux]}]") + bare,
			[]string{"stalewatch native true gated false"}},
		"a root pod": {"", "securityContext: {runAsUser: 0}, " + bare, []string{"stalewatch user 65532"}},
		"scope and limits": {"profile=flux resources=deploy,cm namespaces=a,b selector=x=y max-staleness=2m canary=true field-manager=$(A)", bare, []string{
			"stalewatch --profile=flux", "stalewatch --resource=deploy,cm", "stalewatch --namespace=a,b", "stalewatch --selector=x=y",
			"stalewatch --max-staleness=2m", "stalewatch --canary.enabled", "stalewatch --status.field-manager=$$(A)",
		}},
	} {
		pod, err := admit(t, c.settings, c.spec)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for _, want := range c.want {
			if got := facts(pod); !slices.Contains(got, want) {
				t.Errorf("%s: %q is not among\n%s", name, want, strings.Join(got, "\n"))
			}
		}
	}
}

func TestPlanRefuses(t *testing.T) {
	for _, c := range [][3]string{
		{"image=other", bare, `"stalewatch.io/image" is not a setting`},
		{"tap=yes", bare, `stalewatch.io/tap: "yes"`},
		{"max-staleness=5s", bare, "stalewatch.io/max-staleness: 5s is too short"},
		{"grace-period=2m", bare, "longer than the staleness limit"},
		{"profile=flax", bare, `did you mean "flux"`},
		{"resources=a/b/c/d", bare, "stalewatch.io/resources:"},
		{"selector=" + strings.Repeat("a", maxValue+1), bare, "longer than 4096"},
		{"memory-limit=1e999999999", bare, "at least 48Mi"},
		{"memory-request=1Gi", bare, "above the limit"},
		{"metrics-url=http://example.com/metrics", bare, "in the pod itself"},
		{"canary-interval=5s", bare, "needs stalewatch.io/canary"},
		{"port=8080", "containers: [{name: a, ports: [{containerPort: 8080}]}]", "already uses port 8080"},
		{"port=65535 tap=true", withToken, "no free port"},
		{"container=c", bare, `no container "c"`},
		{"hook=true", "containers: [{name: a}, {name: b}]", "several containers"},
		{"tap=true", bare, "does not use the in-cluster configuration"},
		{"tap=true", "containers: [{name: a, volumeMounts: [{mountPath: " + accountDir + "/token}]}]", "mounts inside"},
		{"tap=true", "containers: [{name: tigera-operator, " + mount + "}]", "without the tap"},
		{"tap=true", "containers: [{name: a, image: 'example.com/tigera/operator:v1', " + mount + "}]", "without the tap"},
		{"tap=true", "containers: [{name: a, image: 'example.com/mirrored-calico-operator@sha256:0', " + mount + "}]", "without the tap"},
		{"tap=true native-sidecar=false", withToken, "needs a native sidecar"},
		{"native-sidecar=false", "restartPolicy: OnFailure, " + bare, "from completing"},
		{"", "os: {name: windows}, " + bare, "Windows"},
		{"", "nodeSelector: {beta.kubernetes.io/os: windows}, " + bare, "Windows"},
		{"", affinity("[{key: kubernetes.io/os, operator: In, values: [windows]}]") + bare, "Windows"},
		{"", affinity("[{key: kubernetes.io/os, operator: NotIn, values: [linux]}]") + bare, "Windows"},
		{"", "securityContext: {windowsOptions: {hostProcess: true}}, " + bare, "Windows"},
		{"", "resources: {limits: {memory: 1073741824}}, " + bare, "write it with a unit"},
		{"tap=true", "containers: [{name: a, " + mount + ", env: [{name: NO_PROXY, valueFrom: {}}, {name: B, value: $(NO_PROXY)}]}]", "write its value out"},
		{"", "volumes: [{name: stalewatch-tap}], " + bare, "rename that volume"},
		{"", "containers: [{name: a, ports: [{name: stalewatch, containerPort: 1}]}]", "rename that port"},
	} {
		if _, err := admit(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60s with %s: got the error %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestControllersOnTheHostNetworkGetDifferentPorts(t *testing.T) {
	ports := map[int32]bool{}
	for _, subject := range []string{"a", "b", "c"} {
		pod, err := admit(t, "subject="+subject, "hostNetwork: true, "+bare)
		if err != nil {
			t.Fatal(err)
		}
		ports[pod.Spec.InitContainers[0].Ports[0].HostPort] = true
	}
	if len(ports) != 3 || ports[0] {
		t.Errorf("host ports: %v", ports)
	}
}

func TestPodsThatSharedANodeStillDo(t *testing.T) {
	hostPorts := func(spec string) int {
		ports := map[int32]bool{}
		for _, id := range []string{"first", "second"} {
			pod, err := injectWith(t, Options{Admitted: true, RequestID: id}, "", "hostNetwork: true, "+spec)
			if err != nil {
				t.Fatal(err)
			}
			ports[pod.Spec.InitContainers[0].Ports[0].HostPort] = true
		}
		return len(ports)
	}
	if got := hostPorts(bare); got != 2 {
		t.Errorf("two pods with no port of their own got %d host ports, want 2", got)
	}
	if got := hostPorts("containers: [{name: a, ports: [{containerPort: 80}]}]"); got != 1 {
		t.Errorf("two pods that never shared a node got %d host ports, want 1", got)
	}
}

func TestSubjectIsTheWorkload(t *testing.T) {
	const owner = `{"labels": {"pod-template-hash": "5d8f7"}, "ownerReferences": [{"controller": true, "kind": %q, "name": %q}]}`
	for text, want := range map[string]string{
		fmt.Sprintf(owner, "ReplicaSet", "web-5d8f7"): "web",
		fmt.Sprintf(owner, "ReplicaSet", "by-hand"):   "by-hand",
		fmt.Sprintf(owner, "Job", "nightly-29123456"): "nightly",
		fmt.Sprintf(owner, "StatefulSet", "db"):       "db",
		`{"generateName": "task-"}`:                   "task",
	} {
		metadata, err := Decode[metav1.ObjectMeta]([]byte(text))
		if got := workloadName(metadata); err != nil || got != want {
			t.Errorf("%s: got %q and the error %v, want %q", text, got, err, want)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	table := "| Annotation | Flag | Default | Meaning |\n|---|---|---|---|\n"
	for _, s := range config.Settings() {
		if s.Annotation != "" {
			table += fmt.Sprintf("| `%s` | `--%s` | %s | %s |\n", s.Annotation, s.Flag, s.Default, s.Help)
		}
	}
	fixture.Generated(t, "../../../docs/injection.md", table)

	var documented, names []string
	_, section, _ := strings.Cut(contents(t, "../../../docs/injection.md"), "## Annotations")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if cell, _, found := strings.Cut(strings.TrimPrefix(line, "| "), " |"); found && strings.HasPrefix(cell, "`") {
			documented = append(documented, splitList(strings.ReplaceAll(cell, "`", ""))...)
		}
	}
	for _, k := range known() {
		names = append(names, k.name)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(documented))); diff != "" {
		t.Errorf("docs/injection.md (-code +page):\n%s", diff)
	}
}
