package pin

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stalewatch/stalewatch/internal/manifest"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

const (
	widgetsBody = `"metadata":{"name":"widgets.example.com"},"spec":{"group":"example.com","scope":"Namespaced",
"names":{"plural":"widgets","kind":"Widget"},"versions":[{"name":"v1","served":true,"storage":true,
"schema":{"openAPIV3Schema":{"type":"object","properties":{"size":{"type":"integer","maximum":10}}}}}]}}`
	widgetsJSON = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",` + widgetsBody
)

var widgets = view.Resource{Group: "example.com", Name: "widgets"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func chart(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/chart.yaml")
	must(t, err)
	return string(data)
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func spellings(t testing.TB) map[string]string {
	yaml := chart(t)
	return map[string]string{
		"helm template":     yaml,
		"CRLF":              strings.ReplaceAll(yaml, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(yaml, "\n", "\r"),
		"byte order mark":   "\ufeff" + yaml,
		"UTF-16LE":          inUTF16(binary.LittleEndian, yaml),
		"UTF-16BE":          inUTF16(binary.BigEndian, yaml),
		"directive":         "%YAML 1.1\n" + yaml + "...\n",
		"marker comment":    strings.ReplaceAll(yaml, "\n---\n", "\n--- # next\n"),
		"tight comment":     strings.ReplaceAll(yaml, "\n---\n", "\n---# Source: next.yaml\n"),
		"joined with marks": strings.ReplaceAll(yaml, "\n---\n", "\n---\n\ufeff"),
		"pulled chart":      "Pulled: registry.example/widgets:1\nDigest: sha256:00\n" + yaml,
		"given twice":       yaml + yaml,
		"anchor":            strings.Replace(yaml, "maximum: 10", "x-limit: &limit 10\n              maximum: *limit", 1),
		"beside a patch":    "- op: remove\n  path: /spec\n" + yaml,
		"JSON":              widgetsJSON,
		"JSON on a marker":  "--- " + widgetsJSON,
		"flow style":        strings.Replace(widgetsJSON, `"kind":`, `kind: `, 1),
		"run of JSON":       `{"kind":"Service"}` + "\n" + widgetsJSON,
		"kubectl's list":    `{"kind":"List","items":[{"kind":"Service"},` + widgetsJSON + `]}`,
		"the server's list": `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinitionList","items":[{` +
			widgetsBody + `]}`,
	}
}

func TestEverySpellingGivesTheSameDefinition(t *testing.T) {
	want, err := model.Parse([]byte(widgetsJSON))
	must(t, err)
	for name, content := range spellings(t) {
		set, err := Load([]string{write(t, t.TempDir(), "pin", content)})
		if err != nil || len(set) != 1 {
			t.Errorf("%s: %d definitions, %v", name, len(set), err)
		} else if differences := model.Compare(want, set[widgets]); len(differences) > 0 {
			t.Errorf("%s: misread as %v", name, differences)
		}
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "..data/widgets.yaml", chart(t))
	write(t, dir, "..old/widgets.yaml", strings.Replace(chart(t), "maximum: 10", "maximum: 9", 1))
	must(t, os.Symlink("..data/widgets.yaml", filepath.Join(dir, "widgets.yaml")))
	write(t, dir, "more/gadgets.JSON", strings.ReplaceAll(widgetsJSON, "widgets", "gadgets"))
	write(t, dir, "README.md", "not: [yaml")
	write(t, dir, "kustomization.yml", "resources: [widgets.yaml]")
	if set, err := Load([]string{dir}); err != nil || len(set) != 2 {
		t.Errorf("got %d definitions, want 2: %v", len(set), err)
	}
	must(t, os.Symlink(".", filepath.Join(dir, "loop")))
	if _, err := Load([]string{dir}); err == nil || !strings.Contains(err.Error(), "folders deep") {
		t.Errorf("a loop of links: %v", err)
	}
}

func TestBadPinsNameFileLineAndCause(t *testing.T) {
	yaml := chart(t)
	edit := func(old, now string) string { return strings.Replace(yaml, old, now, 1) }
	for _, c := range []struct{ content, want string }{
		{"", "holds no CustomResourceDefinition"},
		{"kind: Service", "holds no CustomResourceDefinition"},
		{edit("  scope: Namespaced", "  scope: a: b"), "line 9: not valid YAML: mapping values"},
		{yaml + "---\nname: {{ include \"x\" . }}-a\n", "pin the output of helm template"},
		{edit("k8s.io/v1", "k8s.io/v1beta1"), `line 2: CustomResourceDefinition "widgets.example.com" has apiVersion`},
		{edit("kind: CustomResourceDefinition", ""), "line 2: a document of apiextensions.k8s.io/v1 has no kind"},
		{edit("maximum: 10", "maximum: ten"), "properties.maximum cannot be of type string"},
		{edit("storage: true", ""), "exactly one entry"},
		{edit("scope: Namespaced", ""), "spec.scope"},
		{edit("plural: widgets", "plural: gadgets"), "metadata.name must be"},
		{strings.Split(yaml, "      schema:")[0], `version "v1" has no schema`},
		{yaml + edit("maximum: 10", "maximum: 11"), `line 37: "widgets.example.com" differs from its definition in`},
		{widgetsJSON + "\n" + widgetsJSON[:50], "line 4: not valid JSON"},
		{"\xff\xfea", "holds no CustomResourceDefinition"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "aliases expand"},
		{"a: &a [*a]", "not valid YAML"},
		{strings.Repeat(" ", manifest.MaxSize+1), "larger than 32 MiB"},
	} {
		path := write(t, t.TempDir(), "crds.yaml", c.content)
		if _, err := Load([]string{path}); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, c.want)
		}
	}
	for path, want := range map[string]string{filepath.Join(t.TempDir(), "absent"): "no such file", os.DevNull: "regular file"} {
		if _, err := Load([]string{path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, content := range spellings(f) {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		found, err := parse(data)
		if err != nil && strings.ContainsAny(err.Error(), "\x1b\r\n") {
			t.Errorf("the error passes control characters on: %q", err)
		}
		for _, p := range found {
			if p.line < 1 || p.Version(p.Storage) == nil {
				t.Errorf("an incomplete definition was accepted: %+v", p)
			}
		}
	})
}
