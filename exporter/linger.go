package exporter

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// longestLinger leaves time to shut down within a pod's default grace period of 30 s.
const longestLinger = 25 * time.Second

// lingerOnSIGTERM returns a context that ends when ctx has ended and, if SIGTERM ended it, linger has
// returned too. The kubelet sends SIGTERM to all of a pod's plain containers at once, and the controller
// still has requests to make, as to release its Lease. An interrupt comes from a user who wants an end now.
func lingerOnSIGTERM(ctx context.Context, linger func(context.Context)) context.Context {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	longer, end := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer end()
		signal.Stop(terminated) // it returns once the signal is delivered, and lets a second one end the process
		if len(terminated) == 0 {
			return
		}
		limited, cancel := context.WithTimeout(longer, longestLinger)
		defer cancel()
		linger(limited)
	})
	return longer
}
