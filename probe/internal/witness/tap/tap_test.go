package tap

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/spec"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, *rest.Config) {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificatePEM(server.Certificate().Raw)}}
}

func startTap(t *testing.T, cfg spec.Tap, cluster *rest.Config) (*Tap, *fakeSink) {
	t.Helper()
	cfg.ListenAddress = "localhost:0"
	to := &fakeSink{}
	tap, err := start(cfg, cluster, nil, to, quiet)
	check(t, err)
	t.Cleanup(tap.Close)
	return tap, to
}

func trusting(t *testing.T, dir string, http2 bool) *http.Client {
	t.Helper()
	bundle, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func fetch(t *testing.T, client *http.Client, address string) string {
	t.Helper()
	resp, err := client.Get(address)
	check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(t, err)
	return string(body)
}

func TestRequestsPassUnchangedAndWithoutOurCredentials(t *testing.T) {
	_, cluster := serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("User-Agent")
		fmt.Fprint(w, r.ProtoMajor, " ", r.RequestURI, " ", r.Header, " ", len(r.TLS.PeerCertificates))
	})
	dir := t.TempDir()
	identity, err := issue(netip.IPv6Loopback())
	check(t, err)
	cluster.Host += "/prefix/"
	cluster.BearerToken, cluster.Impersonate.UserName, cluster.CertData, cluster.KeyData = "ours", "us", identity, identity
	tap, _ := startTap(t, spec.Tap{Dir: dir}, cluster)
	for major, http2 := range map[int]bool{1: false, 2: true} {
		got := fetch(t, trusting(t, dir, http2), "https://"+tap.address+"/api/v1/a%2Fb?x=1;y=%zz")
		if want := fmt.Sprint(major, " /prefix/api/v1/a%2Fb?x=1;y=%zz map[Accept-Encoding:[gzip]] 0"); got != want {
			t.Errorf("the server saw %q, want %q", got, want)
		}
	}
}

func TestACompressedListAndWatchAreRead(t *testing.T) {
	_, cluster := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer func() { _ = zipped.Close() }()
		if !r.URL.Query().Has("watch") {
			fmt.Fprintf(zipped, `{"metadata":{"resourceVersion":"5"},"items":[%s]}`, object("a@1"))
			return
		}
		fmt.Fprint(zipped, event("ADDED", "b@6"))
		_ = zipped.Flush()
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	dir := t.TempDir()
	tap, to := startTap(t, spec.Tap{Dir: dir}, cluster)
	client, nodes := trusting(t, dir, true), "https://"+tap.address+"/api/v1/nodes"
	fetch(t, client, nodes)
	watch, err := client.Get(nodes + "?watch=1&resourceVersion=5")
	check(t, err)
	defer watch.Body.Close()
	for deadline := time.Now().Add(time.Minute); to.String() != "[a@1 b@6]"; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the caches are %q", to)
		}
	}
	tap.Close()
	if left := to.String(); left != "" {
		t.Errorf("after Close the caches are %q", left)
	}
}

func TestTheCASurvivesARestartAndNoKeyIsShared(t *testing.T) {
	server, cluster := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	cfg := spec.Tap{Dir: t.TempDir(), StateDir: filepath.Join(t.TempDir(), "state"), ServiceAccountDir: "/projected"}
	first, _ := startTap(t, cfg, cluster)
	client := trusting(t, cfg.Dir, true)
	first.Close()
	second, _ := startTap(t, cfg, cluster)
	for _, address := range []string{"https://" + second.address, server.URL} {
		if got := fetch(t, client, address); got != "ok" {
			t.Errorf("%s: %s", address, got)
		}
	}
	shared, _ := filepath.Glob(filepath.Join(cfg.Dir, "*"))
	token, _ := os.Readlink(filepath.Join(cfg.Dir, "token"))
	bundle, _ := os.ReadFile(filepath.Join(cfg.Dir, "ca.crt"))
	if len(shared) != 3 || token != "/projected/token" || bytes.Contains(bundle, []byte("KEY")) {
		t.Errorf("the shared directory has %v, with token -> %s and ca.crt\n%s", shared, token, bundle)
	}
	if key, err := os.Stat(filepath.Join(cfg.StateDir, keyFile)); err != nil || key.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", key, err)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	withToken := t.TempDir()
	check(t, os.WriteFile(filepath.Join(withToken, "token"), []byte("real"), 0o600))
	for want, cfg := range map[string]spec.Tap{
		`":9977" is not a loopback`:             {ListenAddress: ":9977"},
		`"0.0.0.0:9977" is not a loopback`:      {ListenAddress: "0.0.0.0:9977"},
		`"example.invalid:1" is not a loopback`: {ListenAddress: "example.invalid:1"},
		"forward to itself":                     {ListenAddress: "localhost:1"},
		"--tap.dir":                             {ListenAddress: "localhost:0"},
		"token":                                 {ListenAddress: "localhost:0", Dir: withToken, ServiceAccountDir: "/projected"},
	} {
		if _, err := start(cfg, &rest.Config{Host: "https://127.0.0.1:1"}, nil, &fakeSink{}, quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", cfg, err, want)
		}
	}
}

func TestARotatedClusterCAIsFollowed(t *testing.T) {
	_, cluster := serve(t, func(http.ResponseWriter, *http.Request) {})
	other, err := issue(netip.IPv6Loopback())
	check(t, err)
	signer := cluster.CAData
	cluster.CAData = nil
	cluster.CAFile = filepath.Join(t.TempDir(), "ca.crt")
	check(t, os.WriteFile(cluster.CAFile, other, 0o600))
	dir := t.TempDir()
	tap, _ := startTap(t, spec.Tap{Dir: dir}, cluster)
	client := trusting(t, dir, true)
	if resp, err := client.Get("https://" + tap.address); err == nil {
		resp.Body.Close()
		t.Fatal("a server was trusted that the CA did not sign")
	}
	check(t, os.WriteFile(cluster.CAFile, signer, 0o600))
	tap.files.refresh()
	fetch(t, client, "https://"+tap.address)
	if bundle, _ := os.ReadFile(filepath.Join(dir, "ca.crt")); !bytes.Contains(bundle, signer) {
		t.Error("ca.crt lacks the cluster's new CA")
	}
}
