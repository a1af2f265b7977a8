package rig

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main runs f as the body of a program, cleans up however it ends, and exits.
func Main(name string, f func(T)) {
	s := NewScope(name, os.Stderr)
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	done := make(chan error, 1)
	go func() { done <- s.Do(func() { f(s) }) }()

	code := 0
	select {
	case <-interrupt:
		code = 130
	case err := <-done:
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		}
		if err != nil || s.Failed() {
			code = 1
		}
	}
	s.Close()
	os.Exit(code)
}
