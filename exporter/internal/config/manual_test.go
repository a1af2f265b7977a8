package config

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"k8s.io/utils/ptr"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
)

const manual = "../../../docs/config.md"

func TestManualHasExactlyTheKeys(t *testing.T) {
	text, _, _ := strings.Cut(fixture.Read(t, manual), "<!-- generated -->")
	documented := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(text, -1) {
		for _, key := range regexp.MustCompile(`\w+`).FindAllString(row[1], -1) {
			documented[key] = true
		}
	}
	if diff := gocmp.Diff(documented, allKeys(reflect.TypeFor[file](), map[string]bool{})); diff != "" {
		t.Errorf("keys (-manual +code):\n%s", diff)
	}
}

func TestManualExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(fixture.Read(t, manual), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		if _, err := fromFile(example[1]); err != nil {
			t.Errorf("%v in:\n%s", err, example[1])
		}
	}
}

func TestManualListsTheProfiles(t *testing.T) {
	table := "| Profile | Resources | Field manager | Lease | Deployment |\n|---|---|---|---|---|\n"
	for _, profileName := range ProfileNames() {
		p, _ := findProfile(profileName, nil)
		var resources []string
		for _, r := range ProfileResources(profileName) {
			resources = append(resources, r.Name)
		}
		lease := strings.TrimPrefix(string(p.Lease.Namespace)+"/"+string(p.Lease.Name), "/")
		table += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n",
			profileName, strings.Join(resources, ", "), ptr.Deref(p.Status.FieldManager, "any"), cmp.Or(lease, "none"), cmp.Or(p.Workload.Name, "none"))
	}
	fixture.Generated(t, manual, table)
}
