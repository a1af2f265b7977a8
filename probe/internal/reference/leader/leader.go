// Package leader follows a subject's Lease, to tell a standby replica from a stale one, and to notice
// when no replica leads.
package leader

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// takeover is the time that a standby gets to acquire a Lease that has expired or was released.
const takeover = 5 * time.Second

type lease struct {
	Spec record `json:"spec"`
}

type record struct {
	Holder  string `json:"holderIdentity"`
	Seconds int32  `json:"leaseDurationSeconds"`
	// Renewed is only compared with itself: the holder's clock is not ours.
	Renewed string `json:"renewTime"`
}

// term is what successive readings of a Lease add up to.
type term struct {
	last      record
	unchanged time.Time // since when; zero before the first reading
	read      time.Time
	renewed   bool // we have seen it change
}

func (t *term) observe(r record, at time.Time) {
	if t.unchanged.IsZero() || r != t.last {
		t.renewed = !t.unchanged.IsZero()
		t.unchanged = at
	}
	t.last = r
	t.read = at
}

// lose takes a failed reading. Nobody can renew during an outage, so the count starts again after
// it. The holder is believed for a while, but must not keep a replica on standby for ever.
func (t *term) lose(at time.Time, believe time.Duration) {
	t.unchanged = time.Time{}
	t.renewed = false
	if at.Sub(t.read) > believe {
		t.last = record{}
	}
}

func (t *term) expired() bool {
	life := takeover
	if t.last.Holder != "" {
		life += time.Duration(t.last.Seconds) * time.Second
	}
	return !t.unchanged.IsZero() && t.read.Sub(t.unchanged) > life
}

// Follower polls one Lease. Polling needs only the right to get it, which every replica has.
type Follower struct {
	lease      spec.Lease
	identities []string
	stop       func()

	mu   sync.Mutex
	term term
	err  error
}

// Start begins to poll. identities are the names under which this replica may hold the Lease.
func Start(client *kube.Client, settings spec.Lease, identities []string, limit time.Duration) *Follower {
	f := &Follower{lease: settings, identities: identities}
	scope := kube.Scope{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: settings.Namespace}
	f.stop = pace.Go(func(ctx context.Context) {
		wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
			call, cancel := context.WithTimeout(ctx, 5*time.Second)
			reply, err := kube.JSON[lease](call, client, kube.Request{Path: scope.Path() + "/" + settings.Name})
			cancel()
			f.mu.Lock()
			f.err = err
			if err == nil {
				f.term.observe(reply.Spec, time.Now())
			} else {
				f.term.lose(time.Now(), limit)
			}
			f.mu.Unlock()
		}, min(limit/6, 10*time.Second)*9/10, 0.2, true)
	})
	return f
}

// Close stops polling.
func (f *Follower) Close() { f.stop() }

// State says who leads, with the reason if the Lease cannot be read.
func (f *Follower) State() (view.Leader, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := &f.term
	state := view.Leader{Lease: kube.Key(f.lease.Namespace, f.lease.Name), Holder: t.last.Holder}
	state.Known = t.renewed || t.expired()
	state.Live = t.renewed && !t.expired()
	state.Standby = state.Holder != "" && !t.expired() && len(f.identities) > 0 && !f.isOurs(state.Holder)
	if f.err != nil {
		return state, fmt.Errorf("read the Lease %s: %w", state.Lease, f.err)
	}
	return state, nil
}

func (f *Follower) isOurs(holder string) bool {
	for _, identity := range f.identities {
		if rest, ok := strings.CutPrefix(holder, identity); ok && (rest == "" || rest[0] == '_' || rest[0] == '-') {
			return true
		}
	}
	return false
}
