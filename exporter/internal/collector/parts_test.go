package collector

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestThePartsOfAScrapeAddUpToTheWhole(t *testing.T) {
	for _, copies := range []int{1, wholeUpTo / 2} {
		snapshot := &view.Snapshot{}
		for n := range copies {
			for _, subject := range fixture.Snapshot("name").Subjects {
				subject.Name += fmt.Sprint(n)
				for _, resource := range subject.Resources {
					for i := range resource.Results {
						resource.Results[i].Subject = subject.Name
					}
				}
				snapshot.Subjects = append(snapshot.Subjects, subject)
			}
		}
		c := New(func() *view.Snapshot { return snapshot }, NewLags())
		gather := func(parts ...prometheus.Gatherer) map[string]string {
			families := map[string]string{}
			for _, part := range parts {
				gathered, err := part.Gather()
				if err != nil {
					t.Fatal(err)
				}
				for _, family := range gathered {
					families[family.GetName()] += family.String() // one that is in two parts then differs
				}
			}
			return families
		}
		whole := prometheus.NewPedanticRegistry()
		whole.MustRegister(c)
		parts := c.Parts()
		if diff := cmp.Diff(gather(whole), gather(parts...)); diff != "" || (len(parts) > 1) != (copies > 1) {
			t.Errorf("%d copies, in %d parts: %.2000s", copies, len(parts), diff)
		}
	}
}
