package alerts

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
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
		if got, want := routeOf(t, a), cmp.Or(receivers[a.Name], "tickets"); got != want {
			t.Errorf("%s goes to %s, want %s", a.Name, got, want)
		}
	}
}

// routeOf returns the receivers of an alert that also has the given labels.
func routeOf(t *testing.T, a alert, labels ...string) string {
	args := append([]string{"config", "routes", "test", "--config.file=" + example, "alertname=" + a.Name}, labels...)
	for name, value := range a.Labels {
		args = append(args, name+"="+value)
	}
	return run(t, "amtool", args...)
}

func TestExampleRoutesByTeamAndNamespace(t *testing.T) {
	alerts := shipped(t)
	for _, c := range []struct{ alert, labels, want string }{
		{"StalewatchCacheStale", "team=payments", "payments"},
		{"StalewatchReconcileBehind", "team=payments", "payments"},
		{"StalewatchIdentityStale", "team=payments", "security,payments"},
		{"StalewatchSchemaLoosened", "team=payments", "security"},
		{"StalewatchReferenceBlind", "team=payments", "on-call"},
		{"StalewatchNoLeader", "workload_namespace=payments-system", "payments"},
		{"StalewatchNoLeader", "workload_namespace=payments-system team=platform", "on-call"},
	} {
		a := alerts[slices.IndexFunc(alerts, func(a alert) bool { return a.Name == c.alert })]
		if got := routeOf(t, a, strings.Fields(c.labels)...); got != c.want {
			t.Errorf("%s with %s goes to %s, want %s", c.alert, c.labels, got, c.want)
		}
	}
}

func TestEveryAlertOnASubjectSaysWhoseItIs(t *testing.T) {
	for _, a := range shipped(t) {
		if !strings.Contains(a.Annotations["description"], "$labels.subject") {
			continue
		}
		condition, _, _ := strings.Cut(a.Expr, " ")
		want := condition + " * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info\n" +
			"or ignoring (team, workload_namespace) " + condition + "\n"
		if a.Expr != want {
			t.Errorf("%s should be\n%s", a.Name, want)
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
