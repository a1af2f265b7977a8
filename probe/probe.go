// Package probe observes and judges. It starts the shadows and witnesses that each subject needs, and
// publishes their verdicts as snapshots. Its API serves the exporter, and is made of internal types.
package probe

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/memory"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd"
	"github.com/stalewatch/stalewatch/probe/internal/reference/leader"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// tick is the time between two rounds of judging. Rounds that take long are spaced further apart.
const tick = 250 * time.Millisecond

// Options are a probe's surroundings.
type Options struct {
	Client   *kube.Client
	Logger   *slog.Logger
	Observer view.Observer
	Shard    spec.Shard
	// Listen and MemoryInUse stand in for the operating system in the simulator, and are otherwise nil.
	Listen      func(network, address string) (net.Listener, error)
	MemoryInUse func() int64
}

// Probe watches a set of subjects.
type Probe struct {
	options         Options
	pool            *shadow.Pool
	definitions     *crd.Follower
	leases          *leader.Directory
	judgeNow        pace.Waker
	stop            func()
	closingCanaries sync.WaitGroup
	snapshot        atomic.Pointer[view.Snapshot]

	mu       sync.Mutex
	applied  []spec.Subject
	subjects map[string]*subject
	history  *judge.History
}

// New starts a probe with no subjects.
func New(options Options) *Probe {
	if options.Observer == nil {
		options.Observer = view.Observers{}
	}
	p := &Probe{
		options: options, judgeNow: pace.NewWaker(), subjects: map[string]*subject{},
		history: judge.NewHistory(options.Observer, options.Logger),
	}
	p.pool = shadow.NewPool(options.Client, options.Logger, p.judgeNow)
	p.pool.Memory = memory.NewBudget(options.Logger)
	if options.MemoryInUse != nil {
		p.pool.Memory.Simulate(options.MemoryInUse)
	}
	p.definitions = crd.NewFollower(options.Client, p.pool, options.Logger)
	p.leases = leader.NewDirectory()
	p.snapshot.Store(&view.Snapshot{Taken: time.Now()})
	p.stop = pace.Go(p.run, p.pool.Memory.Run)
	return p
}

// Apply makes these the subjects, and leaves running whatever is unchanged. It returns once their
// taps and hook sockets listen, and needs no API server. On an error the subjects stay as they were.
func (p *Probe) Apply(subjects []spec.Subject) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.apply(subjects); err != nil {
		if undone := p.apply(p.applied); undone != nil {
			return fmt.Errorf("%w; and going back to the previous settings: %w", err, undone)
		}
		return err
	}
	p.applied = subjects
	p.pool.Fights.SetWindow(longestFightWindow(subjects))
	p.judge()
	return nil
}

// countResources counts the resources that the subjects name, each of which will have a view.
func countResources(subjects []spec.Subject) (count int) {
	for _, s := range subjects {
		count += len(s.Resources)
	}
	return count
}

// memoryLimit is the lowest that any subject sets, or 0.
func memoryLimit(subjects []spec.Subject) (lowest int64) {
	for _, s := range subjects {
		if s.MemoryLimit > 0 && (lowest == 0 || s.MemoryLimit < lowest) {
			lowest = s.MemoryLimit
		}
	}
	return lowest
}

func (p *Probe) apply(subjects []spec.Subject) error {
	p.pool.Memory.SetLimit(memoryLimit(subjects))
	p.pool.Memory.ReserveForViews(countResources(subjects))
	retire := func(now func(*subject) bool) {
		var closing sync.WaitGroup
		for name, s := range p.subjects {
			if now(s) && !slices.ContainsFunc(subjects, func(next spec.Subject) bool { return next.Name == name }) {
				closing.Go(s.close)
				delete(p.subjects, name)
			}
		}
		closing.Wait()
	}
	// Only those that may hold an address that another needs go before we know that all is well.
	retire((*subject).seesInformers)
	for _, next := range subjects {
		if p.subjects[next.Name] == nil {
			p.subjects[next.Name] = newSubject(p, next.Name)
		}
		if err := p.subjects[next.Name].configure(next); err != nil {
			return fmt.Errorf("subject %q: %w", next.Name, err)
		}
	}
	retire(func(*subject) bool { return true })
	return nil
}

// Snapshot returns the latest verdicts. Should judging ever stop, they turn unknown.
func (p *Probe) Snapshot() *view.Snapshot {
	snapshot := p.snapshot.Load()
	if time.Since(snapshot.Taken) > judge.ShelfLife {
		return expired(snapshot)
	}
	return snapshot
}

// Close ends open episodes, removes canaries and stops everything.
func (p *Probe) Close() {
	p.stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.judge() // so that the evidence log has the subject's last requests
	p.history.Update(&view.Snapshot{Taken: time.Now()})
	_ = p.apply(nil) // with nothing to start, nothing can fail
	p.definitions.Close()
	p.closingCanaries.Wait()
}

func (p *Probe) run(ctx context.Context) {
	for pause := tick; pace.Sleep(ctx, pause, p.judgeNow); {
		began := time.Now()
		p.mu.Lock()
		p.judge()
		p.mu.Unlock()
		// Many shadows can finish their lists together, and each wakes us.
		rest := min(10*time.Since(began), time.Second)
		pace.Sleep(ctx, rest, nil)
		pause = tick - rest
	}
}

func (p *Probe) judge() {
	snapshot := &view.Snapshot{Taken: time.Now(), Unreachable: p.options.Client.Unreachable()}
	p.pool.Beat(snapshot.Taken)
	for _, name := range slices.Sorted(maps.Keys(p.subjects)) {
		snapshot.Subjects = append(snapshot.Subjects, p.subjects[name].judge(snapshot.Taken))
	}
	p.history.Update(snapshot)
	snapshot.RoundTime = time.Since(snapshot.Taken)
	p.snapshot.Store(snapshot)
	p.options.Observer.Judged(snapshot)
}

// expired copies a snapshot, with no verdict left but proven staleness.
func expired(old *view.Snapshot) *view.Snapshot {
	snapshot := &view.Snapshot{Taken: old.Taken, Subjects: slices.Clone(old.Subjects)}
	for i := range snapshot.Subjects {
		subject := &snapshot.Subjects[i]
		subject.Resources = slices.Clone(subject.Resources)
		for j := range subject.Resources {
			resource := &subject.Resources[j]
			resource.Results = slices.Clone(resource.Results)
			for k := range resource.Results {
				if r := &resource.Results[k]; r.Verdict != view.Stale {
					r.Verdict = view.Unknown
					r.Cause = view.CauseJudgeStalled
					r.Detail = ""
				}
			}
		}
	}
	return snapshot
}
