package drill

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/testbed/fault"
)

// Fault is something that Kubernetes may do to any controller.
type Fault string

// The faults.
const (
	Lag        Fault = "lag"
	Skip       Fault = "skip"
	Rewind     Fault = "rewind"
	Crash      Fault = "crash"
	Definition Fault = "definition"
)

// Faults lists every fault.
func Faults() []Fault { return []Fault{Lag, Skip, Rewind, Crash, Definition} }

// arm sets up the trial's fault before the controller starts. A rewind comes only after the workload.
func (r *run) arm() {
	switch at := r.trial.at.moment; r.trial.fault {
	case Lag:
		r.lag()
	case Skip:
		r.traffic.setTrigger(trigger{at: at, before: r.skip})
	case Crash:
		r.traffic.setTrigger(trigger{at: at, after: r.crash})
	case Definition:
		r.traffic.setTrigger(trigger{at: at, before: r.redefine})
	}
}

// requests selects the controller's requests for the trial's resource, and of those the ones that also accepts.
func (r *run) requests(also func(fault.Request) bool) fault.Match {
	return fault.Match{Client: r.access(byController, ""), Where: func(request fault.Request) bool {
		return kube.ParseRequest(http.MethodGet, request.URL).GroupResource() == r.trial.resource && (also == nil || also(request))
	}}
}

func (r *run) note(what injected) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.injected = what
}

// goFault plays the rest of a fault in the background. The run does not end meanwhile.
func (r *run) goFault(rest func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	r.faultsUnderWay.Add(1)
	r.faults.Go(func() {
		defer r.faultsUnderWay.Add(-1)
		err := rest()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.faultEnded = time.Now()
		r.faultErr = err
	})
}

// awaitNewWatch gives the controller time to watch the resource again. One that does not shows it in the end state.
func (r *run) awaitNewWatch(since time.Time) error {
	_, err := r.await(watchPatience, func() bool { return r.traffic.lastWatchOf(r.trial.resource).After(since) })
	return err
}

func (r *run) lag() {
	delay := r.trial.delay
	r.proxy.Lag(r.requests(nil), delay)
	r.note(injected{
		story:        fmt.Sprintf("Every event of %s reached the controller %s late.", r.trial.resource, delay),
		began:        time.Now(),
		held:         delay,
		reachedCache: func(c change) time.Time { return c.at.Add(delay) },
	})
}

func (r *run) skip(write) {
	watches := r.requests(nil)
	lift := r.proxy.StallAll(watches)
	began := time.Now()
	what := injected{
		story: fmt.Sprintf("The controller's watch of %s was held for %s from just before %s. Then it expired, and the controller had to list again.",
			r.trial.resource, r.trial.delay.Round(100*time.Millisecond), r.trial.describeMoment()),
		began: began,
		held:  r.trial.delay,
	}
	heldUntil := func(end time.Time) func(change) time.Time {
		return func(c change) time.Time {
			if c.at.After(began) && c.at.Before(end) {
				return end
			}
			return c.at
		}
	}
	what.reachedCache = heldUntil(began.Add(r.trial.delay))
	r.note(what)
	r.goFault(func() error {
		if err := r.sleep(r.trial.delay); err != nil {
			return err
		}
		expired := time.Now()
		r.proxy.Expire(watches)
		lift()
		err := r.awaitNewWatch(expired)
		what.reachedCache = heldUntil(time.Now())
		r.note(what)
		return err
	})
}

func (r *run) crash(w write) {
	r.killController()
	r.note(injected{
		story: fmt.Sprintf("The controller was killed once its %s was stored, before it had the answer. Then it was started again.", w),
		began: time.Now(),
	})
	r.goFault(r.startController)
}

// redefine lets the write go on once the edit has ended the watches, so that it falls between two of them.
func (r *run) redefine(write) {
	began := time.Now()
	oldWatches := r.requests(func(request fault.Request) bool { return request.At.Before(began) })
	if r.editDefinition(r.ctx, r.trial.resource.String()) != nil {
		return // the CRD is not installed yet, and the trial counts as not played
	}
	_, _ = r.await(watchPatience, func() bool { return r.proxy.Watches(oldWatches) == 0 }) // the run fails by itself
	r.note(injected{
		story: fmt.Sprintf("The CRD %s was edited just before %s, which ended its watches.", r.trial.resource, r.trial.describeMoment()),
		began: began,
		held:  time.Since(began),
	})
	r.goFault(func() error { return r.awaitNewWatch(began) })
}

// rewind restarts the controller onto the state before the trial's write. Only a list with resourceVersion=0
// may be answered from the past. A streaming list is refused, as by a server that has none, so that client-go
// falls back to such a list.
func (r *run) rewind() error {
	soFar := r.soFar()
	i := slices.IndexFunc(soFar.writes, func(w write) bool { return w.moment == r.trial.at.moment })
	if i < 0 {
		return nil
	}
	past := soFar.writes[i].versionBefore
	r.killController()

	began := time.Now()
	acceptsPast := func(request fault.Request) bool {
		return request.Verb == "list" && request.At.After(began) && request.URL.Query().Get("resourceVersion") == "0"
	}
	defer r.proxy.ReplayList(r.requests(func(request fault.Request) bool {
		return acceptsPast(request) || request.URL.Query().Has("sendInitialEvents")
	}), fmt.Sprint(past))()
	liftStall := r.proxy.StallAll(r.requests(nil))
	defer liftStall()
	what := injected{
		story: fmt.Sprintf("After the workload the controller was restarted. Its list of %s showed them as they were just before %s, and its watch then caught up.",
			r.trial.resource, r.trial.describeMoment()),
		began: began,
	}
	r.note(what)
	if err := r.startController(); err != nil {
		return err
	}
	if err := r.awaitNewWatch(began); err != nil {
		return err
	}
	if len(r.proxy.Requests(r.requests(acceptsPast))) == 0 {
		what.story = "After the workload the controller was restarted."
		what.impossible = "its lists ask for the current state, so it was only restarted"
		r.note(what)
		return nil
	}
	if err := r.sleep(r.trial.delay / 2); err != nil {
		return err
	}

	// The watch catches up one event at a time, so that the controller acts on each state on the way.
	backlog := slices.DeleteFunc(r.soFar().changes, func(c change) bool { return c.resource != r.trial.resource || c.version <= past })
	gap := min(r.trial.delay/time.Duration(len(backlog)+1), r.trial.delay/10)
	defer r.proxy.Pace(r.requests(nil), gap)()
	released := time.Now()
	liftStall()
	catchUp := gap * time.Duration(len(backlog))
	what.held = r.trial.delay/2 + catchUp
	what.reachedCache = func(c change) time.Time {
		if place := slices.IndexFunc(backlog, func(late change) bool { return late.version == c.version }); place >= 0 {
			return released.Add(gap * time.Duration(place))
		}
		return c.at
	}
	r.note(what)
	return r.sleep(catchUp)
}
