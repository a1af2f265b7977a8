package web

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
)

const (
	ownUser  = 1000
	meshUser = 5995
	served   = "127.0.0.1:9976"
)

func arrivingAt(address string) func(*http.Request) {
	return func(r *http.Request) {
		*r = *r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))))
	}
}

// machine has one connection from loopback, whose caller is the user. Our own end of it comes first.
func machine(hosts, userMapping string, user int, state string) fs.FS {
	caller, ours := kernelSpelling(netip.MustParseAddrPort(loopback)), kernelSpelling(netip.MustParseAddrPort(served))
	const row = "0: %s %s %s 0:0 00:0 0 %d 0 1\n"
	return fstest.MapFS{
		"etc/hosts":         {Data: []byte(hosts + "\n127.0.0.1 localhost\n")},
		"proc/self/uid_map": {Data: []byte(userMapping)},
		"proc/net/tcp":      {Data: []byte("sl local_address\n" + fmt.Sprintf(row, ours, caller, "01", ownUser) + fmt.Sprintf(row, caller, ours, state, user))},
	}
}

func TestWhoseLoopbackItIs(t *testing.T) {
	const (
		pod, node      = "# Kubernetes-managed hosts file.", "# Kubernetes-managed hosts file (host network)."
		same, separate = "0 0 4294967295", "0 131072 65536"
	)
	for name, c := range map[string]struct {
		root fs.FS
		sees bool
	}{
		"no pod":                           {machine("", same, meshUser, "01"), true},
		"port-forward":                     {machine(pod, same, 0, "01"), true},
		"port-forward to a user namespace": {machine(pod, separate, unmappedUser, "01"), true},
		"a container of the same user":     {machine(pod, same, ownUser, "01"), true},
		"a mesh that relays plain TCP":     {machine(pod, same, meshUser, "01"), false},
		"a proxy that runs as nobody":      {machine(pod, same, unmappedUser, "01"), false},
		"a socket that has been closed":    {machine(pod, same, 0, "05"), false},
		"no table of sockets":              {fstest.MapFS{"etc/hosts": {Data: []byte(pod)}}, false},
		"root on the node":                 {machine(node, same, 0, "01"), false},
		"our own user on the node":         {machine(node, same, ownUser, "01"), false},
	} {
		o := Options{Privacy: Privacy{Loopback: DetectLoopback(c.root, ownUser)}, Profiling: true}
		body := get(o, fixture.Snapshot("private-name"), ReportPath, loopback, arrivingAt(served)).Body.String()
		if sees := strings.Contains(body, "private-name"); sees != c.sees {
			t.Errorf("%s: sees names is %t", name, sees)
		}
		if sees := get(o, nil, "/debug/pprof/", loopback, arrivingAt(served)).Code == http.StatusOK; sees != c.sees {
			t.Errorf("%s: sees profiles is %t", name, sees)
		}
	}
}

// The tables are Linux's own, so elsewhere no owner is found.
func TestTheOwnerOfARealSocket(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asUser := func(user int) bool { return Loopback{root: os.DirFS("/"), users: []int{user}}.isOwn(r) }
		fmt.Fprint(w, asUser(os.Geteuid()), asUser(os.Geteuid()+1))
	}))
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if want := fmt.Sprint(runtime.GOOS == "linux", false); err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
