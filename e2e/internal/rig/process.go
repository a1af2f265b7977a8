package rig

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Command describes a child process.
type Command struct {
	Path string
	Args []string
	// Env is added to our environment, from which everything that could lead to a cluster is removed.
	Env   []string
	Dir   string
	Stdin io.Reader
}

// Process is a child that ends with its T at the latest. If T has failed, its last output is logged.
type Process struct {
	t       T
	command Command
	home    string // also holds the output, which is appended to across restarts
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start starts a child.
func Start(t T, c Command) *Process {
	t.Helper()
	p := &Process{t: t, command: c, home: t.TempDir()}
	p.start()
	t.Cleanup(func() {
		p.Kill()
		log := p.Stderr()
		if i := strings.Index(log, "WARNING: DATA RACE"); i >= 0 {
			t.Errorf("%s has a data race:\n%s", p, log[i:min(len(log), i+8000)])
		} else if t.Failed() && log != "" {
			t.Logf("last output of %s %s:\n%s", p, strings.Join(p.command.Args, " "), tail(log))
		}
	})
	return p
}

// Run runs a child to its end.
func Run(t T, c Command) (stdout, stderr string, exitCode int) {
	t.Helper()
	p := Start(t, c)
	exitCode = p.Wait()
	return p.Stdout(), p.Stderr(), exitCode
}

func (p *Process) start() {
	p.t.Helper()
	cmd := exec.Command(p.command.Path, p.command.Args...)
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), leadsToCluster), []string{"HOME=" + p.home}, p.command.Env)
	cmd.Dir, cmd.Stdin, cmd.SysProcAttr = p.command.Dir, p.command.Stdin, childAttributes()
	stdout, stderr := p.open("stdout"), p.open("stderr")
	cmd.Stdout, cmd.Stderr = stdout, stderr

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel kills the child when the thread that forked it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState tells the rest
		}
	}()
	err := <-started
	Check(p.t, errors.Join(err, stdout.Close(), stderr.Close()))
	p.cmd, p.exited = cmd, exited
}

func leadsToCluster(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "POD_NAME") ||
		name == "HTTP_PROXY" || name == "HTTPS_PROXY" || name == "ALL_PROXY"
}

func (p *Process) open(stream string) *os.File {
	f, err := os.OpenFile(filepath.Join(p.home, stream), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(p.t, err)
	return f
}

func (p *Process) read(stream string) string {
	b, _ := os.ReadFile(filepath.Join(p.home, stream)) // start made the file
	return string(b)
}

func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "\n")
}

func (p *Process) String() string { return filepath.Base(p.command.Path) }

// Stdout returns all that the child has written to its standard output, over every restart.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr does the same for its standard error.
func (p *Process) Stderr() string { return p.read("stderr") }

// LastOutput returns the last lines of its standard error.
func (p *Process) LastOutput() string { return tail(p.Stderr()) }

// PID returns the current process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the child has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends sig, unless the child has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Pause freezes the child with SIGSTOP. Where /proc tells, it returns only once every thread has stopped.
func (p *Process) Pause() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Eventually(p.t, p.String()+" to stop", func() error {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID())) // the pattern is valid
		for _, thread := range threads {
			if stat, err := os.ReadFile(thread); err == nil && !strings.Contains(string(stat), ") T ") {
				return fmt.Errorf("%s is still running", thread)
			}
		}
		return nil
	})
}

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Kill ends the child and its process group at once, as a crash would.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		p.Signal(syscall.SIGKILL) // in case it has left its group
	}
	<-p.exited
}

// Terminate sends SIGTERM, and returns the exit code.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Interrupt sends SIGINT, and returns the exit code. Unlike Terminate, it does not let a tap wait for its clients.
func (p *Process) Interrupt() int {
	p.t.Helper()
	p.Signal(syscall.SIGINT)
	return p.Wait()
}

// Wait waits for the child to exit, and returns its exit code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(2 * Patience):
		p.t.Fatalf("%s still runs after %s", p, 2*Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Restart kills the child if it runs, and starts it again with the same command.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	p.start()
}

// Await is Eventually, but gives up as soon as the child exits.
func (p *Process) Await(what string, check func() error) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s %s", p, what), func() error {
		err := check()
		if err != nil && !p.Running() {
			p.t.Fatalf("waiting for %s %s: %s\n%s", p, what, p.cmd.ProcessState, tail(p.Stderr()))
		}
		return err
	})
}

// AwaitLogged waits until the child's standard error has a text at least so many times.
func (p *Process) AwaitLogged(text string, times int) {
	p.t.Helper()
	p.Await(fmt.Sprintf("to log %q %d times", text, times), func() error {
		log := p.Stderr()
		if n := strings.Count(log, text); n < times {
			return fmt.Errorf("it has %d times, and its log ends with\n%s", n, tail(log))
		}
		return nil
	})
}
