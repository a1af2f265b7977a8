// Package node runs a one-node cluster with a real kubelet and containerd, and makes its images. All
// of it, the tests included, lives in namespaces and cgroups of its own, and ends with them.
package node

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

//go:embed sandbox.sh
var sandboxScript string

const dirVariable = "STALEWATCH_NODE_DIR"

// Inside reports whether this process is the one that Reenter started.
func Inside() bool { return os.Getenv(dirVariable) != "" }

// Reenter runs this program again, with the same arguments, in the node's namespaces, and returns its
// exit code. Pods can be reached from there, but no network can, so modules must be downloaded first.
func Reenter(t rig.T) int {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		rig.Missing(t, "root on Linux", "a kubelet needs it; docs/testing.md shows how to use a cluster of your own")
	}
	for _, name := range []string{"unshare", "setpriv", "ip", "iptables", "busybox", "containerd", "ctr", "runc", "buildah"} {
		rig.Program(t, name)
	}
	rig.Kubernetes(t, "", "kubelet")
	cniDir(t)
	rig.Helper(t, "etcd")
	self, err := os.Executable()
	rig.Check(t, err)

	// An interrupt ends the child, after which we clean up as usual.
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(interrupt)

	dir := t.TempDir()
	rig.Check(t, os.Mkdir(filepath.Join(dir, "tmp"), 0o755))
	const join = `for cgroup in $STALEWATCH_NODE_CGROUPS; do echo $$ >"$cgroup/cgroup.procs" || exit; done; exec "$@"`
	// If we are killed, setpriv has the kernel kill unshare, and unshare has it kill the rest.
	cmd := exec.Command("sh", slices.Concat([]string{
		"-c", join, "sh", "setpriv", "--pdeathsig", "KILL",
		"unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--mount-proc", "--kill-child",
		"sh", "-c", sandboxScript, "sh", self,
	}, os.Args[1:])...)
	cmd.Env = append(os.Environ(), dirVariable+"="+dir, "TMPDIR="+filepath.Join(dir, "tmp"), "GOPROXY=off",
		"PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin",
		"STALEWATCH_NODE_CGROUPS="+strings.Join(makeCgroups(t, filepath.Base(dir)), " "),
		"STALEWATCH_NODE_OUTSIDE="+strings.Join(namespaces(t), " "))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	runtime.LockOSThread() // the signal is tied to the thread that forks
	defer runtime.UnlockOSThread()
	rig.Check(t, cmd.Start())
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	select {
	case <-done:
		return cmd.ProcessState.ExitCode()
	case <-interrupt:
		_ = cmd.Process.Kill() // fails only if it has ended
		<-done
		return 130
	}
}

func namespaces(t rig.T) []string {
	var ids []string
	for _, kind := range []string{"net", "mnt", "uts", "ipc", "cgroup"} {
		id, err := os.Readlink("/proc/self/ns/" + kind)
		rig.Check(t, err)
		ids = append(ids, id)
	}
	return ids
}

// makeCgroups makes a cgroup below ours in every hierarchy, so that our limits hold for the pods too.
func makeCgroups(t rig.T, name string) []string {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	rig.Check(t, err)
	var made []string
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		parent := filepath.Join(hierarchy(fields[1]), fields[2])
		if _, err := os.Stat(filepath.Join(parent, "cgroup.procs")); err != nil {
			continue // not mounted
		}
		dir := filepath.Join(parent, name)
		rig.Check(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { rig.Eventually(t, "the node's processes to end", func() error { return removeCgroup(dir) }) })
		if strings.Contains(fields[1], "cpuset") { // a new one has no CPUs, and takes no process
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				value, err := os.ReadFile(filepath.Join(parent, file))
				rig.Check(t, err)
				rig.Check(t, os.WriteFile(filepath.Join(dir, file), value, 0o644))
			}
		}
		made = append(made, dir)
	}
	return made
}

func hierarchy(controllers string) string {
	const root = "/sys/fs/cgroup"
	if controllers != "" {
		return filepath.Join(root, strings.TrimPrefix(controllers, "name="))
	}
	if _, err := os.Stat(root + "/unified"); err == nil {
		return root + "/unified"
	}
	return root
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	if err = errors.Join(err, os.Remove(dir)); err != nil {
		return fmt.Errorf("remove a cgroup: %w", err)
	}
	return nil
}
