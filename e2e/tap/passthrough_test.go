package tap_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func fetch(t *testing.T, as cluster.Access, path string) string {
	t.Helper()
	client, err := rest.HTTPClientFor(as.Config())
	rig.Check(t, err)
	resp, err := client.Get(as.Server + path)
	rig.Check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	rig.Check(t, err)
	return resp.Status + "\n" + string(body)
}

func TestTheCallersIdentityPassesAndOursIsNeverAdded(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	s := startSidecarAs(t, c.Admin)
	for _, token := range []string{"", "wrong"} {
		stranger := c.Admin
		stranger.Token = token
		for _, path := range []string{"/api/v1/secrets", "/api/v1/secrets?watch=true"} {
			got, want := fetch(t, s.via(stranger), path), fetch(t, stranger, path)
			if got != want || (!strings.HasPrefix(got, "401") && !strings.HasPrefix(got, "403")) {
				t.Errorf("%s with token %q: through the tap\n%s\ndirectly\n%s", path, token, got, want)
			}
		}
	}

	config := s.subject.Config()
	config.Impersonate.UserName = "someone"
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	rig.Check(t, err)
	if user := review.Status.UserInfo.Username; user != "someone" {
		t.Errorf("impersonating someone gave %q", user)
	}

	bypass := c.Admin.Via(c.Admin.Server, s.subject.CAFile)
	if got := fetch(t, bypass, "/version"); !strings.HasPrefix(got, "200") {
		t.Errorf("a client that bypasses the tap, with its ca.crt, got %s", got)
	}
	if log := s.Stderr(); strings.Contains(log, c.Admin.Token) {
		t.Error("the token is in the log")
	}
}

func TestTheDocumentedKubeconfigRecipeWorks(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	s := startSidecarAs(t, c.Admin)
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "tap.md"))
	rig.Check(t, err)
	_, recipe, _ := strings.Cut(string(page), "```sh\n(umask")
	recipe, _, _ = strings.Cut(recipe, "```")
	recipe = strings.NewReplacer("127.0.0.1:9977", s.address, "/tmp/tap", s.dir, "my-controller", "kubectl get namespaces").Replace(recipe)
	stdout, stderr, code := rig.Run(t, rig.Command{Path: "/bin/sh", Args: []string{"-ec", "(umask" + recipe}, Dir: t.TempDir(), Env: []string{
		"KUBECONFIG=" + c.Admin.Kubeconfig(t), "PATH=" + filepath.Dir(rig.Kubernetes(t, "", "kubectl")),
	}})
	if code != 0 || !strings.Contains(stdout, "kube-system") {
		t.Fatalf("exit code %d\n%s%s", code, stdout, stderr)
	}
	s.Eventually(sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 1))
}

func TestTheTapRefusesToListenOffLoopback(t *testing.T) {
	t.Parallel()
	kubeconfig := shared.Get(t).Admin.Kubeconfig(t)
	for _, host := range []string{"0.0.0.0", "[::]"} {
		dir := t.TempDir()
		_, stderr, code := sw.Command(t, "run", "--kubeconfig="+kubeconfig, "--subject=x", "--web.listen-address="+rig.Address(t),
			fmt.Sprintf("--tap.listen-address=%s:%d", host, rig.Port(t)), "--tap.dir="+dir)
		if _, err := os.Stat(filepath.Join(dir, "ca.crt")); code == 0 || err == nil || !strings.Contains(stderr, "loopback") {
			t.Errorf("host %q: exit code %d, %s", host, code, stderr)
		}
	}
}

// The API server forwards exec to the pod's node, which here echoes whatever it is sent.
func TestUpgradesPass(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	kubelet := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, buffered) // until the test hangs up
	}))
	kubelet.TLS = &tls.Config{Certificates: []tls.Certificate{c.Certificate(t)}}
	kubelet.StartTLS()
	defer kubelet.Close()

	namespace := c.Namespace(t)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: cluster.Unique("node")}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(kubelet.Listener.Addr().(*net.TCPAddr).Port)
	_, err := c.Kube.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	rig.Check(t, err)
	c.ServiceAccount(t, namespace, "default")
	c.Objects(t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", namespace).
		CreateFrom("pod", "{spec: {nodeName: "+node.Name+", containers: [{name: main, image: none}]}}")

	s := startSidecarAs(t, c.Admin)
	tlsConfig, err := rest.TLSConfigFor(s.subject.Config())
	rig.Check(t, err)
	for action, protocol := range map[string]string{"exec?command=cat&stdin=true": "SPDY/3.1", "portforward": "SPDY/3.1", "attach?stdin=true": "websocket"} {
		conn, err := tls.Dial("tcp", s.address, tlsConfig)
		rig.Check(t, err)
		fmt.Fprintf(conn, "POST /api/v1/namespaces/%s/pods/pod/%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"+
			"Connection: Upgrade\r\nUpgrade: %s\r\nContent-Length: 0\r\n\r\n", namespace, action, s.address, c.Admin.Token, protocol)
		stream := bufio.NewReader(conn)
		resp, err := http.ReadResponse(stream, nil)
		rig.Check(t, err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if resp.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("%s: %s %s", action, resp.Status, body)
		}
		fmt.Fprint(conn, "hello\n")
		if echo, err := stream.ReadString('\n'); echo != "hello\n" {
			t.Errorf("%s: got %q, %v", action, echo, err)
		}
		rig.Check(t, conn.Close())
	}
}

func TestAClientCertificateIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	gap := sw.Labels{"cause": "client_certificate"}
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSidecarAs(t, c.Admin)
			get := func(transport *http.Transport, token string) int {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.subject.Server+"/api/v1/namespaces/default", nil)
				rig.Check(t, err)
				if token != "" {
					request.Header.Set("Authorization", "Bearer "+token)
				}
				transport.ForceAttemptHTTP2 = http2
				response, err := transport.RoundTrip(request)
				rig.Check(t, err)
				defer response.Body.Close()
				_, err = io.Copy(io.Discard, response.Body)
				rig.Check(t, err)
				return response.StatusCode
			}
			plain, certified := transportTo(t, s.subject), transportTo(t, s.subject)
			certified.TLSClientConfig.Certificates = []tls.Certificate{c.Certificate(t)}

			// Neither a stranger, nor a client that has a token too, has lost its identity to the tap.
			codes := []int{get(plain, ""), get(plain, c.Admin.Token), get(certified, c.Admin.Token)}
			if want := []int{http.StatusForbidden, http.StatusOK, http.StatusOK}; !slices.Equal(codes, want) {
				t.Errorf("the answers are %v, want %v", codes, want)
			}
			s.Eventually(sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 1))
			s.Now(sw.Absent("coverage_gaps", gap))

			if code := get(certified, ""); code != http.StatusForbidden {
				t.Errorf("with only a certificate, the answer is %d", code)
			}
			get(plain, c.Admin.Token)
			s.Eventually(sw.Equals("coverage_gaps", gap, 1))
			s.AwaitLogged("authenticates with a client certificate", 1)
		})
	}
}
