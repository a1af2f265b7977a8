// Package sw runs the real stalewatch binary, and reads it as its users do.
package sw

import (
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Stalewatch is a running `stalewatch run`. Stderr is its log, and Stdout its evidence records.
type Stalewatch struct {
	*rig.Process
	URL string
	t   rig.T
}

// Start runs stalewatch as the given user, and returns when it is ready. It adds only --kubeconfig
// and --web.listen-address to the flags.
func Start(t rig.T, as cluster.Access, flags ...string) *Stalewatch {
	t.Helper()
	return StartEnv(t, as, nil, flags...)
}

// StartEnv is Start with more environment variables, such as POD_NAME.
func StartEnv(t rig.T, as cluster.Access, env []string, flags ...string) *Stalewatch {
	t.Helper()
	noteSettings(t, flags)
	address := rig.Address(t)
	s := &Stalewatch{URL: "http://" + address, t: t}
	s.Process = rig.Start(t, rig.Command{
		Path: rig.Stalewatch(t),
		Args: append([]string{"run", "--kubeconfig=" + as.Kubeconfig(t), "--web.listen-address=" + address}, flags...),
		Env:  env,
	})
	t.Cleanup(func() {
		if t.Failed() && s.Running() {
			_, report, _ := rig.Get(s.URL + "/api/v1/report")
			t.Logf("last report:\n%.6000s", report)
		}
	})
	s.awaitReady()
	return s
}

// Command runs any other command of stalewatch to its end.
func Command(t rig.T, args ...string) (stdout, stderr string, exitCode int) {
	t.Helper()
	return rig.Run(t, rig.Command{Path: rig.Stalewatch(t), Args: args})
}

func (s *Stalewatch) awaitReady() {
	s.t.Helper()
	s.Await("to be ready", rig.Answers(nil, s.URL+"/-/ready"))
}

// Restart kills stalewatch if it runs, and returns when a new one is ready on the same port.
func (s *Stalewatch) Restart() {
	s.t.Helper()
	s.Process.Restart()
	s.awaitReady()
}

// Get fetches one of its pages.
func (s *Stalewatch) Get(path string) (status int, body string) {
	s.t.Helper()
	status, body, err := rig.Get(s.URL + path)
	rig.Check(s.t, err)
	return status, body
}

// Metrics scrapes it.
func (s *Stalewatch) Metrics() Metrics {
	s.t.Helper()
	m, err := Scrape(nil, s.URL+"/metrics")
	rig.Check(s.t, err)
	return m
}

// Eventually waits for a scrape that meets all the conditions, and returns it.
func (s *Stalewatch) Eventually(conditions ...Condition) Metrics {
	s.t.Helper()
	var m Metrics
	rig.Eventually(s.t, "stalewatch's metrics", func() error {
		s.t.Helper()
		m = s.Metrics()
		return All(conditions...)(m)
	})
	return m
}

// Always stops the test unless every scrape during span meets all the conditions.
func (s *Stalewatch) Always(span time.Duration, conditions ...Condition) {
	s.t.Helper()
	rig.Always(s.t, span, "steady metrics", func() error { return All(conditions...)(s.Metrics()) })
}

// Never stops the test if a matching view has the verdict at any time during span.
func (s *Stalewatch) Never(span time.Duration, view Labels, verdict string) {
	s.t.Helper()
	s.Always(span, NotVerdict(view, verdict))
}

// Now stops the test unless one scrape meets all the conditions.
func (s *Stalewatch) Now(conditions ...Condition) {
	s.t.Helper()
	rig.Check(s.t, All(conditions...)(s.Metrics()))
}
