package tap_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// A watcher starts a client that watches ConfigMaps, and returns a function that gives its output so far.
type watcher func(t *testing.T, as cluster.Access, of *cluster.Objects) (output func() string)

func python(mode string) watcher {
	return func(t *testing.T, as cluster.Access, of *cluster.Objects) func() string {
		t.Helper()
		interpreter := rig.Program(t, "/usr/bin/python3")
		checkPython(t, interpreter)
		script := filepath.Join(rig.Root(t), "e2e", "tap", "testdata", "informer.py")
		return runClient(t, as, interpreter, script, of.Namespace, mode)
	}
}

func checkPython(t *testing.T, interpreter string) {
	t.Helper()
	find := "import importlib.util, sys; sys.exit(not importlib.util.find_spec('kubernetes'))"
	if _, _, code := rig.Run(t, rig.Command{Path: interpreter, Args: []string{"-c", find}}); code != 0 {
		rig.Missing(t, "the Python client", "run `make tools`")
	}
}

func javascript(t *testing.T, as cluster.Access, of *cluster.Objects) func() string {
	t.Helper()
	modules := filepath.Join(rig.ToolsDir(), "client-node", "node_modules")
	if _, err := os.Stat(modules); err != nil {
		rig.Missing(t, "the JavaScript client", "run `make tools`")
	}
	source, err := os.ReadFile(filepath.Join("testdata", "informer.mjs"))
	rig.Check(t, err)
	script := rig.File(t, "informer.mjs", string(source))
	rig.Check(t, os.Symlink(modules, filepath.Join(filepath.Dir(script), "node_modules")))
	return runClient(t, as, rig.Program(t, "node"), script, of.Namespace)
}

func kubectl(t *testing.T, as cluster.Access, of *cluster.Objects) func() string {
	t.Helper()
	output := runClient(t, as, rig.Kubernetes(t, "", "kubectl"), "get", "configmaps", "-w", "--output-watch-events", "-n", of.Namespace)
	row := regexp.MustCompile(`(?m)^(ADDED|MODIFIED|DELETED) +(\S+).*$|^EVENT.*\n`)
	return func() string {
		return strings.TrimLeft(row.ReplaceAllString(output(), "$1 $2"), " ")
	}
}

func runClient(t *testing.T, as cluster.Access, path string, args ...string) func() string {
	t.Helper()
	return rig.Start(t, rig.Command{Path: path, Args: args, Env: []string{"KUBECONFIG=" + as.Kubeconfig(t)}}).Stdout
}

func socketWatch(accept string, query ...string) watcher {
	return func(t *testing.T, as cluster.Access, of *cluster.Objects) func() string {
		t.Helper()
		tlsConfig, err := rest.TLSConfigFor(as.Config())
		rig.Check(t, err)
		address := as.Server + "/api/v1/namespaces/" + of.Namespace + "/configmaps?watch=true" + strings.Join(query, "")
		conn, _, err := websocket.Dial(t.Context(), address, &websocket.DialOptions{ //nolint:bodyclose // the library owns the body
			HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig}},
			HTTPHeader: http.Header{"Authorization": {"Bearer " + as.Token}, "Origin": {as.Server}, "Accept": {accept}},
		})
		rig.Check(t, err)
		var mu sync.Mutex
		var output strings.Builder
		event := regexp.MustCompile(`(?s)(ADDED|MODIFIED|DELETED).*?(map-\w)|ERROR`)
		go func() {
			for {
				_, message, err := conn.Read(t.Context())
				if err != nil {
					return
				}
				mu.Lock()
				if found := event.FindSubmatch(message); found != nil && found[1] != nil {
					fmt.Fprintf(&output, "%s %s\n", found[1], found[2])
				} else {
					fmt.Fprintf(&output, "%s\n", message)
				}
				mu.Unlock()
			}
		}()
		return func() string {
			mu.Lock()
			defer mu.Unlock()
			return output.String()
		}
	}
}

func awaitText(t *testing.T, want string, outputs ...func() string) {
	t.Helper()
	for _, output := range outputs {
		rig.Eventually(t, "a client's output", func() error {
			if got := output(); got != want {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return nil
		})
	}
}

func TestClientsBehaveAsWithoutTheTapAndAreJudged(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]watcher{
		"kubectl":            kubectl,
		"python":             python("stream"),
		"javascript":         javascript,
		"websocket":          socketWatch("application/json"),
		"websocket protobuf": socketWatch("application/vnd.kubernetes.protobuf"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			maps := c.ConfigMaps(t, c.Namespace(t))
			maps.Create("map-a", "map-b")
			s, view := startSidecar(t, c), delivered(maps)
			direct, tapped := start(t, c.Admin, maps), start(t, s.subject, maps)
			want := "ADDED map-a\nADDED map-b\n"
			if strings.HasPrefix(name, "websocket") || name == "python" {
				// A watch from no version gives its first events in any order.
				rig.Eventually(t, "the first events", func() error {
					if strings.Count(direct()+tapped(), "ADDED") != 4 {
						return fmt.Errorf("got %q and %q", direct(), tapped())
					}
					return nil
				})
				direct, tapped, want = after(direct, len(want)), after(tapped, len(want)), ""
			}
			awaitText(t, want, direct, tapped)
			s.Eventually(sw.Fresh(view))

			maps.Create("map-c")
			maps.Update("map-a")
			maps.Delete("map-b")
			want += "ADDED map-c\nMODIFIED map-a\nDELETED map-b\n"
			awaitText(t, want, direct, tapped)
			s.Eventually(sw.Fresh(view), sw.AtLeast("freshness_lag_seconds_count", view, 3), sw.Equals("cache_objects", view, 2),
				sw.Equals("staleness_seconds", view, 0), sw.NoEpisode(view))

			lift := s.faults.StallAll(subjectOnly)
			maps.Delete("map-c")
			s.Eventually(sw.Stale(view), sw.Divergent(view, 0, 0, 1, 0))
			lift()
			awaitText(t, want+"DELETED map-c\n", direct, tapped)
			s.Eventually(sw.Fresh(view), sw.Divergent(view, 0, 0, 0, 0))
		})
	}
}

func TestAWebSocketWatchThatTheServerEndsIsStillJudged(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecarAs(t, c.Admin)
	// It asks for bookmarks, as an informer does. A first watch without them may be a one-off, and gives unknown.
	socketWatch("application/json", "&allowWatchBookmarks=true&timeoutSeconds=4")(t, s.subject, maps)
	s.Eventually(sw.Fresh(delivered(maps)))
	created := 0
	s.Eventually(func(sw.Metrics) error {
		if created++; created%10 == 0 {
			maps.Create(fmt.Sprint("map-", created))
		}
		return nil
	}, sw.Stale(delivered(maps)), sw.Cause(delivered(maps), "watch_not_reopened"))
}

func after(output func() string, skip int) func() string {
	return func() string { return output()[skip:] }
}

func TestControllerRuntimeWithStreamingLists(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("a", "b")
	s, view := startSidecar(t, c), delivered(w)
	s.Eventually(sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 0))
	controller := s.controller(t, w, sample.Options{Program: sample.Runtime, WriteStatus: true})
	streaming := fault.Match{Agent: sample.Runtime, Where: func(r fault.Request) bool { return r.URL.Query().Has("sendInitialEvents") }}
	if len(s.faults.Requests(streaming)) == 0 {
		t.Fatal("the controller made no streaming list")
	}
	w.Update("a")
	rig.Eventually(t, "the status to be written", func() error {
		if status, _ := w.Get("a").Object["status"].(map[string]any); status["observedGeneration"] != int64(2) {
			return fmt.Errorf("status is %v", status)
		}
		return nil
	})
	s.Eventually(sw.Fresh(view), sw.NoEpisode(view), sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 1),
		sw.Equals("cache_objects", view, 2), sw.AtLeast("cache_bytes", view, 500))

	lift := s.faults.Stall(subjectOnly)
	w.Create("c")
	s.Eventually(sw.Stale(view), sw.Divergent(view, 1, 0, 0, 0))
	lift()
	controller.AwaitCurrent(w)
	s.Eventually(sw.Fresh(view))
}

func TestKubeControllerManager(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{}) // it acts on everything in its cluster
	s := startSidecar(t, c)
	c.ControllerManager(t, s.subject)
	namespace := c.Namespace(t)
	deployments := c.Objects(t, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, "Deployment", namespace)
	deployments.CreateFrom("web", `{spec: {replicas: 2, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: none}]}}}}`)
	rig.Eventually(t, "the Deployment's pods", func() error {
		pods, err := c.Kube.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{})
		if err == nil && len(pods.Items) != 2 {
			return fmt.Errorf("there are %d", len(pods.Items))
		}
		return err
	})
	all, view := sw.Labels{"stage": "delivered"}, delivered(deployments)
	s.Eventually(sw.AtLeast("verdict", all.With("verdict", "fresh"), 50), sw.Fresh(all), sw.Equals("cache_objects", sw.View("pods", "delivered"), 2))

	lift := s.faults.Stall(fault.Match{Resource: "deployments", Where: subjectOnly.Where})
	deployments.Update("web")
	s.Eventually(sw.Stale(view), sw.Divergent(view, 0, 1, 0, 0))
	lift()
	m := s.Eventually(sw.Fresh(all), sw.Equals("episodes_total", all, 1), sw.Equals("scopes_dropped", nil, 0))
	t.Logf("%g resources are judged fresh", m.Sum("verdict", all.With("verdict", "fresh")))
}
