package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/spec"
)

const formatOne = "testdata/format-1.yaml"

var sidecar = Environment{Namespace: "own", PodName: "operator-7d9f8b6c5d-x2x9z"}

func fromFile(content string) ([]spec.Subject, error) {
	return (&Flags{File: "/etc/config.yaml"}).Subjects([]byte(content), sidecar)
}

func TestFormatOneStillReadsTheSame(t *testing.T) {
	subjects, err := fromFile(fixture.Read(t, formatOne))
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.MarshalIndent(subjects, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	fixture.Golden(t, "testdata/format-1.json", string(got)+"\n")
}

func TestTheWayAFileWasSavedChangesNothing(t *testing.T) {
	plain := fixture.Read(t, formatOne)
	want, _ := fromFile(plain)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":              "\ufeff" + plain,
		"UTF-16":           string(wide),
		"document markers": "---\n" + plain + "---\n",
		"trailing blanks":  strings.ReplaceAll(plain, "\n", "  \n"),
		"comments":         strings.ReplaceAll(plain, "\n", " # why\n"),
		"quoted version":   strings.Replace(plain, "version: 1", `version: "1"`, 1),
	} {
		got, err := fromFile(content)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func aliasBomb() string {
	bomb := "version: 1\nx-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 15; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return bomb
}

func numbered(format string, n int) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

const head = "version: 1\nsubjects:\n- name: a\n"

// Each error must hold the given text after the file's name.
var badFiles = map[string]string{
	"":                                                     ":1: the file is empty",
	"- a":                                                  `:1: the file: expected keys such as "version", found a list`,
	"subjects: [{name: a}]":                                `:1: the format's version is missing`,
	"future: 1\nversion: 2":                                ":2: version: this release reads format 1",
	"version: 1":                                           ":1: there are no subjects",
	"version: 1\nsubjects:\n\t- name: a":                   ":3: not valid YAML: indent with spaces",
	"version: 1\nsubjects:\n  name: a":                     `:3: subjects: expected a list`,
	"version: 1\nsubjects:\n- profile: kro":                ":3: the subject has no name",
	"version: 1\n\xff":                                     ":2: not valid YAML: save the file as UTF-8",
	"```yaml\nversion: 1\n```":                             ":1: not valid YAML: remove the Markdown fence",
	"version:\u00a01\nsubjects: []":                        ":1: not valid YAML: replace the non-breaking space",
	head + "   profile: kro":                               ":4: not valid YAML: mapping values are not allowed",
	head + "---\n" + head:                                  ":4: a second YAML document",
	head + "- name: a":                                     `:4: the subject "a" is already on line 3`,
	head + "-":                                             ":4: subjects: an entry is empty",
	head + "  name: b":                                     `:4: the key "name" is already on line 3`,
	head + "  max_staleness: 1m":                           `:4: unknown key "max_staleness" in subjects: did you mean "maxStaleness"?`,
	head + "  namespace: a":                                `:4: unknown key "namespace" in subjects: did you mean "namespaces"?`,
	head + "  fieldManager: a":                             `:4: unknown key "fieldManager" in subjects: did you mean to put it under "status"?`,
	head + "  hook: {colour: red}":                         `:4: unknown key "colour" in hook: the keys here are socket`,
	head + "  maxStaleness: 30":                            `:4: maxStaleness: "30" has no unit: did you mean 30s?`,
	head + "  maxStaleness: 9s":                            ":4: maxStaleness: 9s is too short: use at least 10s",
	head + "  maxStaleness: [1m]":                          ":4: maxStaleness: expected a single value, found a list",
	head + "  gracePeriod: -1s":                            ":4: gracePeriod: -1s is too short",
	head + "  gracePeriod: 2m":                             ":3: the grace period (2m0s) is longer than the staleness limit",
	head + "  memoryLimit: 128":                            `:4: memoryLimit: "128" is not a memory limit`,
	head + "  maxScopes: 0":                                `:4: maxScopes: "0" is not a whole number`,
	head + "  sidecar: maybe":                              `:4: sidecar: "maybe" is neither true nor false`,
	head + "  namespaces: [a, B]":                          `:4: namespaces: "B" is not a namespace`,
	head + "  selector: a in b":                            `:4: selector: "a in b" is not a label selector`,
	head + "  selector: !legacy":                           `:4: selector: YAML reads "!legacy" as a tag`,
	head + "  fieldSelector: a":                            `:4: fieldSelector: "a" is not a field selector`,
	head + "  profile: fluxx":                              `:3: unknown profile "fluxx": did you mean "flux"?`,
	head + "  resources: [a b]":                            `:4: resources: "a b" is not a resource name`,
	head + "  resources: [{selector: a}]":                  ":4: the resource has no name",
	head + "  status: {exempt: [{path: a}]}":               `:4: exempt: give "values"`,
	head + "  status: {observedGeneration: a..b}":          `:4: observedGeneration: "a..b" is not a path`,
	head + "  metrics: {url: 'localhost:80'}":              ":4: url: not an HTTP or HTTPS URL",
	head + "  metrics: {caFile: a}":                        ":3: the metrics witness has settings but no page to read: add metrics.url",
	head + "  tap: {listenAddress: '0.0.0.0:1'}":           `:4: listenAddress: "0.0.0.0:1" is not a loopback address`,
	head + "  tap: {listenAddress: '127.0.0.1:1'}":         ":3: the tap needs a folder",
	head + "  lease: {identity: a}":                        ":3: the Lease has settings but no name",
	head + "  canary: {template: [1]}":                     ":4: template: expected an object's fields",
	head + "  canary: {labels: {a: b c}}":                  `:3: the canary's label "a"="b c"`,
	head + "  featureGates: {Write: false}":                ":4: featureGates: unrecognized feature gate: Write",
	head + "  featureGates: [Writes]":                      ":4: featureGates: expected distinct gates",
	head + "  <<: 1":                                       ":4: << merges keys",
	head + "  hook: &h {socket: s}\n- {name: b, hook: *h}": ":5: another subject already has the hook socket",
	head + "  selector: " + strings.Repeat("a", 5000):      ":4: selector: the value is longer than 4096 bytes",
	head + numbered("- name: s%d\n", MaxSubjects):          ":203: more than 200 subjects",
	head + "  resources: [" + numbered("r%d,", 201) + "]":  ":4: more than 200 resources",
	head + "  namespaces: [" + numbered("n%d,", 201) + "]": ":3: more than 200 namespaces",
	head + "  namespaces: [" + numbered("n%d,", 100) + "]\n  resources: [" + numbered("r%d,", 51) + "]": ":3: more than 5000 scopes",
	"x-a: &a {<<: *a}": ":1: the file nests deeper than 20 levels",
	strings.Repeat("[", 50) + strings.Repeat("]", 50): ":1: the file nests deeper than 20 levels",
	aliasBomb(): ":2: the file has more than 100000 values",
}

func TestBadFilesAreRefusedWithPlaceAndAdvice(t *testing.T) {
	for content, want := range badFiles {
		if _, err := fromFile(content); err == nil || !strings.HasPrefix(err.Error(), "/etc/config.yaml"+want) {
			t.Errorf("%.200q:\n got %v\nwant %s", content, err, want)
		}
	}
}

func TestLargeFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, make([]byte, MaxFileSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") {
		t.Errorf("error %v", err)
	}
}

func FuzzFile(f *testing.F) {
	f.Add(fixture.Read(f, formatOne))
	for content := range badFiles {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		subjects, err := fromFile(content)
		if err != nil && !strings.HasPrefix(err.Error(), "/etc/config.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		if err == nil && len(subjects) == 0 {
			t.Error("accepted, with nothing to watch")
		}
		for _, s := range subjects {
			for _, r := range append(s.Resources, s.Defaults) {
				if l := r.Limits; s.Name == "" || l.MaxStaleness.Seconds() < 10 || l.Grace < 0 || l.Grace > l.MaxStaleness || l.MaxReconcileLag <= 0 {
					t.Errorf("accepted subject %q with %+v", s.Name, l)
				}
			}
		}
	})
}

// allKeys lists every word that is a key somewhere in the file.
func allKeys() map[string]bool {
	keys := fieldKeys(reflect.TypeFor[file](), map[string]bool{})
	for _, s := range Settings() {
		for word := range strings.FieldsSeq(strings.ReplaceAll(s.Key, ".", " ")) {
			keys[word] = true
		}
	}
	return keys
}

// fieldKeys lists the keys of every struct below t.
func fieldKeys(t reflect.Type, into map[string]bool) map[string]bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if key := field.Tag.Get("key"); key != "" {
				into[key[strings.LastIndex(key, ".")+1:]] = true
				fieldKeys(field.Type, into)
			}
		}
	}
	return into
}

func TestFixtureUsesEveryKey(t *testing.T) {
	content := fixture.Read(t, formatOne)
	for key := range allKeys() {
		if !strings.Contains(content, key+":") {
			t.Errorf("%s lacks the key %s", formatOne, key)
		}
	}
}
