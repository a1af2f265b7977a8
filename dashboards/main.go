// Command dashboards writes the Grafana dashboards as JSON, and copies them and the rule files into
// the Helm chart, which cannot read outside its own folder. Run it in this folder.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	ruleFiles       = "../alerts/*.rules.yaml"
	chartRules      = "../charts/stalewatch/files/rules"
	chartDashboards = "../charts/stalewatch/files/dashboards"
)

func main() {
	if err := write(); err != nil {
		fmt.Fprintln(os.Stderr, "dashboards:", err)
		os.Exit(1)
	}
}

func write() error {
	files, err := generate()
	if err != nil {
		return err
	}
	for path, content := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func boards() []board { return []board{fleet(), controller(), assurance()} }

// generate returns the content of every generated file, by path.
func generate() (map[string][]byte, error) {
	rules, err := filepath.Glob(ruleFiles)
	if err != nil {
		return nil, err
	}
	if len(rules) == 0 {
		return nil, errors.New("no rule files found: run this in the dashboards folder")
	}
	files := map[string][]byte{}
	for _, path := range rules {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[filepath.Join(chartRules, filepath.Base(path))] = content
	}
	for _, b := range boards() {
		model, err := b.build()
		if err != nil {
			return nil, fmt.Errorf("build %s: %w", b.name, err)
		}
		content, err := json.MarshalIndent(model, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", b.name, err)
		}
		content = append(content, '\n')
		files[b.name+".json"] = content
		files[filepath.Join(chartDashboards, b.name+".json")] = content
	}
	return files, nil
}
