// Package suite is an ordinary envtest suite. It knows nothing of the drill.
package suite

import (
	"context"
	"flag"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/stalewatch/stalewatch/e2e/internal/sample/flawed"
)

var (
	corrected = flag.Bool("corrected", false, "leave the controller's bug out")
	crd       = flag.String("crd", "../crd.yaml", "the Widget's definition")
)

func TestWidgetBecomesReady(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	environment := &envtest.Environment{CRDDirectoryPaths: []string{*crd}, ErrorIfCRDPathMissing: true}
	config, err := environment.Start()
	check(err)
	defer func() { check(environment.Stop()) }()
	go func() { _ = flawed.Run(t.Context(), config, "replicas", *corrected) }()

	c, err := client.New(config, client.Options{})
	check(err)
	widget := flawed.NewWidget()
	widget.SetNamespace("default")
	widget.SetName("one")
	check(c.Create(t.Context(), widget))
	check(wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(widget), widget)
		phase, _, _ := unstructured.NestedString(widget.Object, "status", "phase")
		return phase == "Ready", err
	}))
}
