// Package leader follows a subject's Lease, to tell a standby replica from a stale one, and to notice
// when no replica leads.
package leader

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/named"
)

// Follower polls one Lease. Polling needs only the right to get it, which every replica has.
type Follower struct {
	lease      spec.Lease
	identities []string
	// searching is true if the Lease has no name, and is to be told by its holder.
	searching bool
	object    named.Object // only the polling uses it
	directory *Directory
	stop      func()

	mu     sync.Mutex
	key    string // "namespace/name"
	term   term
	polled bool
	err    error
	// believed is true once there is evidence that a guessed Lease is the subject's.
	believed bool
	renewed  time.Time
}

// State is what the Lease says of the subject.
type State struct {
	// Leader is nil while nothing ties a guessed Lease to the subject.
	Leader *view.Leader
	// Pending is true until a guessed Lease has been watched for long enough to tell whether it is alive.
	Pending bool
	// Abandoned is true if a guessed Lease has lapsed, and the subject has done nothing since. Either
	// the subject is dead, or it is idle and the Lease is left over.
	Abandoned bool
	// Err says why the subject's Lease cannot be read.
	Err error
}

// Tenure is what the Lease shows of the replicas' activity.
type Tenure struct {
	// Renewed is when the subject last renewed it, or zero.
	Renewed time.Time
	// Ours is true while this replica holds it and renews it, and HeldByOther while another one does. Both
	// are false if this replica's name is not known.
	Ours, HeldByOther bool
}

// Start begins to poll. identities are the names under which this replica may hold the Lease. directory is
// nil if the Lease is to be read by itself.
func Start(client *kube.Client, directory *Directory, settings spec.Lease, identities []string, limit time.Duration) *Follower {
	f := &Follower{lease: settings, identities: identities, searching: settings.Name == ""}
	f.object = named.Object{
		Scope: kube.Scope{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: settings.Namespace},
		Name:  settings.Name,
	}
	if settings.AnyNamespace {
		f.object.SearchEvery = limit
	} else if !f.searching {
		f.directory = directory
	}
	f.stop = pace.Go(func(ctx context.Context) { f.run(ctx, client, limit) })
	return f
}

func (f *Follower) run(ctx context.Context, client *kube.Client, limit time.Duration) {
	for pause := time.Duration(0); pace.Sleep(ctx, pause, nil); {
		r, at, err := f.readShared(ctx, client, pause)
		f.take(r, err, at, limit)
		if f.searching && named.IsOutOfReach(err) {
			pause = searchPause(pause, err, limit)
		} else {
			pause = f.interval(limit)
		}
	}
}

// readShared also returns the time of the reading, which may be up to maxAge ago.
func (f *Follower) readShared(ctx context.Context, client *kube.Client, maxAge time.Duration) (record, time.Time, error) {
	if f.directory != nil {
		r, at, err := f.directory.get(ctx, client, f.object.Key(), maxAge)
		if !errors.Is(err, errNoDirectory) {
			return r, at, err
		}
	}
	r, err := f.read(ctx, client)
	return r, time.Now(), err
}

func (f *Follower) read(ctx context.Context, client *kube.Client) (record, error) {
	f.mu.Lock()
	inUse := f.term.live() && f.isOfOurWorkload(f.term.last.Holder)
	f.mu.Unlock()
	if f.searching && !inUse {
		return f.find(ctx, client)
	}
	reply, err := named.Get[lease](ctx, client, &f.object)
	return reply.Spec, err
}

// interval is short until the first renewal is seen, since the subject is not fresh before that.
func (f *Follower) interval(limit time.Duration) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !f.term.unchanged.IsZero() && !f.term.known():
		return pace.Around(time.Second)
	case f.searching:
		return pace.Around(min(limit/3, 20*time.Second)) // no standby's verdict waits for it
	default:
		return pace.Around(min(limit/6, 10*time.Second))
	}
}

func (f *Follower) take(r record, err error, at time.Time, limit time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.polled = true
	f.err = err
	f.key = f.object.Key()
	// A Lease that does not exist has no holder.
	if err != nil && kube.Code(err) != http.StatusNotFound {
		f.term.lose(at, limit)
		return
	}
	f.term.observe(r, at)
	ofThisWorkload := len(f.identities) == 0 || slices.ContainsFunc(f.identities, func(pod string) bool { return isSibling(pod, r.Holder) })
	if r.Renewed != "" && (!f.lease.Guessed || ofThisWorkload || f.isOfOurWorkload(r.Holder)) {
		f.renewed = f.term.lastRenewal()
	}
	if f.isOurs(r.Holder) || r.Holder != "" && f.term.live() && ofThisWorkload {
		f.believed = true
	}
}

// Close stops polling.
func (f *Follower) Close() { f.stop() }

// State says who leads. lastActive is when the subject last wrote a status, by the API server's clock.
func (f *Follower) State(lastActive time.Time) State {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := &f.term
	// A subject that works on without this Lease has another, or none.
	outlived := !lastActive.IsZero() && !t.live() && t.last.lapsedBefore(lastActive)
	if outlived && t.expired() {
		f.believed = false
	}
	if f.searching {
		// A pod can hold a Lease for other ends than to lead, so one that we found is only a sign of life.
		if t.last.Holder == "" || f.err != nil {
			return State{}
		}
		return f.guessedState(outlived)
	}
	if f.lease.Guessed && !f.believed {
		return f.guessedState(outlived)
	}
	leader := &view.Leader{Lease: f.key, Holder: t.last.Holder, Known: t.known(), Live: t.live()}
	leader.Standby = leader.Holder != "" && !t.expired() && len(f.identities) > 0 && !f.isOurs(leader.Holder)
	if f.err != nil {
		return State{Leader: leader, Err: f.readError()}
	}
	return State{Leader: leader}
}

// Tenure says when the Lease was last renewed, and by whom.
func (f *Follower) Tenure() Tenure {
	f.mu.Lock()
	defer f.mu.Unlock()
	holder := f.term.last.Holder
	held := holder != "" && f.term.live() && len(f.identities) > 0
	return Tenure{Renewed: f.renewed, Ours: held && f.isOurs(holder), HeldByOther: held && !f.isOurs(holder)}
}

// guessedState is that of a Lease which nothing ties to the subject yet.
func (f *Follower) guessedState(outlived bool) State {
	switch code := kube.Code(f.err); {
	case f.err == nil:
		return State{Pending: !f.polled || !outlived && !f.term.known(), Abandoned: !outlived && f.term.expired()}
	case code == http.StatusNotFound:
		return State{}
	case !named.IsOutOfReach(f.err):
		return State{Pending: true} // a failed reading is no sign that there is no Lease
	case len(f.identities) > 0:
		return State{} // a sidecar shares the subject's rights, so the subject does not use it
	default:
		return State{Err: f.readError()}
	}
}

func (f *Follower) readError() error {
	return fmt.Errorf("read the Lease %s: %w", f.key, f.err)
}

func (f *Follower) isOurs(holder string) bool {
	return slices.ContainsFunc(f.identities, func(identity string) bool { return holds(identity, holder) })
}
