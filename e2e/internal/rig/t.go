// Package rig runs real programs for tests, the demo and the benchmarks: it finds or builds them,
// gives them ports, ends them with their caller, and waits on conditions.
package rig

import (
	"fmt"
	"io"
	"os"
	"sync"
)

// T is the part of testing.TB that the harness needs. A Scope stands in for it outside tests.
type T interface {
	Helper()
	Name() string
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Check stops t if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Scope is a T for whatever outlives one test: a shared cluster, or a whole program.
type Scope struct {
	name string
	log  io.Writer

	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

// NewScope returns a Scope that logs to log. The caller must Close it.
func NewScope(name string, log io.Writer) *Scope { return &Scope{name: name, log: log} }

// Stop is why Scope.Do ended early.
type Stop struct {
	Message string
	Skipped bool
}

func (s *Stop) Error() string { return s.Message }

// Do runs f, and returns a *Stop if f called Fatalf or Skipf.
func (s *Scope) Do(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Stop:
			err = r
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// Close runs the cleanups, last first.
func (s *Scope) Close() {
	for {
		s.mu.Lock()
		n := len(s.cleanups)
		if n == 0 {
			s.mu.Unlock()
			return
		}
		last := s.cleanups[n-1]
		s.cleanups = s.cleanups[:n-1]
		s.mu.Unlock()
		if err := s.Do(last); err != nil {
			s.Logf("%v", err)
		}
	}
}

// Helper does nothing.
func (s *Scope) Helper() {}

// Name returns the scope's name.
func (s *Scope) Name() string { return s.name }

// Logf writes one line to the log.
func (s *Scope) Logf(format string, args ...any) { fmt.Fprintf(s.log, format+"\n", args...) }

// Errorf logs, and marks the scope as failed.
func (s *Scope) Errorf(format string, args ...any) {
	s.fail()
	s.Logf(format, args...)
}

// Fatalf ends the running Do. It must be called on Do's goroutine.
func (s *Scope) Fatalf(format string, args ...any) {
	s.fail()
	panic(&Stop{Message: fmt.Sprintf(format, args...)})
}

// Skipf ends the running Do without failing.
func (s *Scope) Skipf(format string, args ...any) {
	panic(&Stop{Message: fmt.Sprintf(format, args...), Skipped: true})
}

func (s *Scope) fail() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

// Failed reports whether Errorf or Fatalf was called.
func (s *Scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// Cleanup adds f to what Close runs.
func (s *Scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// TempDir returns a new folder, which Close removes.
func (s *Scope) TempDir() string {
	dir, err := os.MkdirTemp("", "stalewatch-")
	Check(s, err)
	s.Cleanup(func() { Check(s, os.RemoveAll(dir)) })
	return dir
}
