package discover

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestTapIsNotAdvisedForAnOperatorThatCopiesItsAddress(t *testing.T) {
	for _, c := range []struct {
		resource, image string
		wantTap         bool
	}{
		{"widgets.example.com", "example.com/widgets:v1", true},
		{"widgets.example.com", "", true},
		{"widgets.example.com", "example.com/tigera/operator:v1", false},
		{"installations.operator.tigera.io", "example.com/renamed:v1", false},
		{"installations.operator.tigera.io", "", false},
	} {
		controller := clusterOf(samplesOf(c.resource + " operator")).Controllers[0]
		var around surroundings
		if c.image != "" {
			var deployment workloadObject
			text := fmt.Appendf(nil, `{"metadata":{"name":"w"},"spec":{"template":{"spec":{"containers":[{"name":"a","image":%q}]}}}}`, c.image)
			if err := json.Unmarshal(text, &deployment); err != nil {
				t.Fatal(err)
			}
			around.addWorkload("Deployment", deployment, "")
			controller.Workload = &Link{Kind: "Deployment", Name: "w"}
		}
		advice := controller.nextStep(around.workload(controller.Workload))
		turnsTapOn := strings.Contains(advice, "stalewatch.io/tap") || strings.Contains(advice, "tap=true")
		if turnsTapOn != c.wantTap || !strings.Contains(advice, "inject") {
			t.Errorf("%s with the image %q: %s", c.resource, c.image, advice)
		}
	}
}
