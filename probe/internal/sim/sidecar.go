package sim

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe"
)

const (
	tapAddress   = "127.0.0.1:9977"
	sidecarAgent = "stalewatch"

	grace        = 5 * time.Second
	reconcileLag = 30 * time.Second
	memoryLimit  = 128 << 20
)

// settings are those of the sidecar's configuration that histories vary.
type settings struct {
	limit time.Duration
	// named resources are judged always.
	named     []namedResource
	healAfter time.Duration
	// churnWindow is five minutes if it is 0.
	churnWindow time.Duration
}

type namedResource struct {
	scope scope
	limit time.Duration
}

func (s settings) String() string {
	text := fmt.Sprintf("limit %s", s.limit)
	for _, n := range s.named {
		text += fmt.Sprintf("; %s named, with a limit of %s", n.scope, n.limit)
	}
	if s.healAfter > 0 {
		text += fmt.Sprintf("; heals after %s", s.healAfter)
	}
	return text
}

// limitOf returns the limit that the user has set for a cache of this scope.
func (s settings) limitOf(cached scope) time.Duration {
	for _, n := range s.named {
		if n.scope.resource == cached.resource && (n.scope.namespace == "" || n.scope.namespace == cached.namespace) {
			return n.limit
		}
	}
	return s.limit
}

func (s settings) longestLimit() time.Duration {
	longest := s.limit
	for _, n := range s.named {
		longest = max(longest, n.limit)
	}
	return longest
}

func (s settings) subject(dir string) spec.Subject {
	withLimit := func(limit time.Duration) spec.Resource {
		return spec.Resource{Limits: spec.Limits{Grace: grace, MaxStaleness: limit, MaxReconcileLag: reconcileLag}}
	}
	subject := spec.Subject{
		Name: "controller", Defaults: withLimit(s.limit), MaxDiscovered: 20, MaxScopes: 100, MemoryLimit: memoryLimit,
		AuditInterval: 30 * time.Second, ChurnWindow: cmp.Or(s.churnWindow, 5*time.Minute), Features: spec.Features{Writes: true, Fights: true},
		Tap:         &spec.Tap{ListenAddress: tapAddress, Dir: dir, HealAfter: s.healAfter, RelistResumed: true},
		Definitions: spec.Definitions{Disabled: true},
	}
	for _, n := range s.named {
		resource := withLimit(n.limit)
		resource.Name = n.scope.resource.name
		if n.scope.namespace != "" {
			resource.Namespaces = []string{n.scope.namespace}
		}
		subject.Resources = append(subject.Resources, resource)
	}
	return subject
}

// sidecar is one run of the real probe.
type sidecar struct {
	view.Observers // it hears only of snapshots
	world          *world
	host           *host
	probe          *probe.Probe
	dir            string
	shortOfMemory  atomic.Bool
	// shortages counts the times that it has been short of memory.
	shortages int

	// These are under the world's lock.
	dead   bool
	latest view.Subject
	views  map[viewID]*viewRecord
}

// startSidecar starts the probe on the files that its last run left.
func (w *world) startSidecar() {
	w.seedJitter()
	s := &sidecar{world: w, host: w.network.newHost(), views: map[viewID]*viewRecord{}}
	s.dir = filepath.Join(w.dir, strconv.FormatInt(int64(time.Since(w.began)), 10))
	if err := os.Rename(w.leftDir(), s.dir); !os.IsNotExist(err) {
		w.must(err)
	}
	client, err := kube.New(&rest.Config{
		Host: "https://" + serverAddress, UserAgent: sidecarAgent, Dial: s.host.dial, TLSClientConfig: rest.TLSClientConfig{Insecure: true},
	})
	w.must(err)
	logger := slog.New(slog.DiscardHandler)
	if w.journal.trace {
		logger = slog.New(slog.NewTextHandler(traceWriter{w}, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	s.probe = probe.New(probe.Options{Client: client, Logger: logger, Observer: s, Listen: s.host.listen, MemoryInUse: s.memoryInUse})
	w.locked(func() {
		w.sidecar = s
		w.oracle.reference.begin()
		w.oracle.reference.end()
	})
	w.must(s.probe.Apply([]spec.Subject{w.oracle.settings.subject(s.dir)}))
}

// leftDir has the files of a sidecar that is not running. Moving them there keeps a killed probe, whose
// goroutines live on for a moment, from saving anything more.
func (w *world) leftDir() string { return filepath.Join(w.dir, "left") }

func (s *sidecar) memoryInUse() int64 {
	if s.shortOfMemory.Load() {
		return memoryLimit
	}
	return memoryLimit / 4
}

// shedFor is how long a scope may stay shed. docs/tap.md says that this doubles each time.
func (s *sidecar) shedFor() time.Duration { return 15 * time.Second / 2 << s.shortages }

func (w *world) reload(next settings) {
	w.locked(func() {
		w.oracle.previousSettings = w.oracle.settings
		w.oracle.settings = next
		w.oracle.reloadedAt = time.Now()
	})
	w.must(w.sidecar.probe.Apply([]spec.Subject{next.subject(w.sidecar.dir)}))
}

// killSidecar is SIGKILL.
func (w *world) killSidecar() {
	s := w.sidecar
	if s.dead {
		return
	}
	synctest.Wait() // so that no file is being written
	w.locked(func() { s.dead = true })
	w.must(os.Rename(s.dir, w.leftDir()))
	s.host.kill()
	go s.probe.Close()
}

// stopSidecar is SIGTERM.
func (w *world) stopSidecar() {
	s := w.sidecar
	w.locked(func() { s.dead = true })
	s.probe.Close()
	w.must(os.Rename(s.dir, w.leftDir()))
	s.host.kill()
}

// Judged implements view.Observer.
func (s *sidecar) Judged(snapshot *view.Snapshot) {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	if !s.dead && len(snapshot.Subjects) > 0 {
		s.latest = snapshot.Subjects[0]
		s.world.check()
	}
}

// result returns the latest result of a view, or nil if there is none. The caller holds the world's lock.
func (s *sidecar) result(id viewID) *view.Result {
	for _, state := range s.latest.Resources {
		for n, result := range state.Results {
			if state.Resource.Name == id.resource.name && result.Stage == id.stage {
				return &state.Results[n]
			}
		}
	}
	return nil
}

// harmfulWrites counts the writes to ConfigMaps that the probe says were made on a stale copy of their object.
func (s *sidecar) harmfulWrites() (count uint64) {
	findings := append([]view.Finding(nil), s.latest.Findings...)
	for _, state := range s.latest.Resources {
		for _, f := range state.Findings {
			f.Resource = state.Resource
			findings = append(findings, f)
		}
	}
	for _, f := range findings {
		if f.Kind == view.FindingStaleWrites && f.Resource.Name == configMaps.name {
			count += f.Counts[view.Labels{string(view.WriteOverwrote)}] + f.Counts[view.Labels{string(view.WriteHitReplacement)}]
		}
	}
	return count
}

type traceWriter struct{ world *world }

func (t traceWriter) Write(line []byte) (int, error) {
	_, message, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	t.world.tracef("the sidecar logs %s", message)
	return len(line), nil
}

// staleWrites returns the probe's examples of stale writes.
func (s *sidecar) staleWrites() (examples []view.Example) {
	findings := slices.Clone(s.latest.Findings)
	for _, state := range s.latest.Resources {
		findings = append(findings, state.Findings...)
	}
	for _, f := range findings {
		if f.Kind == view.FindingStaleWrites {
			examples = append(examples, f.Examples...)
		}
	}
	return examples
}
