package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// controller fills in testdata/controller.yaml. It caches the ConfigMaps of its namespace.
type controller struct {
	Namespace, Name, Program string
	Port                     int
	Settings                 map[string]string
	Labelled, Liveness       bool
	HostNetwork              bool
	// OwnToken turns automount off, and takes the token from the Secret "token".
	OwnToken   bool
	ServerHost string
	ServerPort int
}

func (c controller) manifest(t *testing.T) string {
	t.Helper()
	c.Name, c.Program, c.Port = cmp.Or(c.Name, "widgets"), cmp.Or(c.Program, sample.ClientGo), cmp.Or(c.Port, 8080)
	manifest, err := template.ParseFiles("testdata/controller.yaml")
	rig.Check(t, err)
	var text strings.Builder
	rig.Check(t, manifest.Execute(&text, c))
	return text.String()
}

// pod is a pod that has been ready.
type pod struct {
	*corev1.Pod
	site *site
}

func (s *site) run(t *testing.T, c controller) pod {
	t.Helper()
	s.apply(t, c.Namespace, c.manifest(t))
	return s.readyPods(t, c.Namespace, "app="+cmp.Or(c.Name, "widgets"), 1)[0]
}

func (s *site) readyPods(t *testing.T, namespace, selector string, want int) []pod {
	t.Helper()
	var ready []pod
	rig.Within(t, 2*rig.Patience, fmt.Sprintf("%d ready pods with %s", want, selector), func() error {
		list, err := s.kube.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		ready = nil
		for _, p := range list.Items {
			if isReady(&p) && p.DeletionTimestamp == nil {
				ready = append(ready, pod{&p, s})
			}
		}
		if len(ready) != want {
			return fmt.Errorf("%d of %d are ready", len(ready), len(list.Items))
		}
		return nil
	})
	return ready
}

func isReady(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func sidecarOf(p *corev1.Pod) *corev1.Container {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if c.Name == "stalewatch" {
			return &c
		}
	}
	return nil
}

func (p pod) now(t *testing.T) *corev1.Pod {
	t.Helper()
	current, err := p.site.kube.CoreV1().Pods(p.Namespace).Get(context.Background(), p.Name, metav1.GetOptions{})
	rig.Check(t, err)
	return current
}

func (p pod) status(t *testing.T, container string) corev1.ContainerStatus {
	t.Helper()
	status := p.now(t).Status
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		if c.Name == container {
			return c
		}
	}
	t.Fatalf("pod %s has no container %s", p.Name, container)
	return corev1.ContainerStatus{}
}

func (p pod) awaitRestart(t *testing.T, container string) {
	t.Helper()
	rig.Eventually(t, container+" to run again", func() error {
		if status := p.status(t, container); status.RestartCount == 0 || status.State.Running == nil {
			return fmt.Errorf("%d restarts, state %v", status.RestartCount, status.State)
		}
		return nil
	})
}

// url goes through the API server to the pod's own address, as a scraper's request would arrive.
func (p pod) url(port int32, path string) string {
	return fmt.Sprintf("%s/api/v1/namespaces/%s/pods/%s:%d/proxy%s", p.site.server, p.Namespace, p.Name, port, path)
}

func (p pod) metrics(t *testing.T) (sw.Metrics, error) {
	t.Helper()
	sidecar := sidecarOf(p.Pod)
	if sidecar == nil {
		t.Fatalf("pod %s has no stalewatch container", p.Name)
	}
	return sw.Scrape(p.site.http, p.url(sidecar.Ports[len(sidecar.Ports)-1].ContainerPort, "/metrics"))
}

func (p pod) eventually(t *testing.T, conditions ...sw.Condition) {
	t.Helper()
	rig.Within(t, 2*rig.Patience, "the metrics of "+p.Name, func() error {
		metrics, err := p.metrics(t)
		if err != nil {
			return err
		}
		return sw.All(conditions...)(metrics)
	})
}

func (p pod) exec(t *testing.T, script string) string {
	t.Helper()
	return p.site.kubectl(t, p.Namespace, "exec", p.Name, "--container=manager", "--", "/bin/sh", "-c", script)
}

// change makes a ConfigMap that the controller should learn of.
func (p pod) change(t *testing.T) {
	t.Helper()
	_, err := p.site.kube.CoreV1().ConfigMaps(p.Namespace).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: cluster.Unique("change")}}, metav1.CreateOptions{})
	rig.Check(t, err)
}

// works makes a change, and waits until the controller itself says that it has it.
func (p pod) works(t *testing.T) {
	t.Helper()
	p.change(t)
	all, err := p.site.kube.CoreV1().ConfigMaps(p.Namespace).List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	rig.Within(t, 3*rig.Patience, "the controller to see a change", func() error {
		cached, err := p.cached()
		if err == nil && cached < len(all.Items) {
			err = fmt.Errorf("it holds %d of %d objects", cached, len(all.Items))
		}
		return err
	})
}

func (p pod) cached() (int, error) {
	if p.Spec.Containers[0].Command[0] == "/"+hooked {
		state, err := decodePage[struct{ Objects int }](p, "/state")
		return state.Objects, err
	}
	cache, err := decodePage[held.Cache](p, "/cache")
	return len(cache["configmaps"]), err
}

func decodePage[T any](p pod, path string) (value T, err error) {
	page, err := rig.Page(p.site.http, p.url(8080, path))
	if err == nil {
		err = json.Unmarshal([]byte(page), &value)
	}
	return value, err
}
