package rig

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
)

// Ports come from below the ephemeral range, so that no outgoing connection can take one while its
// server is starting or restarting.
const firstPort, portCount = 20000, 10000

// Port reserves a loopback port until t ends. A lock file keeps other test processes off it.
func Port(t T) int {
	t.Helper()
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("stalewatch-ports-%d", os.Getuid()))
	Check(t, os.MkdirAll(dir, 0o700))
	for range 200 {
		port := firstPort + rand.IntN(portCount)
		unlock, err := lock(filepath.Join(dir, fmt.Sprint(port)), syscall.LOCK_NB)
		if err != nil {
			continue
		}
		if !bindable(port) {
			unlock()
			continue
		}
		t.Cleanup(unlock)
		return port
	}
	t.Fatalf("found no free port from %d to %d", firstPort, firstPort+portCount)
	return 0
}

// Address reserves a port as Port does, and returns "127.0.0.1:port".
func Address(t T) string {
	t.Helper()
	return loopback(Port(t))
}

// bindable holds off forks, or the probing socket could live on in a child and keep the real server
// off the port.
func bindable(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	return syscall.Close(fd) == nil && err == nil
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func lock(path string, flags int) (unlock func(), err error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() }
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|flags); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
