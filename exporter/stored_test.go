package exporter

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
)

// frozen holds what the latest release offered and wrote. A test that fails on these files has found
// something that a user would lose. Only `make freeze` rewrites them, when a release is made.
const frozen = "testdata/frozen/"

var freeze = flag.Bool("freeze", false, "make this commit the release that the frozen files come from")

// writeFrozen takes the stored formats from the golden files, which their own tests keep current.
func writeFrozen(t *testing.T, now offers) {
	for name, content := range map[string]string{
		"offered.txt":            strings.Join(slices.Sorted(maps.Keys(now)), "\n") + "\n",
		"config.yaml":            fixture.Read(t, "internal/config/testdata/format-1.yaml"),
		"report.json":            fixture.Read(t, "internal/report/testdata/report.json"),
		"evidence.jsonl":         fixture.Read(t, "internal/evidencereport/testdata/format-1.jsonl"),
		"evidence-report.json":   fixture.Read(t, "internal/evidencereport/testdata/format-1.report.json"),
		"hook-session.jsonl":     fixture.Read(t, "../probe/hook/testdata/protocol-1.jsonl"),
		"manifest.injected.yaml": stalewatch(t, "", "inject", "--image=stalewatch:frozen", frozen+"manifest.yaml"),
	} {
		must(t, os.WriteFile(frozen+name, []byte(content), 0o644))
	}
}

func TestFrozenConfigKeysAreKnown(t *testing.T) {
	stalewatch(t, "", "--config.check", "--config.file="+frozen+"config.yaml")
	for _, path := range frozenLines(t, "config-keys.txt") {
		nested := "null"
		for _, key := range slices.Backward(strings.Split(path, ".")) {
			if list, isList := strings.CutSuffix(key, "[]"); isList {
				nested = fmt.Sprintf("{%s: [%s]}", list, nested)
			} else {
				nested = fmt.Sprintf("{%s: %s}", key, nested)
			}
		}
		// Such a file lacks much, but its keys are checked first.
		_, err := (&config.Flags{File: "file"}).Subjects([]byte(nested), config.Environment{})
		if err == nil || !strings.Contains(err.Error(), "version is missing") {
			t.Errorf("the key %s: %v", path, err)
		}
	}
}

func TestFrozenReportOpensWhole(t *testing.T) {
	stored := fixture.Read(t, frozen+"report.json")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, stored) }))
	defer server.Close()
	cmd := exec.Command("stalewatch", "check", "--output=json", "--url="+server.URL)
	printed, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("a stale report gave %v, want exit code 1", err)
	}
	expectValues(t, stored, string(printed))
}

func TestFrozenEvidenceLogOpensWhole(t *testing.T) {
	printed := stalewatch(t, "", "evidence", "--output=json", frozen+"evidence.jsonl")
	expectValues(t, fixture.Read(t, frozen+"evidence-report.json"), printed)
}

// The manifest uses every annotation. What an injected pod looks like is not promised, but a manifest
// that the release injected may be in a user's repository, and must still run, upgrade and undo.
func TestFrozenInjectionStillWorks(t *testing.T) {
	original := fixture.Read(t, frozen+"manifest.yaml")
	injected := fixture.Read(t, frozen+"manifest.injected.yaml")
	if diff := cmp.Diff(original, stalewatch(t, injected, "inject", "--undo", "-")); diff != "" {
		t.Errorf("undo (-original +got):\n%s", diff)
	}
	now := stalewatch(t, original, "inject", "--image=stalewatch:frozen", "-")
	if diff := cmp.Diff(now, stalewatch(t, injected, "inject", "--image=stalewatch:frozen", "-")); diff != "" {
		t.Errorf("injecting over the old sidecar (-want +got):\n%s", diff)
	}

	asJSON, err := yaml.YAMLToJSON([]byte(injected))
	must(t, err)
	var args []string
	for _, arg := range gjson.GetBytes(asJSON, "spec.template.spec.initContainers.0.args").Array() {
		args = append(args, arg.Str)
	}
	stalewatch(t, "", append(args, "--config.check")...)
}

func TestFrozenHookSessionIsAccepted(t *testing.T) {
	dir, err := os.MkdirTemp("", "") // a socket's path must be short
	must(t, err)
	defer func() { must(t, os.RemoveAll(dir)) }()
	socket := filepath.Join(dir, "hook.sock")
	address := startSidecar(t, "--hook.socket="+socket)
	conn, err := net.Dial("unix", socket)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, fixture.Read(t, frozen+"hook-session.jsonl"))
	must(t, err)
	answers := bufio.NewReader(conn)
	welcome, err := answers.ReadString('\n')
	must(t, err)
	expectValues(t, `{"type":"welcome","protocol":1}`, welcome)
	awaitPage(t, address+"/api/v1/report", `"resource": "deployments"`)

	must(t, conn.(*net.UnixConn).CloseWrite())
	if rest, err := io.ReadAll(answers); err != nil || bytes.Contains(rest, []byte("refusal")) {
		t.Errorf("the sidecar answered %q, with the error %v", rest, err)
	}
}

// expectValues wants each number, boolean and word of one document at the same path in another.
// Sentences may be reworded.
func expectValues(t *testing.T, stored, now string) {
	t.Helper()
	counts := map[string]int{}
	count := func(document string, step int) {
		walkTree("", decodeTree(t, document), func(path string, value any) {
			switch value := value.(type) {
			case map[string]any, []any:
			default:
				if text := fmt.Sprint(value); len(strings.Fields(text)) < 3 {
					path += "=" + text
				}
				counts[path] += step
			}
		})
	}
	count(stored, 1)
	count(now, -1)
	for value, lost := range counts {
		if lost > 0 {
			t.Errorf("lost: %s", value)
		}
	}
}

// stalewatch runs a command that must succeed, and returns its standard output.
func stalewatch(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("stalewatch", args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("stalewatch %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout)
}

// startSidecar runs stalewatch beside an API server that is down, and returns its URL.
func startSidecar(t *testing.T, args ...string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, writeKubeconfig(kubeconfig, server.URL))
	cmd := exec.Command("stalewatch", append(args, "--kubeconfig="+kubeconfig, "--web.listen-address=127.0.0.1:0")...)
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
	})
	listening := regexp.MustCompile(`"Listening on" address=(\S+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return "http://" + match[1]
		}
		t.Log(lines.Text())
	}
	t.Fatal("stalewatch ended before it listened")
	return ""
}

// awaitPage returns a page once it holds some text.
func awaitPage(t *testing.T, url, text string) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(url)
		must(t, err)
		page, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if strings.Contains(string(page), text) {
			return string(page)
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s lacks %q:\n%s", url, text, page)
		}
	}
}

func frozenLines(t *testing.T, name string) []string {
	return strings.Split(strings.TrimSpace(fixture.Read(t, frozen+name)), "\n")
}

func glob(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(pattern)
	must(t, err)
	return paths
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
