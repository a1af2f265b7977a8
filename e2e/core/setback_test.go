package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func TestAFightInWhichNoFieldChangesHandsIsFound(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	const value = "value-that-must-not-show"
	annotate := func(content string) string { return `{"metadata":{"annotations":{"mode":` + content + `}}}` }
	// A Secret's shadow reads protobuf metadata, and a Widget's whole JSON.
	for _, objects := range []*cluster.Objects{c.Secrets(t, c.Namespace(t)), c.Widgets(t)} {
		t.Run(objects.Resource, func(t *testing.T) {
			t.Parallel()
			for _, name := range []string{"one-name", "removed", "growing", "spec", "status"} {
				objects.CreateFrom(name, "{metadata: {labels: {a: b}}}") // an empty object never gets managedFields
			}
			s := watch(t, c.Admin, "--resource="+objects.Name(), "--namespace="+objects.Namespace, "--evidence.object-names", "--evidence.interval=1s")
			s.Eventually(contested(objects, 0))
			want := []string{"one-name [metadata.annotations.mode] [manager]", "removed [metadata.annotations.mode] [restorer]"}
			for n := range 20 {
				patchAs(t, "manager", objects, "growing", annotate(fmt.Sprintf(`"%d"`, n)))
				if objects.Resource == "widgets" {
					patchAs(t, "manager", objects, "status", fmt.Sprintf(`{"status":{"ready":%d}}`, n%2), "status")
					patchAs(t, "manager", objects, "spec", fmt.Sprintf(`{"spec":{"size":%d}}`, n%2))
				}
				patchAs(t, "manager", objects, "one-name", annotate(fmt.Sprintf(`"%s-%d"`, value, n%2)))
				patchAs(t, "remover", objects, "removed", annotate("null"))
				patchAs(t, "restorer", objects, "removed", annotate(`"`+value+`"`))
			}
			if objects.Resource == "widgets" {
				want = append(want, "spec [spec.size] [manager]")
			}
			s.Eventually(contested(objects, float64(len(want))))
			var got []string
			for _, f := range fightsOf(s) {
				got = append(got, fmt.Sprintf("%s %v %v", f.Name, f.Fields, f.Managers))
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			rig.Eventually(t, "the fight in every output", func() error {
				_, page := s.Get("/")
				_, report := s.Get("/api/v1/report")
				for where, text := range map[string]string{"page": page, "report": report, "evidence": s.Stdout()} {
					if !strings.Contains(text, "restorer") || strings.Contains(text, value) {
						return fmt.Errorf("the %s must name the manager, and no value:\n%s", where, text)
					}
				}
				return nil
			})
		})
	}
}
