package drill

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// killScript ends the guard's process group. Where there is a /proc, it first ends the processes that have the
// mark $1 in their environment, since timeout(1) and daemons leave their group.
const killScript = `
for try in 1 2 3 4 5; do
	marked=$(grep -ls "$1" /proc/[0-9]*/environ | cut -d/ -f3)
	[ -n "$marked" ] || break
	kill -KILL $marked
done
kill -KILL 0`

// startGuard starts a shell that runs a script when it is released, or when the drill dies, even by SIGKILL:
// either closes its standard input. It leads a process group of its own. release returns once the script has ended.
func startGuard(script, argument string) (group int, release func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; read -r line\n"+script, "drill-guard", argument)
	guard.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := guard.StdinPipe()
	if err != nil {
		return 0, nil, err
	}
	if err := guard.Start(); err != nil {
		return 0, nil, err
	}
	return guard.Process.Pid, sync.OnceFunc(func() {
		input.Close()
		_ = guard.Wait() // it may end by killing itself
	}), nil
}

// process is a child, with all that it starts.
type process struct {
	cmd          *exec.Cmd
	logFile      string
	exited       chan struct{}
	releaseGuard func()
}

// startProcess starts a program, and appends its output to logFile. The caller must kill it.
func startProcess(logFile string, env []string, program string, args ...string) (*process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own copy

	mark := "STALEWATCH_DRILL_" + rand.Text()
	group, release, err := startGuard(killScript, mark)
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(program, args...), logFile: logFile, exited: make(chan struct{}), releaseGuard: release}
	p.cmd.Env = append(slices.Clone(env), mark+"=1")
	p.cmd.Stdout = log
	p.cmd.Stderr = log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err := p.cmd.Start(); err != nil {
		release()
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells the rest
		close(p.exited)
	}()
	return p, nil
}

// kill ends the process and its descendants at once, as a crash would.
func (p *process) kill() {
	p.releaseGuard()
	_ = p.cmd.Process.Kill() // in case it has shed both its group and its mark
	<-p.exited
}

// Running reports whether the process has not exited.
func (p *process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// succeeded reports whether the process has exited with code 0.
func (p *process) succeeded() bool { return !p.Running() && p.cmd.ProcessState.Success() }

// ending describes how an exited process ended.
func (p *process) ending() string {
	return fmt.Sprintf("%s. Its last output:\n%s", p.cmd.ProcessState, p.LastOutput())
}

// LastOutput returns the end of what the process has written, indented.
func (p *process) LastOutput() string {
	const maxBytes, maxLines = 8 << 10, 30
	log, err := os.Open(p.logFile)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = log.Close() }()
	_, _ = log.Seek(-maxBytes, io.SeekEnd) // a shorter file is read from its start
	end, _ := io.ReadAll(io.LimitReader(log, maxBytes))
	text := strings.TrimSpace(string(end))
	if text == "" {
		return "    (none)"
	}
	text = strings.ReplaceAll(text, "\t", "    ") // or the tabs of a stack trace would be spelled out
	lines := strings.Split(text, "\n")
	return "    " + strings.Join(lines[max(0, len(lines)-maxLines):], "\n    ")
}
