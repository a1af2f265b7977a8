package deploy

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
)

const (
	kubeconfigVariable = "STALEWATCH_E2E_KUBECONFIG"
	samplesImage       = "localhost/stalewatch-samples:test"
	release            = "stalewatch"
)

// site is the cluster under test.
type site struct {
	node       *node.Node // nil in a contributor's cluster
	kubeconfig string
	server     string
	kube       kubernetes.Interface
	http       *http.Client
	image      string
	// home is the release's namespace; privileged is where it gives a sidecar more rights.
	home, privileged string
}

func newSite(t *testing.T) *site {
	s := &site{kubeconfig: os.Getenv(kubeconfigVariable), image: os.Getenv("STALEWATCH_E2E_IMAGE")}
	files := node.Shell(t)
	for _, name := range []string{sample.ClientGo, hooked} {
		files["/"+name] = rig.Helper(t, name)
		for inside, outside := range node.Libraries(t, files["/"+name]) {
			files[inside] = outside
		}
	}
	samples := node.Archive(t, node.Image{Name: samplesImage, User: "1000", Files: files})

	if load := strings.Fields(os.Getenv("STALEWATCH_E2E_LOAD")); s.kubeconfig != "" {
		if s.image == "" || len(load) == 0 {
			t.Fatalf("%s needs STALEWATCH_E2E_IMAGE and STALEWATCH_E2E_LOAD: see docs/testing.md", kubeconfigVariable)
		}
		node.Output(t, rig.Command{Path: load[0], Args: append(load[1:], samples), Env: []string{"HOME=" + os.Getenv("HOME")}})
	} else {
		s.image = "localhost/stalewatch:test"
		product := node.BuildDockerfile(t, s.image)
		s.node = node.Start(t)
		s.node.Load(t, product)
		s.node.Load(t, samples)
		s.kubeconfig = s.node.Admin.Kubeconfig(t)
	}
	config, err := clientcmd.BuildConfigFromFlags("", s.kubeconfig)
	rig.Check(t, err)
	config.QPS, config.WarningHandler, config.Timeout = -1, rest.NoWarnings{}, rig.Patience/3
	s.server = config.Host
	s.http, err = rest.HTTPClientFor(config)
	rig.Check(t, err)
	s.kube, err = kubernetes.NewForConfigAndClient(config, s.http)
	rig.Check(t, err)
	return s
}

// ownNode is for tests that reach below the API: they pause a process or stand between a pod and the server.
func (s *site) ownNode(t *testing.T) *node.Node {
	t.Helper()
	if s.node == nil {
		t.Skip("this test needs the node that the tests start themselves")
	}
	return s.node
}

// namespace makes one that enforces a Pod Security level, and describes its pods if the test fails.
func (s *site) namespace(t *testing.T, level string) string {
	t.Helper()
	name, namespaces := cluster.Unique("stalewatch-e2e"), s.kube.CoreV1().Namespaces()
	_, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": level},
	}}, metav1.CreateOptions{})
	rig.Check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			s.describe(t, name)
		}
		rig.Check(t, namespaces.Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	rig.Eventually(t, "the namespace's default account", func() error {
		_, err := s.kube.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return name
}

func (s *site) describe(t *testing.T, namespace string) {
	for _, args := range [][]string{
		{"get", "pods,events"},
		{"logs", "--selector=none!=none", "--all-containers", "--prefix", "--tail=15", "--ignore-errors"},
	} {
		stdout, stderr, _ := rig.Run(t, s.kubectlCommand(t, namespace, args...))
		t.Logf("kubectl %s:\n%s%s", args[0], stdout, stderr)
	}
}

func (s *site) kubectlCommand(t *testing.T, namespace string, args ...string) rig.Command {
	t.Helper()
	return rig.Command{
		Path: rig.Kubernetes(t, "", "kubectl"), Args: append([]string{"--kubeconfig=" + s.kubeconfig, "--namespace=" + namespace}, args...),
	}
}

func (s *site) kubectl(t *testing.T, namespace string, args ...string) string {
	t.Helper()
	return node.Output(t, s.kubectlCommand(t, namespace, args...))
}

func (s *site) apply(t *testing.T, namespace, manifest string) {
	t.Helper()
	s.kubectl(t, namespace, "apply", "--filename="+rig.File(t, "manifest.yaml", manifest))
}

func (s *site) helm(t *testing.T, program, namespace string, args ...string) string {
	t.Helper()
	return node.Output(t, rig.Command{
		Path: rig.Program(t, program), Args: append([]string{"--kubeconfig=" + s.kubeconfig, "--namespace=" + namespace}, args...),
	})
}

const helm3, helm4 = "bin/helm3", "helm"

// upgrade installs or upgrades a release with the image under test, and waits for its pods.
func (s *site) upgrade(t *testing.T, program, namespace, values string) {
	t.Helper()
	i := strings.LastIndex(s.image, ":")
	s.helm(t, program, namespace, "upgrade", "--install", release, filepath.Join(rig.Root(t), "charts", "stalewatch"),
		"--wait", "--timeout=170s", "--values="+rig.File(t, "values.yaml", values),
		"--set=image.repository="+s.image[:i], "--set-string=image.tag="+s.image[i+1:])
}

// uninstallAtEnd is for a contributor's cluster, where cluster-wide objects would outlive a failed test.
func (s *site) uninstallAtEnd(t *testing.T, program, namespace string) {
	t.Cleanup(func() {
		if t.Failed() {
			s.describe(t, namespace)
		}
		s.helm(t, program, namespace, "uninstall", release, "--ignore-not-found")
	})
}

func (s *site) values() string {
	return `
injector:
  certificate: {lifetime: 60s} # so that every test runs across rotations
  timeoutSeconds: 30 # on a busy machine, failing open would look like a fault
  extraArgs: [--scan-interval=2s, --webhook.shutdown-delay=1s]
standalone:
  enabled: true
  defaults: {maxReconcileLag: 10s, maxStaleness: 20s}
sidecarRights:
  - {serviceAccount: widgets, namespace: ` + s.privileged + `, definitions: true, canary: true, events: true}
`
}

func (s *site) install(t *testing.T) {
	s.home, s.privileged = s.namespace(t, "restricted"), s.namespace(t, "restricted")
	s.uninstallAtEnd(t, helm4, s.home)
	s.upgrade(t, helm4, s.home, s.values())
	s.awaitWebhook(t)
}
