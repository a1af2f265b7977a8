package rig

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// DefaultKubernetes is the version that tests run against unless STALEWATCH_K8S names another.
const DefaultKubernetes = "1.34.3"

// Missing skips t for want of something outside the repository. Under CI=true it fails instead.
func Missing(t T, what, advice string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing, and CI skips nothing: %s", what, advice)
	}
	t.Skipf("%s is missing: %s", what, advice)
}

// ToolsDir is where hack/install-tools.sh puts programs, each package in a folder of its own.
func ToolsDir() string {
	if dir := os.Getenv("STALEWATCH_TOOLS"); dir != "" {
		return dir
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	return filepath.Join(cache, "stalewatch")
}

// Program finds an outside program in ToolsDir()/*/bin, then on PATH, and calls Missing otherwise.
// To choose among several versions, give a path below ToolsDir, such as "helm-3/bin/helm".
func Program(t T, name string) string {
	t.Helper()
	installed, _ := filepath.Glob(filepath.Join(ToolsDir(), "*", "bin", name))
	slices.Reverse(installed) // the highest version first
	return first(t, name, append(installed, filepath.Join(ToolsDir(), name), name, "/usr/sbin/"+name))
}

// Kubernetes finds kube-apiserver, kubectl or one of their siblings. An empty version means
// STALEWATCH_K8S if that is set, and otherwise KUBEBUILDER_ASSETS, DefaultKubernetes or PATH.
func Kubernetes(t T, version, name string) string {
	t.Helper()
	installed := func(v string) string { return filepath.Join(ToolsDir(), "k8s-"+v, "bin", name) }
	if version = cmp.Or(version, os.Getenv("STALEWATCH_K8S")); version != "" {
		return first(t, name+" "+version, []string{installed(version)})
	}
	candidates := []string{installed(DefaultKubernetes), name}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = slices.Insert(candidates, 0, filepath.Join(assets, name))
	}
	return first(t, name, candidates)
}

func first(t T, what string, candidates []string) string {
	t.Helper()
	for _, c := range candidates {
		if path, err := exec.LookPath(c); err == nil {
			return path
		}
	}
	Missing(t, what, "run `make tools`, or see docs/testing.md for where to get it")
	return ""
}

// Root returns the repository's top folder, found from the working directory.
func Root(t T) string {
	t.Helper()
	start, err := os.Getwd()
	Check(t, err)
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("%s is not inside the stalewatch repository", start)
	return ""
}

// Helper builds e2e/cmd/<name> and returns the binary's path.
func Helper(t T, name string) string {
	t.Helper()
	return Build(t, filepath.Join("e2e", "cmd", name), name)
}

// Stalewatch builds the product and returns its path. STALEWATCH_RACE=1 turns the race detector
// on, and STALEWATCH_BINARY names a binary to test instead.
func Stalewatch(t T) string {
	t.Helper()
	if path := os.Getenv("STALEWATCH_BINARY"); path != "" {
		return path
	}
	if os.Getenv("STALEWATCH_RACE") == "1" {
		return Build(t, ".", "stalewatch-race", "-race")
	}
	return Build(t, ".", "stalewatch")
}

var builds sync.Map // output path to func() error, so that a process checks each binary once

// Build compiles the main package in dir, relative to Root, into bin/e2e/<name>. All test packages
// share that folder, and the go command links again only what is out of date.
func Build(t T, dir, name string, flags ...string) string {
	t.Helper()
	root := Root(t)
	out := filepath.Join(root, "bin", "e2e", name)
	build, _ := builds.LoadOrStore(out, sync.OnceValue(func() error {
		return goBuild(filepath.Join(root, dir), out, flags)
	}))
	Check(t, build.(func() error)())
	return out
}

func goBuild(dir, out string, flags []string) error {
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		return err
	}
	unlock, err := lock(out+".lock", 0)
	if err != nil {
		return err
	}
	defer unlock()
	// Leaving out debug information halves the time to link.
	cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", out}, flags)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", dir, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// File writes content to a new file with the given base name, and returns its path.
func File(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
