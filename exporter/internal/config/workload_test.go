package config

import (
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/internal/spec"
)

func TestWorkload(t *testing.T) {
	inPod := func(name string) Environment { return Environment{Namespace: "own", PodName: name} }
	guess := func(kind, name string) *spec.Workload {
		return &spec.Workload{Kind: kind, Namespace: "own", Name: name, Guessed: true}
	}
	for _, c := range []struct {
		line string
		env  Environment
		want *spec.Workload
	}{
		{"", inPod(""), nil},
		{"", inPod("web-5d7f97b46d-2xk8l"), guess(spec.Deployment, "web")},
		{"", inPod("web-12"), guess(spec.StatefulSet, "web")},
		{"", inPod("web-x7k2p"), guess(spec.DaemonSet, "web")},
		{"", inPod("my-proxy"), guess(spec.BarePod, "my-proxy")},
		{"--workload=none", inPod("web-0"), nil},
		{"--workload=sts/db", inPod("web-0"), &spec.Workload{Kind: spec.StatefulSet, Namespace: "own", Name: "db"}},
		{"--workload=shop/Deployment/web", inPod(""), &spec.Workload{Kind: spec.Deployment, Namespace: "shop", Name: "web"}},
	} {
		expect(t, c.line+" in "+c.env.PodName, subjectsOf(t, c.line, "", c.env)[0].Workload, c.want)
	}

	const content = `{version: 1, profiles: [{name: p, workload: {name: usual}}],
		subjects: [{name: a, profile: p}, {name: b, profile: p, workload: {namespace: eu}}]}`
	got := subjectsOf(t, "--config.file=f", content, inPod(""))
	expect(t, "a profile's", got[0].Workload, &spec.Workload{Kind: spec.Deployment, Name: "usual", Guessed: true})
	expect(t, "a profile's, placed", got[1].Workload, &spec.Workload{Kind: spec.Deployment, Namespace: "eu", Name: "usual", Guessed: true})
}

func TestMetricsGuesses(t *testing.T) {
	const guesses = "--controller.metrics-guess=http://127.0.0.1:8080/metrics --controller.metrics-guess=https://[::1]:8443/m"
	expect(t, "guesses", subjectsOf(t, guesses, "", sidecar)[0].Metrics,
		&spec.Metrics{Guesses: []string{"http://127.0.0.1:8080/metrics", "https://[::1]:8443/m"}})
	expect(t, "a named page wins", subjectsOf(t, guesses+" --controller.metrics-url=http://m/", "", sidecar)[0].Metrics,
		&spec.Metrics{URL: "http://m/"})
}

func TestBadWorkloadsAndGuessesAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"--workload=web":        "is not a workload",
		"--workload=job/web":    "is not a kind of workload",
		"--workload=deploy/W_b": "is not a workload's name",
		"--controller.metrics-guess=http://example.com/metrics":                   "is not a loopback address",
		"--controller.metrics-guess=http://127.0.0.1/ --controller.token-file=/t": "add --controller.metrics-url",
		strings.Repeat("--controller.metrics-guess=http://127.0.0.1/ ", 17):       "more than 16 guesses",
	} {
		if err := CheckFlags(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", line, err, want)
		}
	}
}
