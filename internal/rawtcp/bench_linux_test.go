package rawtcp

import (
	"errors"
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// BenchmarkSparseEvents reports the CPU time of reading small messages with pauses between them, as a watch does.
func BenchmarkSparseEvents(b *testing.B) {
	plain := func(c net.Conn) net.Conn { return c }
	for name, wrap := range map[string]func(net.Conn) net.Conn{"net": plain, "rawtcp": Wrap} {
		b.Run(name, func(b *testing.B) {
			from, to, err := pair()
			if err != nil {
				b.Fatal(err)
			}
			defer to.Close()
			socket, err := from.(*net.TCPConn).File()
			if err != nil {
				b.Fatal(err)
			}
			// The sender is another process, since a timer in this one would wake the monitor thread by itself.
			sender := exec.CommandContext(b.Context(), "sh", "-c", "while echo event; do sleep 0.005; done")
			sender.Stdout = socket
			if err := errors.Join(sender.Start(), socket.Close(), from.Close()); err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = sender.Wait() }) // it is killed, which is no failure
			receiver := wrap(to)
			buffer := make([]byte, 4096)
			before := cpuTime(b)
			for b.Loop() {
				if _, err := receiver.Read(buffer); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
