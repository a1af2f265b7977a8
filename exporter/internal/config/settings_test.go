package config

import (
	"reflect"
	"testing"
)

func TestEachNameInTheTableIsUsedOnce(t *testing.T) {
	seen := map[[2]string]bool{}
	for _, s := range Settings() {
		for _, name := range [][2]string{{"key", s.Key}, {"flag", s.Flag}, {"annotation", s.Annotation}} {
			if name[1] != "" && seen[name] {
				t.Errorf("two rows have the %s %s", name[0], name[1])
			}
			seen[name] = true
		}
		if s.Annotation != "" && (s.Flag == "" || s.isPath) {
			t.Errorf("the annotation %s must stand for a flag, and must not name a file", s.Annotation)
		}
	}
}

func TestAnEntryTakesOnlyTheSettingsOfItsLevel(t *testing.T) {
	for content, accepted := range map[string]bool{
		"subjects: [{name: a, resources: [{name: b, maxStaleness: 1m}]}]":    true,
		"subjects: [{name: a, resources: [{name: b, churnWindow: 1m}]}]":     false,
		"subjects: [{name: a}], defaults: {churnWindow: 1m}":                 true,
		"subjects: [{name: a}], defaults: {stopsInformers: true}":            false,
		"subjects: [{name: a}], profiles: [{name: p, stopsInformers: true}]": true,
		"subjects: [{name: a}], profiles: [{name: p, hook: {socket: s}}]":    false,
		"subjects: [{name: a, hook: {socket: s}}]":                           true,
		"subjects: [{name: a, hook.socket: s}]":                              false,
		"subjects: [{name: a, hook: null, status: {class: null}}]":           true,
	} {
		if _, err := fromFile("{version: 1, " + content + "}"); (err == nil) != accepted {
			t.Errorf("%s: got the error %v", content, err)
		}
	}
}

func TestAnEmptyListOverridesAnInheritedOne(t *testing.T) {
	subjects, err := fromFile(`{version: 1, defaults: {namespaces: [a], status: {timeout: spec.t}},
		subjects: [{name: s, namespaces: [], status: {timeout: []}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	if got := subjects[0].Defaults; got.Namespaces != nil || !reflect.DeepEqual(got.Status.Timeouts, []string{}) {
		t.Errorf("got %+v", got)
	}
}
