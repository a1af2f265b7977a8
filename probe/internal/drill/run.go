package drill

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/testbed/fault"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe"
)

const (
	pollInterval = 50 * time.Millisecond
	// startCalm is how long after its last new watch a program is taken to have started.
	startCalm = 700 * time.Millisecond
	// watchPatience is how long a controller that is running gets to open a watch.
	watchPatience = 10 * time.Second
)

// runSettings are what differs from one run to the next.
type runSettings struct {
	// trial is nil for a clean run.
	trial *trial
	// follow are resources to follow from the start, with their API versions.
	follow map[view.Resource]string
	// skipVersions makes this run's resource versions differ from another's.
	skipVersions  int
	workloadLimit time.Duration
	// quiet is how long nothing must change for the run to end.
	quiet time.Duration
	// isOver is asked while the cluster is quiet, with the time since the last change. It may prolong the run.
	isOver func(soFar *record, still time.Duration) bool
}

// run plays the workload once, on a cluster of its own.
type run struct {
	*cluster
	runSettings
	options *Options
	ctx     context.Context
	history *history
	traffic *traffic
	proxy   *fault.Proxy
	judge   *probe.Probe

	controllerEnv        []string
	began, workloadEnded time.Time
	// faults are the goroutines of a fault that is under way, and faultsUnderWay counts them.
	faults         sync.WaitGroup
	faultsUnderWay atomic.Int32
	// controller is nil before its start and while a fault restarts it.
	controller atomic.Pointer[process]

	mu       sync.Mutex
	injected injected
	// faultEnded is when the fault last did something, and faultErr why it could not.
	faultEnded time.Time
	faultErr   error
}

// play makes one run. What the controller or the workload does wrong is in the record, and is no error.
func (t *testbed) play(ctx context.Context, options *Options, settings runSettings) (*record, error) {
	start := time.Now()
	c, err := t.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	ctx, cancel := context.WithCancel(ctx)
	r := &run{cluster: c, runSettings: settings, options: options, ctx: ctx}
	defer r.stop(cancel)
	if err := r.prepare(); err != nil {
		return nil, err
	}
	err = r.playWorkload()
	failed, isFailure := errors.AsType[*failure](err)
	if err != nil && !isFailure {
		return nil, err
	}
	result := r.soFar()
	result.failure = failed
	if controller := r.controller.Load(); controller != nil {
		result.controllerOutput = "\nThe controller's last output:\n" + controller.LastOutput()
	}
	markStaleWrites(result.writes, r.judge.Snapshot())
	if result.definitions, err = c.definitions(ctx); err != nil {
		return nil, err
	}
	result.cost = time.Since(start)
	return result, nil
}

func (r *run) stop(cancel context.CancelFunc) {
	r.mu.Lock()
	cancel() // under the lock, so that no fault starts after the wait
	r.mu.Unlock()
	r.faults.Wait()
	if controller := r.controller.Swap(nil); controller != nil {
		controller.kill()
	}
}

// prepare does all that comes before the controller's start.
func (r *run) prepare() (err error) {
	if err := r.advanceVersions(r.ctx, r.skipVersions); err != nil {
		return err
	}
	r.history = newHistory(r.ctx, r.client, r.options.Ignore)
	r.traffic = newTraffic(r.history, r.plane.Tokens, r.options.Ignore)
	r.proxy, err = r.startProxy(func(next http.RoundTripper) http.RoundTripper {
		r.traffic.next = next
		return r.traffic
	})
	if err != nil {
		return err
	}
	if err := r.runSetup(); err != nil {
		return err
	}
	for resource, apiVersion := range r.follow {
		r.history.follow(resource, apiVersion)
	}
	if r.options.ControllerManager {
		if err := r.runManager(); err != nil {
			return err
		}
	}
	var throughTap access
	if r.judge, throughTap, err = r.startTap(r.proxy.URL); err != nil {
		return err
	}
	r.controllerEnv, _, err = commandEnvironment(filepath.Join(r.dir, "controller"), throughTap)
	return err
}

func (r *run) shell(name string, env []string, command string) (*process, error) {
	return startProcess(filepath.Join(r.dir, name+".log"), env, "/bin/sh", "-c", command)
}

// runCommand waits for a command to exit, and reports whether it did within the limit. What it leaves
// running in the background ends with the run.
func (r *run) runCommand(name string, env []string, command string, limit time.Duration) (*process, bool, error) {
	p, err := r.shell(name, env, command)
	if err != nil {
		return nil, false, err
	}
	r.onClose(p.kill)
	exited, err := r.await(limit, func() bool { return !p.Running() })
	return p, exited, err
}

func (r *run) runSetup() error {
	if r.options.Setup == "" {
		return nil
	}
	env, _, err := commandEnvironment(filepath.Join(r.dir, "setup"), r.access(byDrill, r.plane.URL))
	if err != nil {
		return err
	}
	setup, exited, err := r.runCommand("setup", env, r.options.Setup, r.options.commandLimit())
	switch {
	case err != nil:
		return err
	case !exited:
		return fmt.Errorf("--setup still ran after %s. Its last output:\n%s", r.options.commandLimit(), setup.LastOutput())
	case !setup.succeeded():
		return fmt.Errorf("--setup failed with %s", setup.ending())
	}
	// A CRD that is never served is for the controller to complain of.
	_, err = r.await(watchPatience, func() bool {
		served, err := r.definitions(r.ctx)
		return err == nil && !slices.Contains(slices.Collect(maps.Values(served)), false)
	})
	return err
}

func (r *run) runManager() error {
	manager, err := r.startManager(r.proxy.URL)
	if err != nil {
		return err
	}
	watches := fault.Match{Client: r.access(byKubernetes, ""), Resource: "pods"}
	started, err := r.await(r.options.Timeout, func() bool {
		return !manager.Running() || r.proxy.Watches(watches) > 0 && time.Since(r.traffic.lastRequestBy(byKubernetes)) > startCalm
	})
	if err == nil && (!started || !manager.Running()) {
		return fmt.Errorf("kube-controller-manager did not start. Its last output:\n%s", manager.LastOutput())
	}
	return err
}

func (r *run) playWorkload() error {
	r.began = time.Now() // in case the run ends before the workload starts
	if r.trial != nil {
		r.arm()
	}
	env := r.controllerEnv
	if !r.options.isSuite() {
		if err := r.startController(); err != nil {
			return err
		}
		var err error
		if env, _, err = commandEnvironment(filepath.Join(r.dir, "workload"), r.access(byWorkload, r.proxy.URL)); err != nil {
			return err
		}
	}

	r.began = time.Now()
	workload, exited, err := r.runCommand("workload", env, r.options.Workload, r.workloadLimit)
	r.workloadEnded = time.Now()
	switch {
	case err != nil:
		return err
	case !exited:
		return &failure{WorkloadFailed, fmt.Sprintf("The workload still ran after %s. Its last output:\n%s", r.workloadLimit.Round(time.Second), workload.LastOutput())}
	case !workload.succeeded():
		return &failure{WorkloadFailed, "The workload failed with " + workload.ending()}
	case r.options.isSuite() && r.traffic.lastRequestBy(byController).IsZero():
		return fmt.Errorf("the test suite never connected: it has to use KUBECONFIG, and go test needs -count=1. Its last output:\n%s", workload.LastOutput())
	case r.options.isSuite():
		return r.sleep(startCalm) // for the tap to judge the last writes
	}

	if r.trial != nil && r.trial.fault == Rewind {
		if err := r.awaitQuiet(nil); err != nil {
			return err
		}
		r.goFault(r.rewind)
	}
	return r.awaitQuiet(r.isOver)
}

// startController returns when the controller has opened its watches.
func (r *run) startController() error {
	began := time.Now()
	controller, err := r.shell("controller", r.controllerEnv, r.options.Controller)
	if err != nil {
		return err
	}
	r.controller.Store(controller)
	connected, err := r.await(r.options.Timeout, func() bool { return r.traffic.lastRequestBy(byController).After(began) })
	if err != nil {
		return err
	}
	if !connected {
		return fmt.Errorf("the controller did not connect within %s: it has to use KUBECONFIG. Its last output:\n%s", r.options.Timeout, controller.LastOutput())
	}
	_, err = r.await(watchPatience, func() bool {
		last := r.traffic.lastWatchOf(view.Resource{})
		return last.After(began) && time.Since(last) > startCalm
	})
	return err
}

// killController also removes its leader locks, so that the next process need not wait for them to expire.
func (r *run) killController() {
	if controller := r.controller.Swap(nil); controller != nil {
		controller.kill()
	}
	for _, path := range r.traffic.takeLocks() {
		_, _ = kube.JSON[struct{}](r.ctx, r.client, kube.Request{Method: http.MethodDelete, Path: path}) // it may be gone
	}
}

// awaitQuiet waits until nothing has changed for a while, and isOver, if it is given, agrees.
func (r *run) awaitQuiet(isOver func(*record, time.Duration) bool) error {
	deadline := time.Now().Add(r.options.Timeout)
	for {
		if err := r.sleep(2 * pollInterval); err != nil {
			return err
		}
		if r.faultsUnderWay.Load() > 0 {
			deadline = time.Now().Add(r.options.Timeout)
			continue
		}
		last := r.history.lastActivity()
		if last.at.After(deadline) {
			return &failure{NeverQuiet, fmt.Sprintf("The cluster was still changing %s after the workload had ended. The last change was %s.", r.options.Timeout, last)}
		}
		still := r.stillSince(last.at)
		if still >= r.quiet && (isOver == nil || isOver(r.soFar(), still)) {
			return nil
		}
	}
}

// stillSince returns for how long the controller has had nothing new to react to.
func (r *run) stillSince(lastChange time.Time) time.Duration {
	if r.trial != nil && r.trial.fault == Lag {
		lastChange = lastChange.Add(r.trial.delay)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(time.Since(lastChange), time.Since(r.workloadEnded), time.Since(r.faultEnded))
}

// await polls a condition, and reports whether it held within the limit. It fails if the run cannot go on.
func (r *run) await(limit time.Duration, holds func() bool) (bool, error) {
	for deadline := time.Now().Add(limit); ; time.Sleep(pollInterval) {
		if err := r.check(); err != nil {
			return false, err
		}
		if holds() {
			return true, nil
		}
		if time.Now().After(deadline) {
			return false, nil
		}
	}
}

func (r *run) sleep(d time.Duration) error {
	_, err := r.await(d, func() bool { return false })
	return err
}

func (r *run) check() error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	// A fault takes the controller away before it kills it, hence the second look.
	if controller := r.controller.Load(); controller != nil && !controller.Running() && controller == r.controller.Load() {
		return &failure{ControllerExited, "The controller exited with " + controller.ending()}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.faultErr
}

// soFar copies what has happened until now.
func (r *run) soFar() *record {
	result := &record{watched: map[view.Resource]bool{}, began: r.began, workloadEnded: r.workloadEnded, ended: time.Now()}
	r.traffic.mu.Lock()
	result.writes = slices.Clone(r.traffic.writes)
	result.refusals = slices.Clone(r.traffic.refusals)
	for resource := range r.traffic.lastWatch {
		result.watched[resource] = true
	}
	r.traffic.mu.Unlock()

	r.history.mu.Lock()
	result.changes = slices.Clone(r.history.changes)
	result.followed = maps.Clone(r.history.followed)
	r.history.mu.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	result.fault = r.injected
	return result
}
