package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func shadowUp(subject string, up float64) sw.Condition {
	return sw.Equals("shadow_up", sw.Labels{"subject": subject, "resource": "configmaps"}, up)
}

func (s *site) oneLabel(t *testing.T) {
	p := s.run(t, controller{Namespace: s.namespace(t, "restricted"), Labelled: true})
	p.eventually(t, shadowUp("widgets", 1))
	p.works(t)
	p.eventually(t, sw.Equals("shadow_objects", sw.Resource("configmaps"), 2)) // with kube-root-ca.crt
	p.eventually(t, sw.Fresh(sw.View("configmaps", "cached")))                 // from the metrics page that injection found
	if c := sidecarOf(p.Pod); c.RestartPolicy == nil || c.ReadinessProbe != nil || c.LivenessProbe != nil || c.StartupProbe != nil {
		t.Errorf("want a native sidecar without probes, got %v", c)
	}
}

func (s *site) job(t *testing.T) {
	namespace := s.namespace(t, "restricted")
	// It ends only when the sidecar answers, so the sidecar is running when the Job is done.
	s.apply(t, namespace, `
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {stalewatch.io/inject: "true"}
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: work
          image: `+samplesImage+`
          command: [/bin/sh, -c, "until /bin/busybox wget -q -O - http://127.0.0.1:9976/-/ready; do /bin/busybox sleep 1; done"]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`)
	s.kubectl(t, namespace, "wait", "job/once", "--for=condition=Complete", "--timeout=170s")
	if code := s.kubectl(t, namespace, "get", "pods", "--output=jsonpath={.items[0].status.initContainerStatuses[0].state.terminated.exitCode}"); code != "0" {
		t.Errorf("the sidecar's exit code is %q, want 0", code)
	}
}

// behindProxy makes a controller, and so its sidecar, reach the API server through a fault proxy.
func (s *site) behindProxy(t *testing.T, c *controller) *fault.Proxy {
	t.Helper()
	proxy := fault.Start(t, s.ownNode(t).Cluster)
	c.ServerHost, c.ServerPort = node.IP, s.node.Expose(t, strings.TrimPrefix(proxy.URL, "https://"))
	return proxy
}

func (s *site) blindReference(t *testing.T) {
	c := controller{Namespace: s.namespace(t, "restricted"), Labelled: true, Liveness: true, Settings: tapMode.settings()}
	proxy := s.behindProxy(t, &c)
	p := s.run(t, c)
	p.eventually(t, sw.Fresh(tapMode.view))

	defer proxy.Hang(fault.Match{Agent: "stalewatch"})()
	p.eventually(t, shadowUp("widgets", 0), sw.Unknown(tapMode.view))
	p.works(t)
	rig.Always(t, 15*time.Second, "a ready pod", func() error {
		if !isReady(p.now(t)) || p.status(t, "manager").RestartCount+p.status(t, "stalewatch").RestartCount > 0 {
			return errors.New("it is not ready, or has restarted")
		}
		return rig.Answers(s.http, p.url(9976, "/-/ready"))()
	})
}

func (s *site) sidecarRights(t *testing.T) {
	settings := tapMode.settings()
	settings["canary"], settings["canary-interval"], settings["events"] = "true", "1s", "true"
	p := s.run(t, controller{Namespace: s.privileged, Labelled: true, Settings: settings})
	p.eventually(t, sw.AtLeast("canary_lag_seconds_count", sw.Labels{"stage": "delivered"}, 2))
	for want, access := range map[bool][]authorizationv1.ResourceAttributes{
		true: {
			{Verb: "create", Resource: "events", Namespace: s.privileged},
			{Verb: "watch", Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"},
		},
		false: {{Verb: "create", Resource: "configmaps", Namespace: s.home}, {Verb: "get", Resource: "secrets", Namespace: s.privileged}},
	} {
		for _, a := range access {
			s.checkAllowed(t, s.privileged, "widgets", a, want)
		}
	}
}

func (s *site) checkAllowed(t *testing.T, namespace, account string, access authorizationv1.ResourceAttributes, want bool) {
	t.Helper()
	review, err := s.kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + namespace + ":" + account, ResourceAttributes: &access},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	if review.Status.Allowed != want {
		t.Errorf("may %s %s %s in %q? %t, want %t", account, access.Verb, access.Resource, access.Namespace, !want, want)
	}
}

// injected passes a manifest through `stalewatch inject`.
func (s *site) injected(t *testing.T, manifest string) string {
	t.Helper()
	return node.Output(t, rig.Command{
		Path: rig.Stalewatch(t), Args: []string{"inject", "--image=" + s.image, "-"}, Stdin: strings.NewReader(manifest),
	})
}

func (s *site) injectCommand(t *testing.T) {
	namespace := s.namespace(t, "restricted")
	// The label is there to show that the webhook leaves an injected pod alone.
	s.apply(t, namespace, s.injected(t, controller{Namespace: namespace, Name: "tapped", Labelled: true, Settings: tapMode.settings()}.manifest(t)))
	s.apply(t, namespace, s.injected(t, controller{Namespace: namespace, Name: "plain", Settings: map[string]string{"native-sidecar": "false"}}.manifest(t)))

	tapped := s.readyPods(t, namespace, "app=tapped", 1)[0]
	tapped.works(t)
	tapped.eventually(t, sw.Fresh(tapMode.view.With("subject", "tapped")))
	plain := s.readyPods(t, namespace, "app=plain", 1)[0]
	plain.eventually(t, shadowUp("plain", 1))
	if got := fmt.Sprint(len(tapped.Spec.InitContainers), len(plain.Spec.InitContainers), len(plain.Spec.Containers)); got != "1 0 2" {
		t.Errorf("init containers of the tapped pod, and init and other containers of the plain one: %s, want 1 0 2", got)
	}
}

func (s *site) hostNetwork(t *testing.T) {
	namespace := s.namespace(t, "privileged")
	for i, name := range []string{"first", "second"} {
		settings := tapMode.settings()
		settings["port"] = fmt.Sprint(19000 + 2*i) // the default range is also that of the control plane's ports
		p := s.run(t, controller{Namespace: namespace, Name: name, Port: 9976 + i, Labelled: true, HostNetwork: true, Settings: settings})
		p.eventually(t, sw.Fresh(tapMode.view.With("subject", name)))
	}
}

func (p pod) freshz(t *testing.T, want int) {
	t.Helper()
	resp, err := p.site.http.Get(p.url(9976, "/freshz"))
	rig.Check(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != want {
		t.Errorf("/freshz answers %s, want %s", resp.Status, http.StatusText(want))
	}
}
