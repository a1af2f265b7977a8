package config

import (
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/spec"
)

func parseFlags(t *testing.T, line string) *Flags {
	t.Helper()
	app, flags := kingpin.New("test", ""), new(Flags)
	flags.Register(app)
	if _, err := app.Parse(SpellBooleans(app, strings.Fields(line))); err != nil {
		t.Fatal(err)
	}
	return flags
}

func subjectsOf(t *testing.T, line, content string, env Environment) []spec.Subject {
	t.Helper()
	subjects, err := parseFlags(t, line).Subjects([]byte(content), env)
	if err != nil {
		t.Fatal(err)
	}
	return subjects
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestFlagsAndFileSayTheSame(t *testing.T) {
	want, err := fromFile(`{version: 1, subjects: [{name: a, sidecar: true, resources: [deploy, cm, v1/Secret], namespaces: [x, y],
		selector: "a=b,c", fieldSelector: d=e, gracePeriod: 0s, maxStaleness: 1d, maxReconcileLag: 1.5s, status: {fieldManager: m},
		auditInterval: 0, churnWindow: 1m, maxDiscovered: 3, maxScopes: 4, lease: {namespace: n, name: l, identity: i}, hook: {socket: /h, outOfScope: [secrets, main.f]},
		metrics: {url: "http://m/", tokenFile: /t, caFile: /c, serverName: s},
		tap: {listenAddress: "127.0.0.1:1", dir: /d, stateDir: /s, serviceAccountDir: /a, healAfter: 3s, relistResumed: true, plainLists: refill, bareWatches: keep},
		stopsInformers: true,
		canary: {enabled: true, interval: 4s, resource: secrets, namespace: z, labels: {a: b, c: ""}},
		definitions: {pins: [/p, /q], pollInterval: 5s, podNamespace: pn, podSelector: p=s}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "subjects", subjectsOf(t, `--subject=a --resource=deploy,cm, --resource v1/Secret --namespace=y,x --namespace=y
		--selector=a=b,c --field-selector=d=e --grace-period=0s --max-staleness=1d --max-reconcile-lag=1.5s --status.field-manager=m
		--audit-interval=0s --churn.window=1m --max-discovered=3 --max-scopes=4 --lease=n/l --lease.identity=i --hook.socket=/h --hook.out-of-scope=secrets,main.f --profile=
		--controller.metrics-url=http://m/ --controller.token-file=/t --controller.ca-file=/c --controller.server-name=s
		--controller.insecure-skip-verify=false --tap.listen-address=:1 --tap.dir=/d --tap.state-dir=/s --tap.service-account-dir=/a
		--tap.plain-lists=refill --tap.bare-watches=keep --stops-informers
		--tap.heal-after=3s --tap.relist-resumed --canary.enabled=true --canary.interval=4s --canary.resource=secrets
		--canary.namespace=z --canary.label=a=b,c= --crd.pin=/p --crd.pin=/q --crd.poll-interval=5s
		--controller.pod-namespace=pn --controller.pod-selector=p=s`, "", sidecar), want)
}

func TestDefaults(t *testing.T) {
	expect(t, "subjects", subjectsOf(t, "", "", Environment{Namespace: "own"}), []spec.Subject{{
		Name: "controller", MaxDiscovered: 20, MaxScopes: 100, AuditInterval: 30 * time.Second, ChurnWindow: 5 * time.Minute,
		Features:    spec.Features{Writes: true, Fights: true, Rights: true, Reads: true},
		Defaults:    spec.Resource{Status: spec.Status{UsualExemptions: true}, Limits: spec.Limits{Grace: 5 * time.Second, MaxStaleness: time.Minute, MaxReconcileLag: 5 * time.Minute}},
		Definitions: spec.Definitions{PollInterval: time.Minute},
	}})
	for line, want := range map[string]string{"": "own", "--namespace=b,own": "own", "--namespace=b": "b"} {
		expect(t, "canary with "+line, *subjectsOf(t, "--canary.enabled "+line, "", sidecar)[0].Canary,
			spec.Canary{Resource: "configmaps", Namespace: want, Interval: 30 * time.Second})
	}
}

func TestSubjectIsNamedAfterTheWorkload(t *testing.T) {
	for pod, want := range map[string]string{
		"cert-manager-5d7f97b46d-2xk8l": "cert-manager", "argocd-application-controller-0": "argocd-application-controller",
		"node-agent-x7k2p": "node-agent", "backup-29012345-b8v4q": "backup", "my-proxy": "my-proxy", "": "kro",
	} {
		expect(t, pod, subjectsOf(t, "--profile=kro", "", Environment{PodName: pod})[0].Name, want)
	}
}

func TestFlagsBesideAFile(t *testing.T) {
	const content = "{version: 1, defaults: {gracePeriod: 1s}, profiles: [{name: flux, resources: [mine]}], subjects: [{name: a}]}"
	got := subjectsOf(t, "--config.file=f --max-staleness=20s --grace-period=2s --no-canary.enabled", content, sidecar)
	expect(t, "subjects", len(got), 1)
	expect(t, "limits", got[0].Defaults.Limits, spec.Limits{Grace: time.Second, MaxStaleness: 20 * time.Second, MaxReconcileLag: 5 * time.Minute})
	expect(t, "pod of a subject that is no sidecar", got[0].Pod, nil)

	got = subjectsOf(t, "--config.file=f --profile=flux", content, sidecar)
	expect(t, "names", []string{got[0].Name, got[0].Resources[0].Name, got[1].Name}, []string{"operator", "mine", "a"})
}

func TestProfileResourcesAreOptionalUnlessNamed(t *testing.T) {
	for _, profileName := range namesOf(builtIn()) {
		for _, r := range subjectsOf(t, "--profile="+profileName, "", sidecar)[0].Resources {
			if !r.Optional || len(r.Status.ObservedGeneration) == 0 {
				t.Errorf("%s: %+v", profileName, r)
			}
		}
	}
	inProfile := subjectsOf(t, "--profile=flux", "", sidecar)[0].Resources[6]
	for _, spelling := range []string{
		"helmrepo", "HelmRepository", "helmrepositories", "helmrepositories.source", "helmrepositories.v1.source.toolkit.fluxcd.io",
		"source.toolkit.fluxcd.io/v1/HelmRepository",
	} {
		inProfile.Name, inProfile.Optional = spelling, false
		expect(t, spelling, subjectsOf(t, "--profile=flux --resource="+spelling, "", sidecar)[0].Resources, []spec.Resource{inProfile})
	}
	// Another group's kind gets the profile-wide rules, and no claim that it reports a generation.
	other := subjectsOf(t, "--profile=flux-helm-controller --resource=helmreleases.example.com --status.field-manager=m", "", sidecar)[0]
	want := spec.Status{FieldManager: "m", Exempt: []spec.Match{{Path: "spec.suspend", Values: []string{"true"}}}}
	expect(t, "named", other.Resources[0].Status, want)
	expect(t, "discovered", other.Defaults.Status, want)
}

func TestEachFeatureGateIsInheritedByItself(t *testing.T) {
	const content = `{version: 1, defaults: {featureGates: {Fights: false}},
		subjects: [{name: a}, {name: b, featureGates: "Writes=true, Rights=false"}, {name: c, featureGates: {Fights: true}}]}`
	got := subjectsOf(t, "--config.file=f --feature-gates=Writes=false --feature-gates=Reads=false,Reads=true", content, sidecar)
	expect(t, "inherited", got[0].Features, spec.Features{Rights: true, Reads: true})
	expect(t, "as text", got[1].Features, spec.Features{Writes: true, Reads: true})
	expect(t, "as a mapping", got[2].Features, spec.Features{Fights: true, Rights: true, Reads: true})
	expect(t, "all off", subjectsOf(t, "--feature-gates=AllBeta=false", "", sidecar)[0].Features, spec.Features{})
}

func TestLease(t *testing.T) {
	onNode := Environment{Namespace: "own", PodName: "pod", Hostname: "node"}
	for _, c := range []struct {
		line string
		env  Environment
		want *spec.Lease
	}{
		{"--profile=cert-manager", Environment{Hostname: "other"}, &spec.Lease{Namespace: "kube-system", Name: "cert-manager-controller", Guessed: true}},
		{"--profile=kro", sidecar, &spec.Lease{Namespace: "own", Name: "controller.kro.run", Identity: sidecar.PodName, Guessed: true}},
		{"--profile=cert-manager --lease=l", onNode, &spec.Lease{Namespace: "own", Name: "l", Identity: "node"}},
		{"--profile=kro --lease=none", sidecar, nil},
	} {
		expect(t, c.line, subjectsOf(t, c.line, "", c.env)[0].Lease, c.want)
	}
}

func TestShard(t *testing.T) {
	for line, want := range map[string]spec.Shard{
		"": {}, "--shard.total=3 --shard.index=2": {Index: 2, Total: 3}, "--shard.total=20 --shard.pod-name=a-1-12": {Index: 12, Total: 20},
	} {
		got, err := parseFlags(t, line).Shard()
		if err != nil || got != want {
			t.Errorf("%s: %v, %v", line, got, err)
		}
	}
	for _, line := range []string{"--shard.index=1", "--shard.total=0", "--shard.total=2 --shard.index=-1", "--shard.pod-name=a-b"} {
		if _, err := parseFlags(t, line).Shard(); err == nil {
			t.Errorf("%s was accepted", line)
		}
	}
}

func TestCheckFlags(t *testing.T) {
	if err := CheckFlags([]string{"--profile=kro", "--canary.enabled=true"}); err != nil {
		t.Error(err)
	}
	for arg, want := range map[string]string{
		"--max-staleness=1s":                    "--max-staleness: 1s is too short",
		"--profile=certmanager":                 `did you mean "cert-manager"?`,
		"--tap.heal-after=1m":                   "add --tap.listen-address",
		"--feature-gates=writes=false":          "unrecognized feature gate: writes: set Writes,",
		"--feature-gates=Writes":                "missing bool value",
		"--lease=a/b/c":                         "--lease: ",
		"--canary.label=a":                      "is not a label",
		"--controller.metrics-url=http://a:b@c": "holds credentials",
	} {
		if err := CheckFlags([]string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", arg, err, want)
		}
	}
}
