package admission

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

type situation struct {
	// limitRange is one item of a LimitRange, quota the spec of a ResourceQuota, and level that of Pod Security.
	limitRange, quota, level string
	spec                     string
	// strict says that the API server refuses a sidecar of a fixed, small size.
	strict bool
	// onlyWebhook marks what `inject` cannot know, as it asks no cluster.
	onlyWebhook bool
	// refusal is part of the warning with which the webhook leaves the pod alone.
	refusal string
}

func sized(resources string) string {
	return "containers: [{name: a, image: a, resources: {" + resources + "}}]"
}

const (
	modest = "requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi}"
	large  = "requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}"
)

var situations = map[string]situation{
	"a minimum":                    {limitRange: "type: Container, min: {cpu: 100m, memory: 64Mi}", spec: sized(modest), strict: true},
	"a minimum met by a large pod": {limitRange: "type: Container, min: {cpu: 100m, memory: 100Mi}", spec: sized(large), strict: true},
	"a minimum met by defaults":    {limitRange: "type: Container, min: {cpu: 100m, memory: 64Mi}", spec: sized(""), strict: true},
	"a ratio":                      {limitRange: "type: Container, maxLimitRequestRatio: {cpu: 2, memory: 2}", spec: sized(large), strict: true},
	"defaults for everything": {
		limitRange: "type: Container, min: {cpu: 50m}, max: {cpu: 1, memory: 1Gi, ephemeral-storage: 1Gi}", spec: sized(""), strict: true},
	"a high minimum": {limitRange: "type: Container, min: {cpu: 1, memory: 1Gi}", spec: sized(large), strict: true, onlyWebhook: true},
	"a low maximum":  {limitRange: "type: Container, max: {cpu: 100m, memory: 100Mi}", spec: sized(""), strict: true, onlyWebhook: true},
	"a maximum that is too low": {
		limitRange: "type: Container, max: {memory: 32Mi}", spec: sized(""), strict: true, refusal: "the sidecar needs 48Mi"},
	"a full pod": {limitRange: "type: Pod, max: {memory: 2Gi}", spec: sized(large), strict: true, refusal: "of memory in each pod"},

	"a quota that demands limits": {quota: "hard: {requests.cpu: 4, limits.cpu: 4, limits.memory: 4Gi}", spec: sized(modest)},
	"a full quota":                {quota: "hard: {limits.memory: 2Gi}", spec: sized(large), strict: true, refusal: "no room for 128Mi more"},
	"a full quota for others":     {quota: "scopes: [Terminating], hard: {limits.memory: 2Gi}", spec: sized(large)},
	"a quota that BestEffort pods escape": {
		quota: "scopes: [NotBestEffort], hard: {limits.cpu: 100m}", spec: sized(""), strict: true, onlyWebhook: true},

	"Guaranteed":                             {spec: sized("limits: {cpu: 1, memory: 1Gi}")},
	"a limit on storage":                     {spec: sized("requests: {cpu: 10m}, limits: {ephemeral-storage: 50Mi}")},
	"resources of the pod":                   {spec: "resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 100m, memory: 64Mi}}, " + sized("")},
	"resources of the pod and its container": {spec: "resources: {limits: {memory: 256Mi}}, " + sized(modest)},
	"resources of the pod under a LimitRange": {
		limitRange: "type: Container, min: {cpu: 100m}", spec: "resources: {requests: {cpu: 100m}}, " + sized(""), refusal: "move them to its containers"},

	"restricted": {level: "restricted", spec: `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: a, image: a, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]`},
	"baseline, as root":  {level: "baseline", spec: "securityContext: {runAsUser: 0}, " + sized("")},
	"a user namespace":   {level: "baseline", spec: "hostUsers: false, " + sized("")},
	"the host's network": {spec: "hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 9976}]}]"},
	"a Job's pod":        {spec: "restartPolicy: Never, activeDeadlineSeconds: 60, " + sized("")},
	"a proxy and envFrom": {spec: `containers: [{name: a, image: a, envFrom: [{secretRef: {name: s}}],
		env: [{name: NO_PROXY, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}]`},
	"a Windows host process": {
		spec:    "hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}}, containers: [{name: a, image: a, securityContext: {windowsOptions: {hostProcess: true}}}]",
		refusal: "does not run on Windows"},
}

func TestInjectedPodIsAdmittedAsBefore(t *testing.T) {
	s := newSite(t)
	for name, c := range situations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := s.namespace(t, cmp.Or(c.level, "privileged"))
			if c.limitRange != "" {
				s.addLimitRange(t, namespace, c.limitRange)
			}
			if c.quota != "" {
				s.addQuota(t, namespace, c.quota)
			}
			pod := podIn(t, namespace, c.spec)
			pod.Annotations = map[string]string{"stalewatch.io/tap": "true", "stalewatch.io/hook": "true"}
			var before *corev1.Pod
			rig.Eventually(t, "the pod itself to be admitted", func() (err error) {
				before, _, err = s.try(t, pod)
				return err
			})
			if c.strict {
				s.awaitRefusalOfFixedSidecar(t, pod)
			}

			after, warned, err := s.try(t, labelled(pod))
			if err != nil {
				t.Fatalf("with the webhook: %v", err)
			}
			if c.refusal != "" {
				if hasSidecar(after) || !strings.Contains(warned, c.refusal) {
					t.Errorf("want no sidecar and a warning with %q, got %q", c.refusal, warned)
				}
				return
			}
			expectSidecarAndClass(t, before, after, warned)
			if !c.onlyWebhook {
				if after, warned, err = s.try(t, injectByCommand(t, pod)); err != nil {
					t.Fatalf("with inject: %v", err)
				}
				expectSidecarAndClass(t, before, after, warned)
			}
		})
	}
}

// awaitRefusalOfFixedSidecar shows that the situation is a hard one, and that the API server has learned of it.
func (s site) awaitRefusalOfFixedSidecar(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	pod = pod.DeepCopy()
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, *parse[corev1.Container](t,
		"{name: fixed, image: a, restartPolicy: Always, resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: 200m, memory: 128Mi}}}"))
	rig.Eventually(t, "a sidecar of a fixed size to be refused", func() error {
		if _, _, err := s.try(t, pod); err == nil {
			return errors.New("it is admitted")
		}
		return nil
	})
}

// expectSidecarAndClass lets only a BestEffort pod change its class, which makes it no easier to evict.
func expectSidecarAndClass(t *testing.T, before, after *corev1.Pod, warned string) {
	t.Helper()
	if !hasSidecar(after) || warned != "" {
		t.Errorf("want a sidecar and no warning, got %q", warned)
	}
	if was := before.Status.QOSClass; was != corev1.PodQOSBestEffort && after.Status.QOSClass != was {
		t.Errorf("the pod was %s, and is %s", was, after.Status.QOSClass)
	}
}
