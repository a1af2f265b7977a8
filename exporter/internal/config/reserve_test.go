package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSubjectsShareNoFolderOrAddress(t *testing.T) {
	dir := t.TempDir()
	flags := Flags{File: filepath.Join(dir, "config.yaml")}
	if err := os.Symlink(dir, filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	const file = "version: 1\nsubjects:\n" +
		"- {name: a, tap: {listenAddress: '127.0.0.1:1', dir: DIR/a, stateDir: DIR/state}, hook: {socket: DIR/socket}}\n" +
		"- {name: b, %s}\n"
	const tap = "tap: {listenAddress: '127.0.0.1:2', %s}"
	for second, want := range map[string]string{
		fmt.Sprintf(tap, "dir: b, stateDir: DIR/state"):       "state folder",
		fmt.Sprintf(tap, "dir: b, stateDir: DIR/x/../state/"): "state folder",
		fmt.Sprintf(tap, "dir: b, stateDir: state"):           "state folder",
		fmt.Sprintf(tap, "dir: b, stateDir: link/state"):      "state folder",
		fmt.Sprintf(tap, "dir: b, stateDir: DIR/a"):           "state folder",
		fmt.Sprintf(tap, "dir: DIR/state"):                    "tap folder",
		"tap: {listenAddress: 'localhost:1', dir: b}":         "tap address",
		"hook: {socket: ./socket}":                            "hook socket",
		fmt.Sprintf(tap, "dir: b, stateDir: b"):               "",
		fmt.Sprintf(tap, "dir: b, stateDir: DIR/state/b"):     "",
	} {
		_, err := flags.Subjects([]byte(strings.ReplaceAll(fmt.Sprintf(file, second), "DIR", dir)), sidecar)
		if want == "" && err != nil {
			t.Errorf("%s: %v", second, err)
		}
		if want != "" && (err == nil || !strings.Contains(err.Error(), "another subject") || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got the error %v, want one about the %s", second, err, want)
		}
	}
}
