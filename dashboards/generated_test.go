package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestCommittedFilesMatchTheirSource(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is missing or differs from its source: run `go run .` in dashboards/", path)
		}
	}
	for _, pattern := range []string{"*.json", chartRules + "/*", chartDashboards + "/*"} {
		committed, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range committed {
			if files[path] == nil {
				t.Errorf("%s has no source: remove it", path)
			}
		}
	}
}
