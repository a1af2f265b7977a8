package alerts

import (
	"cmp"
	"regexp"
	"slices"
	"testing"
)

const example = "examples/alertmanager.yaml"

func TestExampleRoutes(t *testing.T) {
	run(t, "amtool", "check-config", example)
	receivers := map[string]string{
		"StalewatchIdentityStale":      "security,on-call",
		"StalewatchIdentityStaleWrite": "security,on-call",
		"StalewatchCacheStale":         "on-call",
		"StalewatchNoLeader":           "on-call",
		"StalewatchReferenceBlind":     "on-call",
		"StalewatchRightMissing":       "security,tickets",
		"StalewatchSchemaLoosened":     "security",
		"StalewatchEvidenceDropped":    "security",
	}
	for _, a := range shipped(t) {
		args := []string{"config", "routes", "test", "--config.file=" + example, "alertname=" + a.Name}
		for name, value := range a.Labels {
			args = append(args, name+"="+value)
		}
		if got, want := run(t, "amtool", args...), cmp.Or(receivers[a.Name], "tickets"); got != want {
			t.Errorf("%s goes to %s, want %s", a.Name, got, want)
		}
	}
}

func TestExampleNamesOnlyShippedAlerts(t *testing.T) {
	alerts := shipped(t)
	for _, name := range regexp.MustCompile(`Stalewatch\w+`).FindAllString(read(t, example), -1) {
		if !slices.ContainsFunc(alerts, func(a alert) bool { return a.Name == name }) {
			t.Errorf("%s names %s, which is no alert", example, name)
		}
	}
}
