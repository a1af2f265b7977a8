package footprint

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var start = time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)

const rbac = "rbac.authorization.k8s.io"

func rule(group, resource, verbs string, names ...string) Rule {
	return Rule{Groups: []string{group}, Resources: strings.Fields(resource), Verbs: strings.Fields(verbs), Names: names}
}

func use(basis Basis, verb, group, resource string, namespaces ...string) Use {
	return Use{Pair: Pair{group, resource, verb}, Basis: basis, Namespaces: namespaces, Count: 1, Last: start.Add(time.Minute)}
}

func clusterWide(rules []Rule, uses ...Use) *Usage {
	return &Usage{
		Watched: []Period{{start, start.Add(time.Hour)}}, Uses: uses,
		Rules: &Rules{Read: start, In: map[string][]Rule{"": rules}},
	}
}

func states(u *Usage) map[string]State {
	got := map[string]State{}
	for _, r := range u.Compare() {
		got[r.String()] = r.State
	}
	return got
}

func TestRightsThatNeverShowAreNeeded(t *testing.T) {
	readsPods := use(Requested, "get", "", "pods", "a")
	bindsView := use(GrantsUnknown, "bind", rbac, "clusterroles", "a")
	bindsView.Names = []string{"view"}
	for name, c := range map[string]struct {
		rules []Rule
		uses  []Use
		want  map[string]State
	}{
		"list beside watch": {
			[]Rule{rule("", "pods", "list watch delete")}, []Use{use(Requested, "watch", "", "pods", "")},
			map[string]State{"watch pods": Used, "list pods": Needed, "delete pods": Unseen},
		},
		"a standby only reads its Lease": {
			[]Rule{rule(leases.Group, "leases", "get create update delete")}, []Use{use(Requested, "get", leases.Group, "leases", "a")},
			map[string]State{
				"get leases.coordination.k8s.io": Used, "create leases.coordination.k8s.io": Needed,
				"update leases.coordination.k8s.io": Needed, "delete leases.coordination.k8s.io": Unseen,
			},
		},
		"exec over WebSocket": {
			[]Rule{rule("", "pods/exec", "get create")}, []Use{use(Requested, "get", "", "pods/exec", "a")},
			map[string]State{"get pods/exec": Used, "create pods/exec": Needed},
		},
		"verbs, resources and URLs that others check": {
			[]Rule{rule("", "pods", "get frobnicate"), rule("", "nodes/metrics /metrics", "get"), rule("", "pods/finalizers", "update")},
			[]Use{readsPods},
			map[string]State{"get pods": Used, "frobnicate pods": Needed, "get nodes/metrics": Needed, "get /metrics": Needed, "update pods/finalizers": Needed},
		},
		"what is implied and not granted is no right": {
			[]Rule{rule("", "events", "create")}, []Use{use(Requested, "create", "", "events", "a"), use(Sidecar, "get", "", "pods", "a")},
			map[string]State{"create events": Used},
		},
		"a signer under a wildcard": {
			[]Rule{rule("c", "*", "*")}, []Use{use(Requested, "update", "c", "certificatesigningrequests/approval", "")},
			map[string]State{"* *.c": Unseen, "update certificatesigningrequests.c/approval": Used, "approve signers.c": Needed},
		},
		"it holds what it hands out, so a wildcard's escalate can go": {
			[]Rule{rule("", "pods", "get list"), rule(rbac, "roles", "*")},
			[]Use{readsPods, use(Delegated, "list", "", "pods", "a"), use(GrantsKnown, "escalate", rbac, "roles", "a")},
			map[string]State{"get pods": Used, "list pods": Needed, "* roles." + rbac: Unseen},
		},
		"it hands out more than it holds": {
			[]Rule{rule("", "pods", "get"), rule(rbac, "roles", "*")},
			[]Use{readsPods, use(Delegated, "list", "", "pods", "a"), use(GrantsKnown, "escalate", rbac, "roles", "a")},
			map[string]State{"get pods": Used, "escalate roles." + rbac: Needed, "* roles." + rbac: Unseen},
		},
		"it binds an unknown role by the right to bind it": {
			[]Rule{rule("", "pods", "get list"), rule(rbac, "clusterroles", "bind", "view")}, []Use{readsPods, bindsView},
			map[string]State{"get pods": Used, "list pods": Unseen, "bind clusterroles." + rbac: Needed},
		},
		"it binds an unknown role by holding its rights": {
			[]Rule{rule("", "pods", "get list"), rule(rbac, "clusterroles", "bind", "edit")}, []Use{readsPods, bindsView},
			map[string]State{"get pods": Used, "list pods": Needed, "bind clusterroles." + rbac: Needed},
		},
		"subresources that have no URL": {
			[]Rule{rule("", "pods pods/binding pods/status", "get"), rule("r", "routes/custom-host volumes/source", "create")}, []Use{readsPods},
			map[string]State{
				"get pods": Used, "get pods/binding": Unseen, "get pods/status": Unseen,
				"create routes.r/custom-host": Needed, "create volumes.r/source": Needed,
			},
		},
		"a check inside a write, under a wildcard": {
			[]Rule{rule("r", "*", "patch arbitrary-node:patch")}, []Use{use(Requested, "patch", "r", "resourceclaims/status", "a")},
			map[string]State{
				"patch resourceclaims.r/status": Used, "patch resourceclaims.r/binding": Needed, "patch *.r": Unseen,
				"arbitrary-node:patch resourceclaims.r/driver": Needed, "arbitrary-node:patch *.r": Needed,
			},
		},
		"what it creates it may have to remove": {
			[]Rule{rule("", "secrets pods", "create delete")}, []Use{use(Requested, "create", "", "secrets", "a")},
			map[string]State{"create secrets": Used, "delete secrets": Needed, "create pods": Unseen, "delete pods": Unseen},
		},
		"OpenShift admits its pod by a wildcard": {
			[]Rule{rule("*", "*", "*"), rule("user.openshift.io", "users", "get", "~")}, []Use{readsPods},
			map[string]State{
				"get pods": Used, "* *.*": Unseen, "get users.user.openshift.io": Needed, "use securitycontextconstraints.security.openshift.io": Needed,
			},
		},
		"it binds a policy whose parameters are not known": {
			[]Rule{rule("", "pods secrets", "get delete"), rule("apps", "*", "*")}, []Use{readsPods, use(ReadsUnknownParams, "get", "*", "*", "")},
			map[string]State{
				"get pods": Used, "get secrets": Needed, "get *.apps": Needed, "delete pods": Unseen, "delete secrets": Unseen, "* *.apps": Unseen,
			},
		},
		"what everyone may do is left out": {
			append([]Rule{rule("", "pods", "get")}, everyone...), []Use{readsPods}, map[string]State{"get pods": Used},
		},
		"without a request nothing is unseen": {[]Rule{rule("", "pods", "get")}, []Use{use(Sidecar, "get", "", "pods", "a")}, map[string]State{}},
	} {
		if diff := cmp.Diff(c.want, states(clusterWide(c.rules, c.uses...))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestARefusalEndsWhenLaterRulesGrantTheRight(t *testing.T) {
	before := clusterWide(nil, use(Refused, "get", "", "pods", "a"))
	after := clusterWide([]Rule{rule("", "pods", "get")})
	after.Rules.Read = start.Add(time.Hour)
	if got := states(before)["get pods"]; got != Missing {
		t.Errorf("before: %s", got)
	}
	if got := states(Merge(after, before))["get pods"]; got != Needed {
		t.Errorf("after: %s", got)
	}
}

func TestRisk(t *testing.T) {
	for p, high := range map[Pair]bool{
		{"", "secrets", "watch"}: true, {"", "secrets", "create"}: false, {"apps", "deployments", "patch"}: true,
		{"apps", "deployments/status", "patch"}: false, {"", "nodes/proxy", "get"}: true, {rbac, "roles", "bind"}: true,
		{"", "serviceaccounts/token", "create"}: true, {"", "configmaps", "*"}: true, {"", "namespaces", "get"}: false,
		{"example.com", "secrets", "get"}: false,
	} {
		if got := danger(p) != ""; got != high {
			t.Errorf("%s: high is %t", p, got)
		}
	}
}

func TestWhereADraftPutsARight(t *testing.T) {
	work := []Use{
		use(Requested, "delete", "", "pods", "a"), use(Requested, "get", leases.Group, "leases", "home"),
		use(Sidecar, "patch", "", "configmaps", "home"),
	}
	atHome := []string{"home: patch configmaps", "home: create leases", "home: get leases", "home: update leases"}
	for name, c := range map[string]struct {
		watchIn string
		narrow  bool
		want    []string
	}{
		"it watches all namespaces": {"", false, []string{": delete pods", ": list pods", ": watch pods"}},
		"narrowed all the same":     {"", true, []string{": list pods", ": watch pods", "a: delete pods"}},
		"it watches one":            {"a", false, []string{"a: delete pods", "a: list pods", "a: watch pods"}},
	} {
		draft, err := clusterWide([]Rule{rule("*", "*", "*")}, append(work, use(Requested, "watch", "", "pods", c.watchIn))...).Draft(c.narrow)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, g := range draft.Grants {
			got = append(got, fmt.Sprintf("%s: %s %s", g.Namespace, g.Verb, g.Resource))
		}
		if diff := cmp.Diff(slices.Concat(c.want, atHome), got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAWatchFollowsTheWorkUnlessItIsAtHome(t *testing.T) {
	u := clusterWide([]Rule{rule("*", "*", "*")}, use(Requested, "watch", "", "services", ""),
		use(Requested, "watch", "", "pods", "a"), use(Requested, "watch", "", "secrets", "home"))
	u.Account = "system:serviceaccount:home:operator"
	draft, err := u.Draft(false)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, g := range draft.Grants {
		got = append(got, fmt.Sprintf("%s: %s %s", g.Namespace, g.Verb, g.Resource))
	}
	want := []string{": list pods", ": watch pods", ": list services", ": watch services", "home: list secrets", "home: watch secrets"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTwoInstallationsAreNotMergedInSilence(t *testing.T) {
	in := func(namespace string) *Usage {
		u := clusterWide([]Rule{rule("", "pods", "get")}, use(Requested, "get", "", "pods", namespace))
		u.Account = "system:serviceaccount:" + namespace + ":operator"
		return u
	}
	const caveat = "serviceaccount:b:operator alone, but the uses include those of system:serviceaccount:a:operator."
	if got := fmt.Sprint(Merge(Merge(in("a"), in("b")), in("b")).Summarize().Caveats); !strings.Contains(got, caveat) {
		t.Error(got)
	}
	if got := Merge(in("a"), in("a")).OtherAccounts; len(got) > 0 {
		t.Errorf("replicas have the other accounts %q", got)
	}
}

func TestADraftOwnsUpToUsesThatNoRuleExplains(t *testing.T) {
	many := use(Requested, "delete", "", "pods", "a")
	many.More = true
	u := clusterWide(nil, many, use(Requested, "get", "", "secrets", "b"))
	u.Rules.In["a"] = []Rule{rule("", "pods", "delete")}
	draft, err := u.Draft(false)
	if err != nil || len(draft.Grants) != 1 || draft.Grants[0].Namespace != "a" || len(draft.Ungranted) != 2 {
		t.Errorf("got %+v, %v", draft, err)
	}
}

func TestNoDraftWithoutKnowledge(t *testing.T) {
	known := clusterWide([]Rule{rule("", "pods", "get")}, use(Requested, "get", "", "pods", "a"))
	for want, u := range map[string]*Usage{
		"behind the tap":     clusterWide([]Rule{rule("", "pods", "get")}),
		"other credentials":  {Uses: known.Uses, NoRules: "other credentials"},
		"port-forward":       known.Redact(),
		"another authorizer": clusterWide(nil, known.Uses...),
		"as a standby does":  clusterWide([]Rule{rule("*", "*", "*")}, known.Uses[0], use(Requested, "get", leases.Group, "leases", "home")),
	} {
		if _, err := u.Draft(false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestRedactionLeavesNoNameAndNoRule(t *testing.T) {
	u := clusterWide([]Rule{rule("", "secrets", "get", "private-name")}, use(Requested, "list", "", "secrets", "private-space"))
	u.Account = "system:serviceaccount:private-space:a"
	u.Rules.In["private-space"] = []Rule{rule("", "secrets", "list")}
	encoded, err := json.Marshal([]any{u.Redact(), u.Redact().Summarize()})
	if err != nil || strings.Contains(string(encoded), "private") || strings.Contains(strings.ToLower(string(encoded)), "secret") {
		t.Errorf("got %s, %v", encoded, err)
	}
	if !strings.Contains(string(encoded), "hidden from this caller") {
		t.Errorf("nothing says why there are no rights: %s", encoded)
	}
}

func TestTheSummaryOpensWithSecrets(t *testing.T) {
	u := clusterWide([]Rule{rule("", "secrets", "list watch")}, use(Requested, "watch", "", "secrets", ""))
	u.Caches = []Cache{{Resource: "secrets", Objects: 33000, Bytes: 210 << 20, Reads: &Reads{Gets: 50, Objects: 1}}}
	if got := u.Summarize().Headlines[0]; got != "may read every Secret; caches 33,000 of them (210 MiB); has read 1" {
		t.Error(got)
	}
}

func TestReplicasDoNotDoubleTheTimeWatched(t *testing.T) {
	during := func(from, to time.Duration) *Usage {
		return &Usage{Watched: []Period{{start.Add(from), start.Add(to)}}}
	}
	if got := Merge(during(5*time.Hour, 6*time.Hour), during(0, 2*time.Hour), during(time.Hour, 3*time.Hour)).Duration(); got != 4*time.Hour {
		t.Error(got)
	}
}

func TestWhenTooLittleWasSeen(t *testing.T) {
	everything, some := []Rule{rule("*", "*", "*")}, []Rule{rule("", "*", "*")}
	ofKinds := func(n int, basis Basis, verb string) []Use {
		var uses []Use
		for i := range n {
			uses = append(uses, use(basis, verb, "", fmt.Sprint("kind", i), "a"))
		}
		return uses
	}
	brief, lossy := clusterWide(some), clusterWide(some)
	brief.Watched[0].To = start.Add(5 * time.Second)
	lossy.Lost = 1
	for name, c := range map[string]struct {
		usage *Usage
		want  string
	}{
		"five seconds":                       {brief, "watched for 5s"},
		"a request that was not analysed":    {lossy, "1 request are not on record"},
		"it applies what it does not watch":  {clusterWide(everything, ofKinds(3, Applied, "create")...), "any kind"},
		"it watches every kind":              {clusterWide(everything, ofKinds(manyKinds, Requested, "watch")...), "any kind"},
		"Flux with nothing to do":            {clusterWide(everything, use(Requested, "watch", "kustomize.toolkit.fluxcd.io", "kustomizations", "")), "any kind"},
		"an operator of its own kinds":       {clusterWide(everything, append(ofKinds(5, Applied, "create"), ofKinds(5, Requested, "watch")...)...), ""},
		"its rules already limit the groups": {clusterWide(some, ofKinds(3, Applied, "create")...), ""},
	} {
		if got := strings.Join(c.usage.TooLittleSeen(), "; "); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: %q", name, got)
		}
	}
}
