// Package admission checks that a real API server admits an injected pod wherever it admits the pod
// itself. It needs no node.
package admission

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

const (
	image      = "--image=stalewatch:test"
	optInLabel = "stalewatch.io/inject"
)

// site is an API server with the webhook.
type site struct{ *cluster.Cluster }

func newSite(t *testing.T) site {
	s := site{cluster.Start(t, cluster.Options{Flags: []string{"--allow-privileged"}})}
	namespace := s.namespace(t, "privileged")
	account := s.ServiceAccount(t, namespace, "injector",
		cluster.Rule("", "pods", "list"), cluster.Rule("", "limitranges", "list"), cluster.Rule("", "resourcequotas", "list"))
	dir := t.TempDir()
	rig.Check(t, os.Symlink(s.CertFile, filepath.Join(dir, "tls.crt")))
	rig.Check(t, os.Symlink(s.KeyFile, filepath.Join(dir, "tls.key")))
	address := rig.Address(t)
	rig.Start(t, rig.Command{Path: rig.Stalewatch(t), Args: []string{
		"webhook", image, "--kubeconfig=" + account.Kubeconfig(t), "--certificate.dir=" + dir,
		"--webhook.listen-address=" + address, "--web.listen-address=" + rig.Address(t), "--webhook.shutdown-delay=0s",
	}})

	ca, err := os.ReadFile(s.Admin.CAFile)
	rig.Check(t, err)
	configuration := parse[registrationv1.MutatingWebhookConfiguration](t, `
metadata: {name: stalewatch}
webhooks:
- name: inject.stalewatch.io
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  objectSelector: {matchLabels: {`+optInLabel+`: "true"}}`)
	configuration.Webhooks[0].ClientConfig = registrationv1.WebhookClientConfig{URL: new("https://" + address + "/inject"), CABundle: ca}
	_, err = s.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), configuration, metav1.CreateOptions{})
	rig.Check(t, err)

	rig.Eventually(t, "the webhook to inject", func() error {
		admitted, _, err := s.try(t, labelled(podIn(t, namespace, "containers: [{name: a, image: a}]")))
		if err == nil && !hasSidecar(admitted) {
			err = errors.New("the pod has no sidecar")
		}
		return err
	})
	return s
}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	rig.Check(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

// namespace makes one that enforces a Pod Security level.
func (s site) namespace(t *testing.T, level string) string {
	t.Helper()
	name := cluster.Unique("admission")
	_, err := s.Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": level},
	}}, metav1.CreateOptions{})
	rig.Check(t, err)
	s.ServiceAccount(t, name, "default")
	return name
}

func (s site) addLimitRange(t *testing.T, namespace, item string) {
	t.Helper()
	limitRange := parse[corev1.LimitRange](t, "{metadata: {name: range}, spec: {limits: [{"+item+"}]}}")
	_, err := s.Kube.CoreV1().LimitRanges(namespace).Create(t.Context(), limitRange, metav1.CreateOptions{})
	rig.Check(t, err)
}

// addQuota also writes its status, as kube-controller-manager would for an empty namespace.
func (s site) addQuota(t *testing.T, namespace, spec string) {
	t.Helper()
	quotas := s.Kube.CoreV1().ResourceQuotas(namespace)
	quota, err := quotas.Create(t.Context(), parse[corev1.ResourceQuota](t, "{metadata: {name: quota}, spec: {"+spec+"}}"), metav1.CreateOptions{})
	rig.Check(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range quota.Spec.Hard {
		quota.Status.Used[name] = resource.Quantity{}
	}
	_, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	rig.Check(t, err)
}

func podIn(t *testing.T, namespace, spec string) *corev1.Pod {
	t.Helper()
	return parse[corev1.Pod](t, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: widgets, namespace: %s}, spec: {%s}}", namespace, spec))
}

func labelled(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Labels = map[string]string{optInLabel: "true"}
	return pod
}

func hasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == "stalewatch" })
}

type warnings struct{ strings.Builder }

func (w *warnings) HandleWarningHeader(_ int, _, text string) { fmt.Fprintln(w, text) }

// try passes a pod through admission, and stores nothing.
func (s site) try(t *testing.T, pod *corev1.Pod) (admitted *corev1.Pod, warned string, err error) {
	t.Helper()
	var collected warnings
	config := s.Admin.Config()
	config.WarningHandler = &collected
	client, err := kubernetes.NewForConfig(config)
	rig.Check(t, err)
	admitted, err = client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return admitted, collected.String(), err
}

// injectByCommand passes a pod through `stalewatch inject`.
func injectByCommand(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	manifest, err := yaml.Marshal(pod)
	rig.Check(t, err)
	stdout, stderr, code := rig.Run(t, rig.Command{
		Path: rig.Stalewatch(t), Args: []string{"inject", image, "-"}, Stdin: strings.NewReader(string(manifest)),
	})
	if code != 0 {
		t.Fatalf("inject failed: %s", stderr)
	}
	return parse[corev1.Pod](t, stdout)
}
