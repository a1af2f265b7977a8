package deploy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const injectorPods = "stalewatch.io/component=injector"

// tryPod passes a labelled pod through admission, and stores nothing.
func (s *site) tryPod(t *testing.T, labels map[string]string) (injected bool, err error) {
	labels["stalewatch.io/inject"] = "true"
	admitted, err := s.kube.CoreV1().Pods(s.home).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "trial-", Labels: labels},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: samplesImage, SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil && sidecarOf(admitted) != nil, err
}

func (s *site) injects(t *testing.T) error {
	injected, err := s.tryPod(t, map[string]string{})
	if err == nil && !injected {
		err = errors.New("a labelled pod got no sidecar")
	}
	return err
}

func (s *site) awaitWebhook(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "the webhook to inject", func() error { return s.injects(t) })
}

func (s *site) certificateRotation(t *testing.T) {
	replicas := s.readyPods(t, s.home, injectorPods, 2)
	const expiry = "webhook_certificate_expiry_timestamp_seconds"
	replicas[0].eventually(t, sw.AtLeast(expiry, nil, 1))
	first, err := replicas[0].metrics(t)
	rig.Check(t, err)
	// The configuration changes with each rotation, so the API server connects and verifies anew.
	oldExpiry := time.Unix(int64(first.Sum(expiry, nil)), 0)
	rig.Always(t, time.Until(oldExpiry)+3*time.Second, "every pod to be injected", func() error { return s.injects(t) })
	for _, replica := range replicas {
		replica.eventually(t, sw.AtLeast(expiry, nil, float64(oldExpiry.Unix()+1)))
		if restarts := replica.status(t, "stalewatch").RestartCount; restarts != 0 {
			t.Errorf("%s restarted %d times", replica.Name, restarts)
		}
	}
	if injected, err := s.tryPod(t, map[string]string{"stalewatch.io/component": "injector"}); injected || err != nil {
		t.Errorf("a pod like the webhook's own: injected %t, error %v", injected, err)
	}
}

func (s *site) badAnnotation(t *testing.T) {
	namespace := s.namespace(t, "baseline")
	for annotation, value := range map[string]string{"max-staleness": "soon", "image": "example.com/other"} {
		stdout, stderr, code := rig.Run(t, s.kubectlCommand(t, namespace, "run", "trial", "--image="+samplesImage, "--dry-run=server",
			"--output=yaml", "--labels=stalewatch.io/inject=true", "--annotations=stalewatch.io/"+annotation+"="+value))
		if code != 0 || strings.Contains(stdout, "name: stalewatch") ||
			!strings.Contains(stderr, "Warning: stalewatch was not injected") || !strings.Contains(stderr, "stalewatch.io/"+annotation) {
			t.Errorf("want an untouched pod and a warning about %s, got exit code %d and\n%s%s", annotation, code, stderr, stdout)
		}
	}
}

func (s *site) webhookAway(t *testing.T) {
	injector := "deployment/" + release + "-injector"
	s.kubectl(t, s.home, "scale", injector, "--replicas=0")
	s.kubectl(t, s.home, "wait", "pods", "--selector="+injectorPods, "--for=delete", "--timeout=170s")
	namespace := s.namespace(t, "restricted")
	p := s.run(t, controller{Namespace: namespace, Labelled: true})
	if sidecarOf(p.Pod) != nil {
		t.Fatal("the pod has a sidecar, so the webhook was not away")
	}

	s.kubectl(t, s.home, "scale", injector, "--replicas=2")
	replica, missed := s.readyPods(t, s.home, injectorPods, 2)[0], sw.Labels{"workload_namespace": namespace}
	replica.eventually(t, sw.Equals("injection_missed_pods", missed, 1))
	s.awaitWebhook(t)
	s.kubectl(t, namespace, "delete", "pod", p.Name)
	if again := s.readyPods(t, namespace, "app=widgets", 1)[0]; sidecarOf(again.Pod) == nil {
		t.Error("the next pod has no sidecar either")
	}
	replica.eventually(t, sw.Equals("injection_missed_pods", missed, 0))
}

func (s *site) upgradeAndUninstall(t *testing.T) {
	wantConfigurations := func(when string, want int) {
		t.Helper()
		names := s.kubectl(t, s.home, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--output=name")
		if got := strings.Count(names, s.home); got != want {
			t.Errorf("%s there are %d webhook configurations, want %d:\n%s", when, got, want, names)
		}
	}
	s.awaitWebhook(t)
	for i, program := range []string{helm4, helm3} {
		s.upgrade(t, program, s.home, s.values()+fmt.Sprintf("networkPolicy: {enabled: %t}\n", i == 0))
		if err := s.injects(t); err != nil {
			t.Errorf("right after an upgrade with %s: %v", program, err)
		}
		wantConfigurations("after an upgrade", 1)
	}
	s.upgrade(t, helm3, s.home, "injector: {enabled: false}")
	wantConfigurations("with the injector turned off", 0)
	s.upgrade(t, helm3, s.home, "injector: {replicas: 1}")
	s.awaitWebhook(t)

	s.helm(t, helm4, s.home, "uninstall", release, "--wait")
	wantConfigurations("after uninstalling", 0)
	if left := s.kubectl(t, s.home, "get", "clusterroles,clusterrolebindings,roles,rolebindings", "--all-namespaces", "--output=name"); strings.Contains(left, s.home) {
		t.Errorf("rights are left behind:\n%s", left)
	}
	if left := s.kubectl(t, s.home, "get", "secrets", "--output=name"); left != "" {
		t.Errorf("Secrets are left behind:\n%s", left)
	}
}
