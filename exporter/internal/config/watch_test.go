package config

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path, data := filepath.Join(dir, "config.yaml"), filepath.Join(dir, "..data")
		// As the kubelet updates a ConfigMap volume: a new folder, then a link renamed into place.
		publish := func(content string) {
			folder, err := os.MkdirTemp(dir, "..2026")
			if err := errors.Join(err, os.WriteFile(filepath.Join(folder, "config.yaml"), []byte(content), 0o600),
				os.Symlink(folder, data+"_tmp"), os.Rename(data+"_tmp", data)); err != nil {
				t.Fatal(err)
			}
		}
		publish("one")
		if err := os.Symlink("..data/config.yaml", path); err != nil {
			t.Fatal(err)
		}
		forced, reloads := make(chan os.Signal), make(chan string, 100)
		go Watch(t.Context(), path, []byte("one"), forced, func(content []byte, err error) {
			if err != nil {
				content = []byte("error")
			}
			reloads <- string(content)
		})
		after := func(what string, want ...string) {
			t.Helper()
			time.Sleep(5 * pollInterval)
			var got []string
			for len(reloads) > 0 {
				got = append(got, <-reloads)
			}
			expect(t, "reloads after "+what, got, want)
		}
		time.Sleep(pollInterval / 2)

		publish("one")
		after("the same content")
		publish("tw")
		time.Sleep(pollInterval)
		publish("two")
		after("a write in two steps", "two")
		forced <- syscall.SIGHUP
		after("a hangup", "two")
		if err := os.Remove(data); err != nil {
			t.Fatal(err)
		}
		after("removal", "error")
		publish("two")
		after("its return", "two")
	})
}
