package exporter

import (
	"os/exec"
	"strings"
	"testing"
)

// The sidecar stays light only while these stay out, and a new import can bring one in unnoticed.
func TestHeavyPackagesAreNotLinked(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", "..").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{
		"k8s.io/component-base/tracing", "go.opentelemetry.io/otel/sdk", "google.golang.org/grpc",
		"k8s.io/component-base/logs", "go.uber.org/zap", "k8s.io/client-go/kubernetes", "k8s.io/api/core",
	} {
		if strings.Contains(string(linked), "\n"+heavy) {
			t.Errorf("%s is linked: `go mod why %[1]s` says through what", heavy)
		}
	}
}

// The sidecar runs beside controllers in production, and must hold no code that can inject a fault.
func TestTheDrillIsNotLinked(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", "..").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields(string(linked)) {
		if strings.HasPrefix(name, "github.com/stalewatch/") && (strings.Contains(name, "drill") || strings.Contains(name, "/testbed/")) {
			t.Errorf("the sidecar links %s", name)
		}
	}
}
