package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
)

const manual = "../../../docs/config.md"

func TestManualHasExactlyTheKeys(t *testing.T) {
	text, _, _ := strings.Cut(fixture.Read(t, manual), "## Profiles")
	documented := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(text, -1) {
		for _, key := range regexp.MustCompile(`\w+`).FindAllString(row[1], -1) {
			documented[key] = true
		}
	}
	if diff := gocmp.Diff(documented, allKeys()); diff != "" {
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

func TestManualListsTheSettingsAndProfiles(t *testing.T) {
	fixture.Generated(t, manual, settingsTable(), profilesTable())
}

func settingsTable() string {
	places := map[level]string{subjectLevel: "subject", profileLevel: "subject, profile", defaultsLevel: "all but a resource", resourceLevel: "all"}
	table := "| Key | Entries that take it | Flag | Default | Meaning |\n|---|---|---|---|---|\n"
	for _, s := range Settings() {
		if s.Key == "" {
			continue
		}
		flag := ""
		if s.Flag != "" {
			flag = "`--" + s.Flag + "`"
		}
		if s.isList() && s.Key != featureGatesKey {
			s.Help = "A list. " + s.Help
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n", s.Key, places[s.level], flag, s.Default, s.Help)
	}
	return table
}

func profilesTable() string {
	table := "| Profile | Resources | Field manager | Lease | Deployment |\n|---|---|---|---|---|\n"
	for _, profileName := range namesOf(builtIn()) {
		p, _ := findProfile(profileName, nil)
		var resources []string
		for _, r := range p.Resources {
			plural, _, _ := strings.Cut(string(r.Name), ".")
			resources = append(resources, plural)
		}
		manager := strings.Join(p.values["status.fieldManager"], "")
		lease := strings.TrimPrefix(string(p.Lease.Namespace)+"/"+string(p.Lease.Name), "/")
		table += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n",
			profileName, strings.Join(resources, ", "), cmp.Or(manager, "any"), cmp.Or(lease, "none"), cmp.Or(p.Workload.Name, "none"))
	}
	return table
}
