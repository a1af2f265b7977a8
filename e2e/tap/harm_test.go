package tap_test

import (
	"context"
	"crypto/tls"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestAnExitAfterAHealStopsHealing(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), sample.Options{}, healSoon)
	s.Now(sw.Equals("healing_stopped", nil, 0))
	s.faults.Drop(subjectOnly, fault.Deletion("a"))
	s.widgets.Delete("a")
	s.Eventually(sw.Equals("heals_total", resource(s.widgets), 1))
	s.controller.AwaitCurrent(s.widgets)
	s.controller.Kill() // as a panic on the tombstone would
	s.Eventually(sw.Equals("healing_stopped", nil, 1))
	s.AwaitLogged("exited after a relist that the tap forced", 1)

	s.controller.Restart()
	s.Eventually(sw.Fresh(s.view))
	s.faults.Stall(subjectOnly)
	s.widgets.Delete("b")
	if remedy := s.AwaitReport(s.view, "stale", "watch_silent", nil).Remedy; strings.Contains(remedy, "heal") {
		t.Errorf("the report advises: %s", remedy)
	}
	s.Eventually(sw.AtLeast("staleness_seconds", s.view, 15), sw.Equals("heals_total", resource(s.widgets), 1))
}

func TestTheLastRequestsPassAfterSIGTERM(t *testing.T) {
	t.Parallel()
	for name, http2 := range map[string]bool{"on an open connection": true, "on a new connection each": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			maps := c.ConfigMaps(t, c.Namespace(t))
			s := startSidecarAs(t, c.Admin)
			transport := transportTo(t, s.subject)
			transport.ForceAttemptHTTP2 = http2
			transport.DisableKeepAlives = !http2
			config := s.subject.Config()
			config.CAFile = ""
			config.Transport = transport
			api := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(maps.Namespace)
			write := func() error {
				_, err := api.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "last-"}}, metav1.CreateOptions{})
				return err
			}
			rig.Check(t, write())

			s.Signal(syscall.SIGTERM)
			s.AwaitLogged("The tap goes on", 1)
			rig.Always(t, 6*time.Second, "writes to pass", write)
			s.Now(sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 1))
			transport.CloseIdleConnections()
			if code := s.Wait(); code != 0 {
				t.Errorf("exit code %d", code)
			}
			if log := s.Stderr(); strings.Contains(log, "still connected") {
				t.Errorf("the tap waited out its limit:\n%s", log)
			}
		})
	}
}

func TestATapWhoseControllerHasExitedEndsAtOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), sample.Options{})
	s.controller.Kill()
	s.Eventually(sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 0))
	if code := s.Terminate(); code != 0 || strings.Contains(s.Stderr(), "The tap goes on") {
		t.Errorf("exit code %d, with the log\n%s", code, s.Stderr())
	}
}

func TestAWriteOfTheTapsAddressIsReported(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	namespace := c.Namespace(t)
	s := startSidecarAs(t, c.Admin)
	host, port, _ := strings.Cut(s.address, ":")
	const private = "not-for-any-output"
	create := func(name, port string) {
		template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}
		template.Template.Spec.Containers = []corev1.Container{{Name: "agent", Image: private, Env: []corev1.EnvVar{
			{Name: "KUBERNETES_SERVICE_HOST", Value: host}, {Name: "KUBERNETES_SERVICE_PORT", Value: port},
		}}}
		api := kubernetes.NewForConfigOrDie(s.subject.Config()).CoreV1().PodTemplates(namespace)
		_, err := api.Create(context.Background(), template, metav1.CreateOptions{})
		rig.Check(t, err)
	}
	create("harmless", "6443")
	s.Eventually(sw.AtLeast("requests_total", sw.Resource("podtemplates"), 1), sw.Equals("tap_address_writes_total", nil, 0))
	create("node-agent", port)
	s.Eventually(sw.Equals("tap_address_writes_total", nil, 1))
	s.AwaitLogged("written the tap's loopback address", 1)

	_, report := s.Get("/api/v1/report")
	_, page := s.Get("/")
	checked, _, _ := sw.Command(t, "check", "--url="+s.URL)
	for name, output := range map[string]string{"report": report, "page": page, "check": checked} {
		if !strings.Contains(output, "node-agent") || !strings.Contains(output, "Turn the tap off") {
			t.Errorf("the %s lacks the object or the advice:\n%s", name, output)
		}
	}
	if strings.Contains(report+page+checked+s.Stderr()+s.Stdout(), private) {
		t.Error("an output has a value from the write")
	}
}

// The state folder is a volume of the test's own, in a mount namespace that ends with the process.
func TestAStateVolumeThatTakesNoWritesHarmsNothing(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]string{
		"full":      `mount -t tmpfs -o size=4k tmpfs "$0" && head -c 4096 /dev/zero >"$0/filler"`,
		"read-only": `mount -t tmpfs -o ro tmpfs "$0"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			maps := c.ConfigMaps(t, c.Namespace(t))
			s := &sidecar{address: rig.Address(t), dir: t.TempDir()}
			state, web := t.TempDir(), rig.Address(t)
			p := rig.Start(t, rig.Command{Path: rig.Program(t, "unshare"), Args: []string{
				"--map-root-user", "--mount", "/bin/sh", "-c", prepare + ` && exec "$@"`, state,
				rig.Stalewatch(t), "run", "--kubeconfig=" + c.Admin.Kubeconfig(t), "--web.listen-address=" + web,
				"--max-staleness=10s", "--tap.listen-address=" + s.address, "--tap.dir=" + s.dir, "--tap.state-dir=" + state,
			}, Env: []string{"PATH=" + os.Getenv("PATH")}})
			p.Await("to be ready", rig.Answers(nil, "http://"+web+"/-/ready"))
			controller := sample.Start(t, s.via(c.Admin), sample.Options{Watch: []*cluster.Objects{maps}})
			maps.Create("a")
			controller.AwaitCurrent(maps)
			p.Await("to judge", func() error {
				m, err := sw.Scrape(nil, "http://"+web+"/metrics")
				if err != nil {
					return err
				}
				return sw.Fresh(delivered(maps))(m)
			})
			p.AwaitLogged("without a saved key", 1)
			p.AwaitLogged("cannot save its caches", 1)
		})
	}
}

// transportTo trusts the tap, and has connections of its own.
func transportTo(t *testing.T, as cluster.Access) *http.Transport {
	t.Helper()
	roots, err := cert.NewPool(as.CAFile)
	rig.Check(t, err)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

func TestCachesInAReadOnlyFolderAreNotTrusted(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecarAs(t, c.Admin)
	controller := s.controller(t, maps, sample.Options{})
	s.Interrupt()
	p := rig.Start(t, rig.Command{Path: rig.Program(t, "unshare"), Args: []string{
		"--map-root-user", "--mount", "/bin/sh", "-c", `mount --bind -o ro "$0" "$0" && exec "$@"`, s.dir,
		rig.Stalewatch(t), "run", "--kubeconfig=" + c.Admin.Kubeconfig(t), "--web.listen-address=" + rig.Address(t),
		"--tap.listen-address=" + s.address, "--tap.dir=" + s.dir,
	}, Env: []string{"PATH=" + os.Getenv("PATH")}})
	p.AwaitLogged("Ignoring a saved cache", 1)
	maps.Create("new")
	controller.AwaitCurrent(maps)
}
