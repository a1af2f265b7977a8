package deploy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// meshContainers are a mesh's, in a pod's list of containers: a proxy that is a plain container, and an
// init container during which the test redirects the pod's ports.
const meshContainers = `        - name: proxy
          image: ` + samplesImage + `
          command:
            - /bin/sh
            - -c
            - |
              /bin/busybox nc -ll -p 15001 -e /bin/busybox nc 127.0.0.1 9976 &
              /bin/busybox nc -ll -p 15002 -e /bin/busybox nc 127.0.0.1 8080
      initContainers:
        - name: redirect
          image: ` + samplesImage + `
          command: [/bin/sh, -c, "until [ -e /dev/shm/redirected ]; do /bin/busybox sleep 0.2; done"]
`

func (s *site) serviceMesh(t *testing.T) {
	s.ownNode(t)
	namespace := s.namespace(t, "baseline")
	settings := tapMode.settings()
	settings["port"] = "9976" // which the proxy mentions, so injection would avoid it
	meshed := func(name string) string {
		return s.injected(t, controller{Namespace: namespace, Name: name, Settings: settings}.manifest(t)+meshContainers)
	}
	// A twin with the kubelet's HTTP probe shows that the redirect does stand in the way.
	byHTTP := regexp.MustCompile(`(?s)exec:\n +command:.*?--port=9976`).ReplaceAllString(meshed("twin"), "httpGet: {path: /-/ready, port: 9976}")
	s.apply(t, namespace, byHTTP)
	twin := s.redirectInbound(t, namespace, "twin")
	s.apply(t, namespace, meshed("widgets"))
	s.redirectInbound(t, namespace, "widgets")

	p := s.readyPods(t, namespace, "app=widgets", 1)[0]
	p.works(t)
	p.eventually(t, sw.Fresh(tapMode.view))
	if sidecar, proxy := twin.status(t, "stalewatch"), twin.status(t, "proxy"); sidecar.State.Running == nil || proxy.State.Waiting == nil {
		t.Errorf("the twin's sidecar is %v and its proxy %v, want the proxy to wait for the sidecar", sidecar.State, proxy.State)
	}
}

// redirectInbound does a mesh's init container's work, in the pod's network namespace.
func (s *site) redirectInbound(t *testing.T, namespace, name string) pod {
	t.Helper()
	var p pod
	rig.Within(t, 2*rig.Patience, "the init container of "+name, func() error {
		list, err := s.kube.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
		if err != nil || len(list.Items) != 1 {
			return fmt.Errorf("no pod yet: %w", err)
		}
		p = pod{&list.Items[0], s}
		if statuses := p.Status.InitContainerStatuses; p.Status.PodIP == "" || len(statuses) == 0 || statuses[0].State.Running == nil {
			return fmt.Errorf("its status is %v", p.Status)
		}
		return nil
	})
	networks, err := filepath.Glob("/run/netns/*")
	rig.Check(t, err)
	for _, network := range networks {
		within := func(args ...string) rig.Command {
			return rig.Command{Path: rig.Program(t, "nsenter"), Args: append([]string{"--net=" + network}, args...)}
		}
		// Another test's pod may be gone by now.
		if addresses, _, _ := rig.Run(t, within("ip", "address")); !strings.Contains(addresses, " "+p.Status.PodIP+"/") {
			continue
		}
		for from, to := range map[string]string{"9976": "15001", "8080": "15002"} {
			node.Output(t, within("iptables", "-t", "nat", "-A", "PREROUTING", "-p", "tcp", "--dport", from, "-j", "REDIRECT", "--to-ports", to))
		}
		s.kubectl(t, namespace, "exec", p.Name, "--container=redirect", "--", "/bin/busybox", "touch", "/dev/shm/redirected")
		return p
	}
	t.Fatalf("no network namespace has the address %s", p.Status.PodIP)
	return p
}

// openShift imitates what differs there: a user and group from the namespace's range, and a fourth
// file in the service account's folder.
func (s *site) openShift(t *testing.T) {
	namespace := s.namespace(t, "restricted")
	_, err := s.kube.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "openshift-service-ca.crt"}, Data: map[string]string{"service-ca.crt": "the service CA"},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	admitted := strings.NewReplacer(
		"        runAsNonRoot: true\n", "        runAsNonRoot: true\n        fsGroup: 1000680000\n",
		"            allowPrivilegeEscalation: false\n", "            allowPrivilegeEscalation: false\n            runAsUser: 1000680000\n",
		"- secret: {name: token}", "- serviceAccountToken: {path: token}\n              - configMap: {name: openshift-service-ca.crt}")
	s.apply(t, namespace, admitted.Replace(controller{Namespace: namespace, Name: "by-webhook", Labelled: true, OwnToken: true, Settings: tapMode.settings()}.manifest(t)))
	s.apply(t, namespace, s.injected(t, admitted.Replace(controller{Namespace: namespace, Name: "by-command", Settings: tapMode.settings()}.manifest(t))))

	for _, name := range []string{"by-webhook", "by-command"} {
		p := s.readyPods(t, namespace, "app="+name, 1)[0]
		p.works(t)
		p.eventually(t, sw.Fresh(tapMode.view))
		got := p.exec(t, `cd /var/run/secrets/kubernetes.io/serviceaccount && /bin/busybox id -u && /bin/busybox ls && /bin/busybox cat service-ca.crt &&
			for port in $KUBERNETES_SERVICE_PORT_HTTPS $KUBERNETES_PORT_443_TCP_PORT; do
				/bin/busybox nc $KUBERNETES_SERVICE_HOST $port -e /bin/busybox true && echo " reached $port"
			done`)
		want := "1000680000 ca.crt namespace service-ca.crt token the service CA reached 9977 reached 9977"
		if got = strings.Join(strings.Fields(got), " "); got != want {
			t.Errorf("%s sees %q, want %q", name, got, want)
		}
	}
}

// variablesFromConfigMap gives a tapped controller its API server and its HTTP proxy through envFrom, in a
// namespace with a LimitRange.
func (s *site) variablesFromConfigMap(t *testing.T) {
	c := controller{Namespace: s.namespace(t, "restricted"), Labelled: true, Settings: tapMode.settings()}
	var server controller
	proxy := s.behindProxy(t, &server)
	s.apply(t, c.Namespace, fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  KUBERNETES_SERVICE_HOST: %[1]s
  KUBERNETES_SERVICE_PORT: "%[2]d"
  HTTPS_PROXY: http://127.0.0.1:1 # nothing listens there in the pod
  NO_PROXY: %[1]s
---
apiVersion: v1
kind: LimitRange
metadata: {name: range}
spec:
  limits: [{type: Container, min: {cpu: 20m, memory: 64Mi}}]
`, server.ServerHost, server.ServerPort))
	const pullPolicy = "          imagePullPolicy: Never\n"
	s.apply(t, c.Namespace, strings.Replace(c.manifest(t), pullPolicy, pullPolicy+"          envFrom: [{configMapRef: {name: settings}}]\n", 1))

	p := s.readyPods(t, c.Namespace, "app=widgets", 1)[0]
	p.works(t)
	p.eventually(t, sw.Fresh(tapMode.view))
	proxy.AwaitWatch(t, fault.Match{Agent: "stalewatch", Resource: "configmaps"})
	for exceptions := range strings.FieldsSeq(p.exec(t, `echo "$NO_PROXY" "$no_proxy"`)) {
		if hosts := strings.Split(exceptions, ","); !slices.Contains(hosts, "127.0.0.1") || !slices.Contains(hosts, server.ServerHost) {
			t.Errorf("the controller's exceptions from its proxy are %q, want the tap and the API server", exceptions)
		}
	}
}
