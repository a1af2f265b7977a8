package inject

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func policyOf(t *testing.T, text string) Policy {
	t.Helper()
	var policy Policy
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &policy); err != nil {
		t.Fatal(err)
	}
	return policy
}

func limitRange(item string) string { return "limitRanges: [{spec: {limits: [{" + item + "}]}}]" }

func sized(resources string) string { return "containers: [{name: a, resources: {" + resources + "}}]" }

const burstable = "requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 1, memory: 1Gi}"

func TestSizeInAKnownNamespace(t *testing.T) {
	const quota = "quotas: [{metadata: {name: q}, spec: {%s}, status: {hard: {%s}, used: {%s}}}]"
	for name, c := range map[string]struct{ policy, settings, spec, want string }{
		"no policy":                 {"", "", sized(burstable), "cpu 10m/200m memory 32Mi/128Mi"},
		"unread":                    {"unread: true", "", sized(burstable), "cpu 100m/200m memory 64Mi/128Mi"},
		"a minimum":                 {limitRange("type: Container, min: {cpu: 500m, memory: 64Mi}"), "", sized(burstable), "cpu 500m/500m memory 64Mi/128Mi"},
		"a maximum":                 {limitRange("type: Container, max: {cpu: 100m, memory: 100Mi}"), "", sized(burstable), "cpu 10m/100m memory 32Mi/100Mi"},
		"a ratio":                   {limitRange("type: Container, maxLimitRequestRatio: {cpu: 3, memory: 1.5}"), "", sized(burstable), "cpu 67m/200m memory 86Mi/128Mi"},
		"a maximum that is too low": {limitRange("type: Container, max: {memory: 32Mi}"), "", sized(burstable), "the sidecar needs 48Mi"},
		"an annotation below the minimum": {limitRange("type: Container, min: {cpu: 100m}"), "cpu-request=20m", sized(burstable),
			"wants at least 100m of cpu in each container"},
		"a full pod": {limitRange("type: Pod, max: {memory: 1Gi}"), "", sized(burstable), "a limit of at most 1Gi of memory in each pod"},
		"a first limit in the pod": {limitRange("type: Pod, min: {memory: 256Mi}"), "", sized("requests: {memory: 256Mi}"),
			"at least 256Mi of memory in each pod"},
		"room in a quota": {fmt.Sprintf(quota, "", "requests.cpu: 1110m", "requests.cpu: 1"), "", sized(burstable), "cpu 10m/200m memory 32Mi/128Mi"},
		"no room": {fmt.Sprintf(quota, "", "limits.memory: 2Gi", "limits.memory: 1Gi"), "", sized(burstable),
			`"q" has no room for 128Mi more of limits.memory`},
		"no room, in another's quota": {fmt.Sprintf(quota, "scopes: [Terminating]", "cpu: 0", ""), "", sized(burstable), "cpu 10m/200m memory 32Mi/128Mi"},
		"no room for its priority": {
			fmt.Sprintf(quota, "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}", "cpu: 100m", ""),
			"", "priorityClassName: high, " + sized(burstable), "no room for 10m more of cpu"},
		"an init container has reserved the room": {fmt.Sprintf(quota, "", "cpu: 1", ""), "",
			"initContainers: [{name: i, resources: {requests: {cpu: 1}}}], " + sized(burstable), "cpu 10m/0 memory 32Mi/128Mi"},
		"a quota for other classes": {fmt.Sprintf(quota, "scopes: [NotBestEffort]", "limits.cpu: 4", ""), "", bare, "cpu 0/0 memory 0/0"},
		"the pod's own resources under a LimitRange": {limitRange("type: Container, min: {cpu: 100m}"), "",
			"resources: {limits: {cpu: 100m}}, " + bare, "move them to its containers"},
	} {
		pod, err := injectWith(t, Options{Admitted: true, Policy: policyOf(t, c.policy)}, c.settings, c.spec)
		if err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got the error %v, want %q", name, err, c.want)
		}
		if err == nil && !slices.Contains(facts(pod), "stalewatch "+c.want) {
			t.Errorf("%s: got %v, want %s", name, pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1].Resources, c.want)
		}
	}
}

func TestSizeInAnUnknownNamespace(t *testing.T) {
	for spec, want := range map[string]string{
		sized(burstable): "cpu 100m/200m memory 64Mi/128Mi",
		bare:             "cpu 0/0 memory 128Mi/128Mi",
		sized("requests: {cpu: 5m, memory: 16Mi}"): "cpu 10m/0 memory 32Mi/128Mi",
		sized("requests: {cpu: 4, memory: 8Gi}"):   "cpu 200m/0 memory 128Mi/128Mi",
	} {
		pod, err := injectWith(t, Options{}, "", spec)
		if err != nil || !slices.Contains(facts(pod), "stalewatch "+want) {
			t.Fatalf("%s: got %v and the error %v, want %s", spec, pod, err, want)
		}
	}
}

func TestLimitRangeInTheInputCounts(t *testing.T) {
	const input = "{apiVersion: v1, kind: Pod, metadata: {namespace: shop}, spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]}}\n---\n" +
		"{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s}, spec: {limits: [{type: Container, min: {cpu: 0.5}}]}}\n"
	for namespace, want := range map[string]amount{"shop": 500, "other": 200} {
		injected := workloadsOf(t, mustPipe(t, withTap(), fmt.Sprintf(input, namespace)))
		if got := injected[0].pod.Spec.InitContainers[0].Resources.of(cpu).request; got != want {
			t.Errorf("with a LimitRange in %s the sidecar asks for %vm, want %vm", namespace, got, want)
		}
	}
}

// Whatever minimum and ratio the controller meets, the sidecar meets them too.
func TestSidecarMeetsTheLimitRangeThatThePodMeets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		admitted := random.IntN(2) == 0
		highestMinimum := 200 // `inject` does not follow a pod beyond this
		if admitted {
			highestMinimum = 2000
		}
		minimum := 1 + random.IntN(highestMinimum)
		request := minimum + random.IntN(3)*random.IntN(500)
		limit := request + random.IntN(3)*random.IntN(2000)
		ratio := (limit + request - 1) / request
		options := Options{Admitted: admitted}
		if admitted {
			options.Policy = policyOf(t, limitRange(fmt.Sprintf("type: Container, min: {cpu: %dm}, maxLimitRequestRatio: {cpu: %d}", minimum, ratio)))
		}
		spec := sized(fmt.Sprintf("requests: {cpu: %dm}, limits: {cpu: %dm, memory: 1Gi}", request, limit))
		pod, err := injectWith(t, options, "", spec)
		if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		size := pod.Spec.InitContainers[0].Resources
		gotRequest, gotLimit := int(size.Requests.Cpu().MilliValue()), int(size.Limits.Cpu().MilliValue())
		if gotRequest < minimum || gotRequest > gotLimit || gotLimit > ratio*gotRequest || request == limit && gotRequest != gotLimit {
			t.Fatalf("admitted %t, minimum %dm, ratio %d, %s: the sidecar has %dm/%dm", admitted, minimum, ratio, spec, gotRequest, gotLimit)
		}
	}
}

func TestSidecarDoesNotEatThePodsLimits(t *testing.T) {
	pod, err := admit(t, "", "resources: {requests: {cpu: 1, memory: 64Mi}, limits: {cpu: 1, memory: 64Mi}}, "+bare)
	if err != nil {
		t.Fatal(err)
	}
	if own := pod.Spec.Resources; own.Limits.Memory().String() != "192Mi" || own.Requests.Memory().String() != "192Mi" {
		t.Errorf("the pod's own resources are %v, want 192Mi as both request and limit", own)
	}

	pod, err = admit(t, "", sized("limits: {ephemeral-storage: 10Mi}"))
	if err != nil {
		t.Fatal(err)
	}
	if got := pod.Spec.InitContainers[0].Resources.Limits[corev1.ResourceEphemeralStorage]; got.String() != "256Mi" {
		t.Errorf("the sidecar has %s for its log, want 256Mi", got.String())
	}
}

func TestTapsStateFitsAndCannotEvictThePod(t *testing.T) {
	pod, err := admit(t, "tap=true", withToken)
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == tapStateVolume })
	if state := pod.Spec.Volumes[i].EmptyDir; state.Medium != corev1.StorageMediumMemory || state.SizeLimit.Value() < 5<<20 {
		t.Errorf("the state volume is %v, want at least 5Mi in memory, where the kernel enforces the size", state)
	}
}
