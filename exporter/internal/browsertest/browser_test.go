// Package browsertest checks the status page and the evidence report in headless Chromium.
package browsertest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// browser is one Chromium, driven through chromedriver's WebDriver API.
type browser struct {
	t       *testing.T
	session string
}

type object = map[string]any // WebDriver's and DevTools' parameters differ from call to call

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startBrowser skips the test if Chromium is missing, except in CI.
func startBrowser(t *testing.T) *browser {
	t.Helper()
	if _, err := exec.LookPath("chromedriver"); err != nil && os.Getenv("CI") == "" {
		t.Skip("chromedriver is not installed: see docs/testing.md")
	}
	driver := exec.Command("chromedriver", "--port=0")
	log, err := driver.StdoutPipe()
	must(t, err)
	must(t, driver.Start())
	t.Cleanup(func() {
		must(t, driver.Process.Kill())
		_ = driver.Wait() // it was killed
	})
	b := &browser{t: t, session: "http://127.0.0.1:" + awaitPort(t, log) + "/session"}

	flags := []string{
		"--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--hide-scrollbars", "--disable-quic",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // or it refuses to start
	}
	var started struct{ SessionID string }
	b.call(http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"args": flags}, "goog:loggingPrefs": object{"browser": "WARNING"},
	}}}, &started)
	b.session += "/" + started.SessionID
	t.Cleanup(func() { b.call(http.MethodDelete, "", object{}, nil) })
	return b
}

func awaitPort(t *testing.T, log io.Reader) string {
	started := regexp.MustCompile(`started successfully on port (\d+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := started.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return match[1]
		}
	}
	t.Fatal("chromedriver ended before it listened")
	return ""
}

func (b *browser) call(method, path string, parameters object, into any) {
	b.t.Helper()
	body, err := json.Marshal(parameters)
	must(b.t, err)
	request, err := http.NewRequest(method, b.session+path, bytes.NewReader(body))
	must(b.t, err)
	response, err := (&http.Client{Timeout: 3 * time.Minute}).Do(request)
	must(b.t, err)
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	must(b.t, json.NewDecoder(response.Body).Decode(&reply))
	if response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %.500s", path, reply.Value)
	}
	if into != nil {
		must(b.t, json.Unmarshal(reply.Value, into))
	}
}

// devTools runs a command of the DevTools protocol, and returns the file that it made, if any.
func (b *browser) devTools(command string, parameters object) []byte {
	b.t.Helper()
	var reply struct{ Data []byte }
	b.call(http.MethodPost, "/goog/cdp/execute", object{"cmd": command, "params": parameters}, &reply)
	return reply.Data
}

func (b *browser) open(url string) { b.call(http.MethodPost, "/url", object{"url": url}, nil) }

// emulate sets the width in pixels, the medium ("screen" or "print") and the scheme ("light" or "dark").
func (b *browser) emulate(width int, medium, scheme string) {
	b.devTools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false})
	b.devTools("Emulation.setEmulatedMedia", object{"media": medium, "features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
}

func (b *browser) press(key string) {
	keys := []object{{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}}
	b.call(http.MethodPost, "/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": keys}}}, nil)
}

// evaluate runs the body of a function in the page.
func evaluate[T any](b *browser, script string) (result T) {
	b.t.Helper()
	b.call(http.MethodPost, "/execute/sync", object{"script": script, "args": []string{}}, &result)
	return result
}

func (b *browser) holds(condition string) bool {
	b.t.Helper()
	return evaluate[bool](b, "return Boolean("+condition+")")
}

func (b *browser) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); !b.holds(condition); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\n%s", condition, evaluate[string](b, "return document.body.innerText"))
		}
	}
}

// expectQuietConsole fails on what the page's policy refused, and on errors in its script.
func (b *browser) expectQuietConsole() {
	b.t.Helper()
	var entries []struct{ Message string }
	b.call(http.MethodPost, "/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		b.t.Error(entry.Message)
	}
}

// keep saves a file for people to look at, if STALEWATCH_SHOTS names a folder.
func (b *browser) keep(name string, content func() []byte) {
	if dir := os.Getenv("STALEWATCH_SHOTS"); dir != "" {
		must(b.t, os.MkdirAll(dir, 0o755))
		must(b.t, os.WriteFile(filepath.Join(dir, name), content(), 0o644))
	}
}

func (b *browser) screenshot() []byte {
	clip := evaluate[object](b, "return {x: 0, y: 0, width: innerWidth, height: document.documentElement.scrollHeight, scale: 1}")
	return b.devTools("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": clip})
}

func (b *browser) visiblePart() []byte { return b.devTools("Page.captureScreenshot", object{}) }

// expectReadable checks the open page on a phone and a desktop, light and dark, with all of it unfolded.
func (b *browser) expectReadable(name string) {
	b.t.Helper()
	evaluate[bool](b, `document.querySelectorAll("details").forEach((d) => d.open = true); return true`)
	for _, width := range []int{390, 1280} {
		for _, scheme := range []string{"light", "dark"} {
			b.emulate(width, "screen", scheme)
			shot := fmt.Sprintf("%s-%d-%s", name, width, scheme)
			b.expectNoFaults(shot, scheme)
			b.keep(shot+".png", b.screenshot)
		}
	}
	b.expectQuietConsole()
}

func (b *browser) expectNoFaults(name, scheme string) {
	b.t.Helper()
	script, err := os.ReadFile("testdata/faults.js")
	must(b.t, err)
	for _, fault := range evaluate[[]string](b, fmt.Sprintf("%s\nreturn faults(%q)", script, scheme)) {
		b.t.Errorf("%s: %s", name, fault)
	}
}
