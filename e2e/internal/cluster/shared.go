package cluster

import (
	"errors"
	"flag"
	"os"
	"sync"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Shared is one cluster for all the tests of a package, started when the first one asks for it.
//
//	var shared = cluster.NewShared(cluster.Options{})
//
//	func TestMain(m *testing.M) { shared.Main(m) }
type Shared struct {
	scope *rig.Scope
	start func() (*Cluster, error)
}

// NewShared starts nothing yet.
func NewShared(o Options) *Shared {
	s := &Shared{scope: rig.NewScope("shared cluster", os.Stderr)}
	s.start = sync.OnceValues(func() (c *Cluster, err error) {
		err = s.scope.Do(func() { c = Start(s.scope, o) })
		return c, err
	})
	return s
}

// Get returns the cluster.
func (s *Shared) Get(t rig.T) *Cluster {
	t.Helper()
	c, err := s.start()
	if stop, ok := errors.AsType[*rig.Stop](err); ok && stop.Skipped {
		t.Skipf("%s", stop.Message)
	}
	rig.Check(t, err)
	return c
}

// Main runs the tests, and then stops the cluster. These tests mostly wait, so it raises the default
// of -parallel, which is the number of cores.
func (s *Shared) Main(m interface{ Run() int }) {
	defer s.scope.Close()
	rig.Check(s.scope, flag.Set("test.parallel", "10"))
	m.Run()
}
