package evidencereport

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", os.Getenv("UPDATE_GOLDEN") != "", "rewrite the expected reports")

// fixture is a log of format 1. Never edit it: every later release must read it to the same result.
const fixture = "testdata/format-1.jsonl"

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func execute(t *testing.T, c command, stdin string) (string, error) {
	var out strings.Builder
	err := c.run(t.Context(), strings.NewReader(stdin), &out)
	return out.String(), err
}

func TestFormat1StillOpens(t *testing.T) {
	for output, golden := range map[string]string{"json": "testdata/format-1.report.json", "text": "testdata/format-1.report.txt"} {
		got, err := execute(t, command{files: []string{fixture}, output: output}, "")
		if err == nil && *update {
			err = os.WriteFile(golden, []byte(got), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(readFile(t, golden), got); diff != "" {
			t.Errorf("%s: %s", golden, diff)
		}
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text) // to memory
	_ = w.Close()
	return out.String()
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// disguises returns a log as it reaches people.
func disguises(log string) map[string]string {
	each := func(dress func(line string) string) string {
		var out strings.Builder
		for line := range strings.Lines(log) {
			out.WriteString(dress(strings.TrimSuffix(line, "\n")))
		}
		return out.String()
	}
	const stamp = "2026-03-01T00:00:00.123456789Z "
	docker := func(text string) string { return `{"log":` + quoted(text) + `,"stream":"stdout","time":"x"}` + "\n" }
	reversed := slices.Collect(strings.Lines(log))
	slices.Reverse(reversed)
	return map[string]string{
		"gzip":          gzipped(log),
		"joined gzips":  gzipped(log[:500]) + gzipped(log[500:]),
		"reversed":      strings.Join(reversed, ""),
		"twice":         log + log,
		"no last LF":    strings.TrimSuffix(log, "\n"),
		"cut last line": log + log[:70],
		"cut and glued": log[:70] + log,
		"BOM and CRLF":  "\ufeff" + each(func(l string) string { return l + "\r\n" }),
		"CR":            each(func(l string) string { return l + "\r" }),
		"UTF-16":        "\xff\xfe" + strings.Join(strings.Split(log, ""), "\x00") + "\x00",
		"kubectl":       each(func(l string) string { return "[pod/ctl-0/stalewatch] " + stamp + l + "\n" }),
		"logcli":        each(func(l string) string { return stamp + `{app="ctl", container="stalewatch"} ` + l + "\n" }),
		"coloured":      each(func(l string) string { return "\x1b[32mctl-0\x1b[0m " + l + "\x1b[0m\n" }),
		"CRI":           each(func(l string) string { return stamp + "stdout F " + l + "\n" }),
		"CRI in parts": each(func(l string) string {
			return stamp + "stdout P " + l[:9] + "\n" + stamp + "stderr F level=INFO\n" + stamp + "stdout P " + l[9:50] + "\n" + stamp + "stdout F " + l[50:] + "\n"
		}),
		"Docker":          each(func(l string) string { return docker(l + "\n") }),
		"Docker in parts": each(func(l string) string { return docker(l[:9]) + docker(l[9:]+"\n") }),
		"nested":          each(func(l string) string { return `{"_source":{"message":` + quoted(l) + "}}\n" }),
		"parsed":          each(func(l string) string { return `{"time":5,"log_processed":` + l + "}\n" }),
		"merged":          each(func(l string) string { return `{"kubernetes":{"pod":"x"},` + l[1:] + "\n" }),
		"array":           "[" + strings.TrimSuffix(each(func(l string) string { return l + "," }), ",") + "]",
		"mixed": strings.Repeat("x", 3*maxLine) + "\n" + each(func(l string) string {
			return "level=INFO msg={\n\n\x00\xff\n{\"level\":\"info\"}\nstalewatch_evidence_dropped_total{a=\"b\"} 0\n" + l + "\n"
		}),
		"later additions": log + `{"stalewatch_evidence":1,"type":"new","time":"2026-03-01T00:01:00Z","instance":"x","run":"y","seq":1,"new":[]}`,
	}
}

func TestLogsAreReadAsPeopleHaveThem(t *testing.T) {
	log := readFile(t, fixture)
	want := summarise(t, query{}, log)
	for name, disguised := range disguises(log) {
		got := summarise(t, query{}, disguised)
		if diff := cmp.Diff(want.Views, got.Views) + cmp.Diff(want.Happenings, got.Happenings); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if cut := strings.HasPrefix(name, "cut"); cut != (got.Input.Damaged > 0) {
			t.Errorf("%s: %+v", name, got.Input)
		}
	}
}

func TestACutGzipIsReadAsFarAsItGoes(t *testing.T) {
	packed := gzipped(readFile(t, fixture))
	r := summarise(t, query{}, packed[:len(packed)*3/4])
	if !strings.Contains(strings.Join(r.Input.Warnings, ""), "gzip data is cut short") {
		t.Errorf("input: %+v", r.Input)
	}
}

func TestFoldersFilesAndStdinCombine(t *testing.T) {
	lines, dir := slices.Collect(strings.Lines(readFile(t, fixture))), t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "0.log.gz"), []byte(gzipped(strings.Join(lines[:5], ""))), 0o600),
		os.WriteFile(filepath.Join(dir, "1.log"), []byte(strings.Join(lines[5:9], "")), 0o600)); err != nil {
		t.Fatal(err)
	}
	got, err := execute(t, command{files: []string{"-", dir}}, strings.Join(lines[9:], ""))
	if diff := cmp.Diff(readFile(t, "testdata/format-1.report.txt"), got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	log := readFile(t, fixture)
	start, _, _ := strings.Cut(log, "\n")
	var indented bytes.Buffer
	_ = json.Indent(&indented, []byte(start), "", " ")
	for want, c := range map[string]struct {
		command
		stdin string
	}{
		"no evidence records among 2 lines":           {stdin: "a\nb\n"},
		"standard input:2: a record is cut short":     {stdin: indented.String()},
		"the first summary comes":                     {stdin: start},
		"standard input:1: the record has format 2":   {stdin: `{"stalewatch_evidence":2,"time":false}` + "\n" + log},
		"stalewatch_evidence of type int":             {stdin: strings.ReplaceAll(log, `":1,`, `":"1",`)},
		`"Fresh" is not a verdict`:                    {stdin: strings.ReplaceAll(strings.Split(log, "\n")[2], "fresh", "Fresh")},
		"is not text: unpack it first":                {stdin: "\x28\xb5\x2f\xfd...."},
		"no such file":                                {command: command{files: []string{"testdata/absent"}}},
		"matches --cluster and --subject":             {command{query: query{subject: "other"}}, log},
		`--from="01/02/2026" is not a time`:           {command{from: "01/02/2026"}, log},
		"--to=2026-03-01 is not after":                {command{from: "2026-03-01", to: "2026-03-01"}, log},
		"the period is empty: the logs run from 2026": {command{from: "2027-01-01"}, log},
		"must be at least 1s":                         {command{query: query{limit: -time.Second}}, log},
	} {
		if out, err := execute(t, c.command, c.stdin); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("got %v and %d bytes of output, want %q", err, len(out), want)
		}
	}
}

func TestAnArchiveAmongTheLogsIsNotPassedOver(t *testing.T) {
	for name, fails := range map[string]bool{"b.log.zst": true, "b.zip": true, ".DS_Store": false} {
		dir := t.TempDir()
		files := map[string]string{"a.log": process(t, "a", 0, 2*time.Minute, healthy), name: "\x28\xb5\x2f\xfd...."}
		for file, content := range files {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := execute(t, command{files: []string{dir}}, ""); (err != nil) != fails {
			t.Errorf("beside %s: got %v", name, err)
		}
	}
}

func TestASpanCannotClaimTimeOutsideItsSummary(t *testing.T) {
	log := process(t, "a", 0, 2*time.Minute, healthy)
	r := summarise(t, query{}, strings.Replace(log, `"to_ms":60000`, `"to_ms":90000`, 1))
	if r.Input.Damaged != 1 || r.Views[0].Unproven != 60_000 {
		t.Errorf("%+v, unproven %s", r.Input, r.Views[0].Unproven)
	}
}

func TestCancellingEndsAnIdleRead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	idle, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	if err := new(command).run(ctx, idle, io.Discard); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func assertText(t *testing.T, output, text string) {
	t.Helper()
	if i := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); i >= 0 {
		t.Errorf("%s: unprintable at %q", output, text[i:min(len(text), i+20)])
	}
	if output == "html" && strings.Contains(text, "<script") || output == "json" && !json.Valid([]byte(text)) {
		t.Errorf("%s: markup got through:\n%s", output, text)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	hostile := strings.Trim(quoted("<script>alert('x')</script>\"\nFORGED\t\x1b[2J\u009b\u202e."), `"`)
	log := readFile(t, fixture)
	for _, field := range []string{"cluster", "instance", "subject", "resource", "stage", "witness", "cause", "key", "manager", "path", "what", "digest", "version"} {
		spoilt := strings.ReplaceAll(log, `"`+field+`":"`, `"`+field+`":"`+hostile)
		for _, output := range []string{"text", "json", "html"} {
			got, err := execute(t, command{output: output}, spoilt)
			if err != nil || !strings.Contains(got, "FORGED") || strings.Contains(got, "\nFORGED") {
				t.Errorf("%s in %s: %v\n%s", field, output, err, got)
			}
			assertText(t, output, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	lines := slices.Collect(strings.Lines(readFile(f, fixture)))
	for _, line := range lines {
		f.Add(line, uint16(0))
	}
	for name, disguised := range disguises(strings.Join(lines[:4], "")) {
		if name != "mixed" {
			f.Add(disguised, uint16(15))
		}
	}
	f.Fuzz(func(t *testing.T, log string, limit uint16) {
		tally := newTally(query{limit: time.Duration(limit) * time.Second})
		if tally.read(t.Context(), "log", strings.NewReader(log)) != nil {
			return
		}
		r, err := tally.report()
		if err != nil {
			return
		}
		for _, v := range r.Views {
			if min(v.Fresh, v.Stale, v.Standby, v.Unproven) < 0 || v.Fresh+v.Stale+v.Standby+v.Unproven != r.Length {
				t.Errorf("%+v does not add up to %s", v, r.Length)
			}
		}
		for _, output := range []string{"text", "json", "html"} {
			var out strings.Builder
			if err := render(&out, r, output); err != nil {
				t.Fatal(err)
			}
			assertText(t, output, out.String())
		}
	})
}
