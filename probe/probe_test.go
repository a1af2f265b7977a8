package probe

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

func TestFailedApplyLeavesTheOldSubjectsRunning(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	p := New(Options{Client: client, Logger: slog.New(slog.DiscardHandler)})
	defer p.Close()
	dir := t.TempDir()
	old := spec.Subject{Name: "old", Hook: &spec.Hook{Socket: filepath.Join(dir, "a")}}
	if err := p.Apply([]spec.Subject{old}); err != nil {
		t.Fatal(err)
	}

	changed := spec.Subject{
		Name: "old", Hook: &spec.Hook{Socket: filepath.Join(dir, "b")},
		Tap: &spec.Tap{ListenAddress: server.Listener.Addr().String(), Dir: dir}, // taken
	}
	if err := p.Apply([]spec.Subject{{Name: "new", Hook: &spec.Hook{Socket: filepath.Join(dir, "c")}}, changed}); err == nil ||
		!strings.Contains(err.Error(), `subject "old"`) {
		t.Fatalf("got %v", err)
	}
	for socket, want := range map[string]bool{"a": true, "b": false, "c": false} {
		conn, err := net.Dial("unix", filepath.Join(dir, socket))
		if (err == nil) != want {
			t.Errorf("socket %s: %v, want listening to be %v", socket, err, want)
		}
		if err == nil {
			conn.Close()
		}
	}
}
