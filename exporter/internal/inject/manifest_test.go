package inject

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
	"github.com/stalewatch/stalewatch/internal/manifest"
)

var samples = []string{"testdata/controller.yaml", "testdata/kinds.yaml", "testdata/stream.json", "testdata/surroundings.yaml"}

func withTap() rewriter {
	return rewriter{options: Options{Image: "stalewatch:test", Defaults: map[string]string{"tap": "true", "hook": "true"}}}
}

func undoing() rewriter { return rewriter{undo: true} }

func pipe(r rewriter, input string, files ...string) (stdout, stderr string, err error) {
	var out, notes bytes.Buffer
	err = r.run(append(files, "-"), strings.NewReader(input), &out, &notes)
	return out.String(), notes.String(), err
}

func mustPipe(t *testing.T, r rewriter, input string) string {
	t.Helper()
	stdout, stderr, err := pipe(r, input)
	if _, rest, _ := strings.Cut(stderr, "\n"); strings.Contains(stderr, "with --workload") {
		stderr = rest
	}
	if err != nil || stderr != "" {
		t.Fatalf("error %v, notes %q, for\n%s", err, stderr, input)
	}
	return stdout
}

func workloadsOf(t *testing.T, file string) []workload {
	t.Helper()
	documents, err := manifest.Split([]byte(strings.TrimPrefix(file, byteOrderMark)))
	if err != nil {
		t.Fatalf("%v in\n%s", err, file)
	}
	var f finder
	for _, d := range documents {
		if err := f.visit(d.JSON, nil, metav1.TypeMeta{}); err != nil {
			t.Fatal(err)
		}
	}
	return f.found
}

func TestGolden(t *testing.T) {
	r := rewriter{options: Options{Image: "stalewatch:test"}}
	golden(t, "testdata/controller.injected.yaml", mustPipe(t, r, contents(t, samples[0])))
	r.kustomize = true
	golden(t, "testdata/controller.patch.yaml", mustPipe(t, r, contents(t, samples[0])))
}

func TestInjectionOnlyAddsAndUndoRestoresEveryByte(t *testing.T) {
	for i, name := range samples {
		text := contents(t, name)
		for variant, original := range map[string]string{
			"as it is":         text,
			"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
			"no final newline": strings.TrimSpace(text),
			"byte order mark":  byteOrderMark + text,
			"tight comments":   strings.ReplaceAll(text, "\n---\n", "\n---# Source: next.yaml\n"),
		} {
			t.Run(name+" "+variant, func(t *testing.T) {
				injected := mustPipe(t, withTap(), original)
				workloads := workloadsOf(t, injected)
				if want := []int{1, 8, 2, 7}[i]; len(workloads) != want {
					t.Errorf("found %d workloads, want %d", len(workloads), want)
				}
				for _, w := range workloads {
					if !w.pod.HasSidecar() {
						t.Errorf("%s has no sidecar", w)
					}
					if !strings.HasSuffix(w.pod.Metadata.Annotations[evictableVolumes], tapVolume) {
						t.Errorf("the tap's volume would keep the autoscaler from evicting %s", w)
					}
				}
				if variant == "CRLF" && strings.Count(injected, "\n") != strings.Count(injected, "\r\n") {
					t.Error("the line ends are mixed")
				}
				if diff := cmp.Diff(injected, mustPipe(t, withTap(), injected)); diff != "" {
					t.Errorf("a second run changed the output:\n%s", diff)
				}
				if diff := cmp.Diff(original, mustPipe(t, undoing(), injected)); diff != "" {
					t.Errorf("undo did not restore the input:\n%s", diff)
				}
			})
		}
	}
}

func TestChoosingWorkloads(t *testing.T) {
	const object = "---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {template: {spec: {containers: [{name: a}]}}}}\n"
	chart := fmt.Sprintf(object+object+object, "apps/v1", "Deployment", "certs", "apps/v1", "Deployment", "certs-webhook", "batch/v1", "Job", "certs")
	choosing := func(r rewriter, wanted ...string) rewriter {
		r.choice.wanted = wanted
		return r
	}
	expect := func(text, want string) {
		t.Helper()
		var got []bool
		for _, w := range workloadsOf(t, text) {
			got = append(got, w.pod.HasSidecar())
		}
		if fmt.Sprint(got) != want {
			t.Errorf("sidecars: %v, want %s", got, want)
		}
	}
	all, notes, err := pipe(withTap(), chart)
	if err != nil || !strings.Contains(notes, `all 3 workloads get the sidecar; choose among them with --workload: ["deployment/certs" "deployment/certs-webhook" "job/certs"]`) {
		t.Errorf("error %v, notes %q", err, notes)
	}
	one, notes, err := pipe(choosing(withTap(), "Deployment/certs"), chart)
	if err != nil || notes != "" {
		t.Errorf("error %v, notes %q", err, notes)
	}
	expect(one, "[true false false]")
	expect(mustPipe(t, choosing(withTap(), "certs"), chart), "[true false true]")
	expect(mustPipe(t, choosing(withTap(), "job/certs"), one), "[true false true]")
	expect(mustPipe(t, choosing(undoing(), "certs-webhook", "job/certs"), all), "[true false false]")
	if out, _, err := pipe(choosing(withTap(), "certs", "cert"), chart); out != "" || err == nil || !strings.Contains(err.Error(), "--workload=cert matches none") {
		t.Errorf("error %v, output %q", err, out)
	}
}

func TestSecondRunFollowsNewFlags(t *testing.T) {
	original, plain := contents(t, samples[1]), rewriter{options: Options{Image: "stalewatch:next"}}
	if diff := cmp.Diff(mustPipe(t, plain, original), mustPipe(t, plain, mustPipe(t, withTap(), original))); diff != "" {
		t.Error(diff)
	}
}

// An earlier release wrote this file, so nothing regenerates it.
func TestEarlierInjectionIsReplacedAndUndone(t *testing.T) {
	original, earlier := contents(t, samples[0]), contents(t, "testdata/controller.earlier.yaml")
	if diff := cmp.Diff(original, mustPipe(t, undoing(), earlier)); diff != "" {
		t.Errorf("undo:\n%s", diff)
	}
	if diff := cmp.Diff(mustPipe(t, withTap(), original), mustPipe(t, withTap(), earlier)); diff != "" {
		t.Errorf("a second injection:\n%s", diff)
	}
}

// Other tools sort keys, which puts ours first, on the line of a dash or right after a brace.
func TestUndoAfterKeysWereSorted(t *testing.T) {
	const original = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: a\n"
	documents, err := manifest.Split([]byte(mustPipe(t, withTap(), original)))
	if err != nil {
		t.Fatal(err)
	}
	sorted := documents[len(documents)-1].JSON
	asYAML, err := splice.ToYAML(sorted)
	if err != nil {
		t.Fatal(err)
	}
	for input, want := range map[string]string{
		string(asYAML): original,
		string(sorted): `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"name":"a"}]}}`,
	} {
		if diff := cmp.Diff(want, mustPipe(t, undoing(), input)); diff != "" {
			t.Error(diff)
		}
	}
}

const sharedLists = `---
apiVersion: v1
kind: Pod
metadata: {name: shared}
spec:
  containers:
  - &base
    name: manager
    # shared
    env: &env
    - {name: A, value: "on"}
  - <<: *base
    name: other
  - {name: third, env: *env}
`

func TestListsSharedByAnchorsChangeOnlyInTheController(t *testing.T) {
	stdout, stderr, err := pipe(withTap(), sharedLists)
	if err != nil || !strings.Contains(stderr, "aliases expanded") || !strings.Contains(stdout, "# shared") {
		t.Fatalf("error %v, notes %q, output\n%s", err, stderr, stdout)
	}
	var lengths []int
	for _, c := range workloadsOf(t, stdout)[0].pod.Spec.Containers {
		lengths = append(lengths, len(c.Env))
	}
	if diff := cmp.Diff([]int{7, 1, 1}, lengths); diff != "" {
		t.Errorf("variables in each container:\n%s", diff)
	}
}

func TestWhatIsLeftAlone(t *testing.T) {
	for input, note := range map[string]string{
		"":                              "found no workload",
		"# nothing\n---\n\n":            "found no workload",
		"%YAML 1.1\n---\nkind: Thing\n": "found no workload",
		"{apiVersion: example.com/v1, kind: Deployment, spec: {template: {spec: {containers: []}}}}": "not being a built-in workload",
		"{apiVersion: example.com/v1, kind: AllowList, items: {a: b}}":                               "found no workload",
		"{apiVersion: example.com/v1, kind: AllowList, items: [a]}":                                  "found no workload",
		"{apiVersion: v1, kind: Pod, spec: {containers: [{name: a}, {name: stalewatch}]}}":           "has a container named stalewatch",
	} {
		stdout, stderr, err := pipe(withTap(), input)
		if err != nil || stdout != input || !strings.Contains(stderr, note) {
			t.Errorf("%q gave %q, notes %q, error %v; want it unchanged, with the note %q", input, stdout, stderr, err, note)
		}
		if stdout, _, _ := pipe(undoing(), input); stdout != input {
			t.Errorf("undo turned %q into %q", input, stdout)
		}
	}
}

func TestAnnotationOnTheWorkloadGetsANote(t *testing.T) {
	_, stderr, err := pipe(withTap(), `{apiVersion: apps/v1, kind: Deployment, metadata: {annotations: {stalewatch.io/profile: flux}},
		spec: {template: {spec: {containers: [{name: a}]}}}}`)
	if err != nil || !strings.Contains(stderr, "move it to the pod template") {
		t.Errorf("error %v, notes %q", err, stderr)
	}
}

func TestBadInputPrintsNothing(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for input, want := range map[string]string{
		"kind: A\n---\nkind: B\n\tname: x\n": "line 4",
		"kind: A\r---\rkind: B\r":            "carriage return alone",
		"# a comment\rkind: A\r":             "carriage return alone",
		"just words":                         "a manifest cannot be of type string",
		"kind: A\n---\n{apiVersion: apps/v1, kind: DaemonSet, spec: {}}":     `line 2: DaemonSet "" has no spec.template`,
		"{apiVersion: v1, kind: Pod, metadata: {name: p}}":                   `Pod "p": the pod has no containers`,
		"{apiVersion: v1, kind: Pod, metadata: {annotations: {a: yes}}}":     "put the value in quotes",
		strings.Repeat("{kind: List, items: [", 9) + strings.Repeat("]}", 9): "more than 8 Lists",
		strings.Repeat("[", 20000):                                           "depth",
		strings.Repeat(" ", manifest.MaxSize+1):                              "larger than 32 MiB",
		laughs:                                                               "aliases expand",
		"\xff\xfek":                                                          "cannot be of type string",
	} {
		stdout, _, err := pipe(withTap(), input, samples[0])
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "standard input") || stdout != "" {
			t.Errorf("%.60q: error %v and %d bytes of output, want %q and none", input, err, len(stdout), want)
		}
	}
}

func TestValueInBracesIsQuotedWhenItGetsAComma(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, env: [{name: NO_PROXY, value: %s}]}]}}"
	injected := mustPipe(t, withTap(), fmt.Sprintf(pod, ".svc"))
	if !strings.Contains(injected, `value: ".svc,127.0.0.1"`) {
		t.Errorf("NO_PROXY lacks the tap:\n%s", injected)
	}
	if diff := cmp.Diff(fmt.Sprintf(pod, `".svc"`), mustPipe(t, undoing(), injected)); diff != "" {
		t.Error(diff)
	}
}

func TestImageIsRequired(t *testing.T) {
	if stdout, _, err := pipe(rewriter{}, contents(t, samples[0])); err == nil || !strings.Contains(err.Error(), "--image is missing") || stdout != "" {
		t.Errorf("error %v, output %q", err, stdout)
	}
}

// Each of these fits in a file, and would take gigabytes to decode or to inject.
func TestDenseInputIsRefused(t *testing.T) {
	const pod = `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"name":"a"}]}}`
	filled := func(unit string) string { return strings.Repeat(unit, 31<<20/len(unit)) }
	aliases := "---\na: &a " + strings.Repeat("x", 10_000) + "\nb: [" + strings.Repeat("*a,", 2000) + "]\n"
	for name, c := range map[string]struct{ input, want string }{
		"one list":          {"a: [" + filled("b,") + "]", "lines and values"},
		"one document":      {"a: [" + strings.Repeat("b,", 500_000) + "]", "split it into several documents"},
		"one JSON value":    {`{"a":[` + strings.Repeat("1,", 500_000) + "1]}", "split it into several documents"},
		"blank lines":       {pod + filled("\n"), "lines and values"},
		"other line breaks": {"a:" + filled("\u0085"), "lines and values"},
		"empty documents":   {strings.Repeat("---\n", 100_000), "more than 50000 documents"},
		"JSON values":       {strings.Repeat("1 ", 100_000), "more than 50000 documents"},
		"pods":              {strings.Repeat(pod+"\n", 2000), "more than 1000 workloads"},
		"a List of pods":    {`{"kind":"List","items":[` + strings.Repeat(pod+",", 2000) + pod + "]}", "more than 1000 workloads"},
		"containers":        {strings.Replace(pod, "[", "["+strings.Repeat("{},", 100_000), 1), "or 50000 values"},
		"one long script":   {strings.Replace(pod, `"a"`, `"a","args":["`+filled("-a ")+`"]`, 1), "more than 4 MiB"},
		"aliases":           {strings.Repeat(aliases, 100), "expand to more than 64 MiB"},
	} {
		if stdout, _, err := pipe(withTap(), c.input); err == nil || !strings.Contains(err.Error(), c.want) || stdout != "" {
			t.Errorf("%s: error %v and %d bytes of output, want %q and none", name, err, len(stdout), c.want)
		}
	}
}

func TestNotesAboutAPod(t *testing.T) {
	const workload = "{apiVersion: apps/v1, kind: %s, spec: {template: {spec: {%s}}}}"
	for input, want := range map[string]string{
		fmt.Sprintf(workload, "Deployment", "hostNetwork: true, "+bare):                         "no longer fit on one node",
		fmt.Sprintf(workload, "DaemonSet", "hostNetwork: true, "+bare):                          "",
		fmt.Sprintf(workload, "Deployment", "containers: [{name: a, args: [--kubeconfig=/k]}]"): "has a kubeconfig",
		fmt.Sprintf(workload, "Deployment", "containers: [{name: a, args: [--kubeconfig=]}]"):   "",
	} {
		if _, notes, err := pipe(withTap(), input); err != nil || !strings.Contains(notes, want) || want == "" && notes != "" {
			t.Errorf("%s: error %v and the notes %q, want %q", input, err, notes, want)
		}
	}
}

func TestSeveralFilesStayApart(t *testing.T) {
	stdout, _, err := pipe(withTap(), "kind: Last", samples[2], samples[1], samples[0])
	if got := len(workloadsOf(t, stdout)); err != nil || got != 11 || !strings.HasSuffix(stdout, "\n---\nkind: Last") {
		t.Errorf("error %v and %d workloads, want 11, in\n%s", err, got, stdout)
	}
}

func TestUTF16(t *testing.T) {
	text := contents(t, samples[0])
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		encoded, err := binary.Append(nil, order, utf16.Encode([]rune(byteOrderMark+text)))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(mustPipe(t, withTap(), text), mustPipe(t, withTap(), string(encoded))); diff != "" {
			t.Error(diff)
		}
	}
}

// FuzzInject checks that whatever is accepted reaches a fixed point, and can be undone.
func FuzzInject(f *testing.F) {
	for _, name := range samples {
		f.Add(contents(f, name))
	}
	f.Add(sharedLists)
	f.Add("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: a\n    args:\n    - |+\n      kept\n\n")
	f.Fuzz(func(t *testing.T, input string) {
		injected, _, err := pipe(withTap(), input)
		if err != nil {
			return
		}
		if again, _, err := pipe(withTap(), injected); err != nil || again != injected {
			t.Fatalf("a second run gave the error %v, and\n%s\nfor\n%s", err, again, injected)
		}
		undone, _, err := pipe(undoing(), injected)
		if err != nil {
			t.Fatalf("undo: %v, for\n%s", err, injected)
		}
		clean, _, err := pipe(undoing(), input)
		if err != nil {
			t.Fatal(err)
		}
		got, want := workloadsOf(t, undone), workloadsOf(t, clean)
		for i := range max(len(got), len(want)) {
			if !splice.Equivalent(splice.Encode(got[i].pod), splice.Encode(want[i].pod)) {
				t.Fatalf("undo gave\n%s\nfor\n%s", undone, clean)
			}
		}
	})
}
