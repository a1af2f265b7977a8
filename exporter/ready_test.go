package exporter

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
)

func TestReady(t *testing.T) {
	portFlag := func(url string) string { return "--port=" + url[strings.LastIndex(url, ":")+1:] }
	stalewatch(t, "", "ready", portFlag(startSidecar(t)))

	other := httptest.NewServer(http.NotFoundHandler())
	for _, want := range []string{"404", "refused"} {
		if output, err := exec.Command("stalewatch", "ready", portFlag(other.URL)).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("got %v and %q, want a failure with %q", err, output, want)
		}
		other.Close()
	}
}
