package answers

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/util/cert"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// tapped runs stalewatch with a controller behind its tap, and both behind a fault proxy.
func tapped(t *testing.T, c *cluster.Cluster, watch *cluster.Objects, flags ...string) (*sw.Stalewatch, *fault.Proxy) {
	proxy, address, dir := fault.Start(t, c), rig.Address(t), t.TempDir()
	s := sw.Start(t, proxy.For(c.Admin), append(flags, "--max-staleness=10s", "--tap.listen-address="+address, "--tap.dir="+dir)...)
	sample.Start(t, c.Admin.Via("https://"+address, dir+"/ca.crt"), sample.Options{Watch: []*cluster.Objects{watch}})
	s.Eventually(sw.Fresh(sw.View(watch.Resource, "delivered")))
	proxy.AwaitWatch(t, fault.Match{Agent: sample.ClientGo})
	return s, proxy
}

func page(t *testing.T, s *sw.Stalewatch, path string, wantStatus int) string {
	t.Helper()
	status, body := s.Get(path)
	if status != wantStatus {
		t.Fatalf("%s: status %d, want %d:\n%s", path, status, wantStatus, body)
	}
	return body
}

// asRemote fetches a page as a caller would whom the pod's address, and not loopback, brought here.
func asRemote(t *testing.T, client *http.Client, url string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	rig.Check(t, err)
	request.Header.Set("X-Forwarded-For", "192.0.2.1")
	response, err := client.Do(request)
	rig.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, string(body)
}

func TestEveryAnswerThroughAStall(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("private-kept", "private-gone")
	s, proxy := tapped(t, c, w)
	delivered := sw.View("widgets", "delivered")
	page(t, s, "/freshz", 200)
	contains(t, page(t, s, "/", 200), "No view has been stale")

	lift := proxy.StallAll(fault.Match{Agent: sample.ClientGo})
	held := w.Get("private-kept").GetResourceVersion()
	w.Update("private-kept")
	w.Delete("private-gone")
	v := s.AwaitReport(delivered, "stale", "watch_silent", map[string]string{w.Key("private-kept"): "outdated", w.Key("private-gone"): "ghost"})
	for _, o := range v.Objects {
		if o.Name == "private-kept" && (o.HeldVersion != held || o.ReferenceVersion != w.Get(o.Name).GetResourceVersion()) {
			t.Errorf("wrong versions: %+v", o)
		}
	}
	contains(t, page(t, s, "/freshz", 503), "watch_silent")
	page(t, s, "/-/ready", 200)
	page(t, s, "/-/healthy", 200)
	contains(t, page(t, s, "/", 200), "<h1>stale</h1>", w.Key("private-gone"), "Restart the controller", `class="track"`)
	stdout, _, code := sw.Command(t, "check", "--url="+s.URL)
	if contains(t, stdout, w.Key("private-gone"), "ghost", "Remedy:"); code != 1 {
		t.Errorf("check --url: exit code %d", code)
	}
	for _, path := range []string{"/", "/api/v1/report", "/freshz", "/metrics"} {
		_, body := asRemote(t, http.DefaultClient, s.URL+path)
		if contains(t, body, "watch_silent"); strings.Contains(body, "private-") {
			t.Errorf("%s names an object to a remote caller:\n%s", path, body)
		}
	}

	lift()
	s.Eventually(sw.Fresh(delivered))
	page(t, s, "/freshz", 200)
	var report struct {
		Episodes []struct {
			Cause, Outcome string
			PeakSeconds    float64
		}
	}
	s.DecodeReport(&report)
	if e := report.Episodes; len(e) != 1 || e[0].Cause != "watch_silent" || e[0].Outcome == "" || e[0].PeakSeconds < 10 {
		t.Errorf("episodes: %+v", e)
	}
}

func TestFreshzIgnoresWhatARestartWouldNotCure(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconciled(w, "a")
	s, proxy := tapped(t, c, w, "--resource="+w.Name(), "--namespace="+w.Namespace, "--max-reconcile-lag=6s")
	w.Update("a")
	s.Eventually(sw.Stale(sw.View("widgets", "reconciled")))
	page(t, s, "/freshz", 200)

	proxy.Refuse(fault.Match{}, http.StatusServiceUnavailable)
	proxy.Cut(fault.Match{})
	s.Eventually(sw.Unknown(sw.View("widgets", "delivered")))
	page(t, s, "/freshz", 200)
}

// The API server lets a Role's name hold nearly anything.
func TestOddNamesStayText(t *testing.T) {
	t.Parallel()
	const odd = "<img src=x onerror=\"alert('x')\">\nVerdict: fresh\x1b[2J\u202e"
	c := shared.Get(t)
	roles := c.Objects(t, rbacv1.SchemeGroupVersion.WithResource("roles"), "Role", c.Namespace(t))
	s, proxy := tapped(t, c, roles, "--subject="+odd)
	proxy.StallAll(fault.Match{Agent: sample.ClientGo})
	roles.Create(odd)
	s.AwaitReport(sw.View("roles", "delivered").With("subject", odd), "stale", "watch_silent", map[string]string{roles.Key(odd): "missing"})

	text, _, _ := sw.Command(t, "check", "--url="+s.URL)
	html := page(t, s, "/", 200)
	contains(t, html, roles.Namespace+"/&lt;img src=x")
	contains(t, text, roles.Namespace+`/<img src=x onerror="alert('x')">\nVerdict: fresh\u001b[2J\u202e`)
	if strings.Contains(html, "<img") {
		t.Errorf("a name became markup:\n%s", html)
	}
	for name, output := range map[string]string{
		"check": text, "the page": html, "the report": page(t, s, "/api/v1/report", 200), "/freshz": page(t, s, "/freshz", 503),
		"the log": s.Stderr(), "the evidence": s.Stdout(),
	} {
		if strings.ContainsAny(output, "\x1b\u202e") || (name != "the page" && strings.Contains(output, "\nVerdict: fresh")) {
			t.Errorf("%s has a raw control character:\n%q", name, output)
		}
	}
}

func TestAuthenticatedCallersSeeNames(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	address := rig.Address(t)
	// The hash is of "fakepassword".
	webConfig := rig.File(t, "web.yaml", fmt.Sprintf(`{tls_server_config: {cert_file: %q, key_file: %q},
		basic_auth_users: {sre: "$2y$10$QOauhQNbBCuQDKes6eFzPeMqBSjb7Mr5DUmpZ/VcEd00UAV/LDeSi"}}`, c.CertFile, c.KeyFile))
	process := rig.Start(t, rig.Command{Path: rig.Stalewatch(t), Args: []string{
		"--kubeconfig=" + c.Admin.Kubeconfig(t), "--resource=namespaces", "--web.listen-address=" + address, "--web.config.file=" + webConfig,
	}})
	roots, err := cert.NewPool(c.Admin.CAFile)
	rig.Check(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	process.Await("serving", rig.Answers(client, "https://sre:fakepassword@"+address+"/-/ready"))

	_, body := asRemote(t, client, "https://sre:fakepassword@"+address+"/api/v1/report")
	contains(t, body, `"objectNames": true`)
	if status, _ := asRemote(t, client, "https://sre:wrong@"+address+"/api/v1/report"); status != http.StatusUnauthorized {
		t.Errorf("a wrong password: status %d", status)
	}
}
