// Package shadow keeps the reference: our own copy of the keys, UIDs and versions in one scope. It
// never takes a quiet watch for a healthy one, and proves itself current by asking.
package shadow

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/memory"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/fights"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// Pool shares one shadow among all who need the same scope.
type Pool struct {
	// Memory, if set before the first Acquire, says which scopes there is room for.
	Memory *memory.Budget

	// Fights is given every event of every shadow.
	Fights fights.Detector

	client   *kube.Client
	log      *slog.Logger
	listed   pace.Waker
	pauses   pauseDetector
	wasReady atomic.Bool // the API server has been seen past its start

	lists, watches, reads limiter
	checks                atomic.Int64 // verifications under way
	largeEvents           wire.Allowance

	mu      sync.Mutex
	shadows map[kube.Scope]*Shadow
}

// NewPool makes an empty pool. It wakes listed whenever a shadow completes a list.
func NewPool(client *kube.Client, log *slog.Logger, listed pace.Waker) *Pool {
	return &Pool{
		client: client, log: log, listed: listed, shadows: map[kube.Scope]*Shadow{}, largeEvents: wire.Allowance{Limit: eventBytes},
		lists: make(limiter, listsAtOnce), watches: make(limiter, watchesAtOnce), reads: make(limiter, readsAtOnce),
	}
}

// Need is what one user asks of a shadow. The strictest of its users' needs applies.
type Need struct {
	// Limit is the staleness limit, from which the pace of verification follows.
	Limit time.Duration
	// Audit is the time between two sampled GETs; zero asks for none.
	Audit time.Duration
	// Follower and Inspector may be nil. They are called as if by Shadow.Do.
	Follower  ledger.Follower
	Inspector Inspector
	// Health, if set, is told in the same way of each verification and failure, in place of the log.
	Health func(verified time.Time, err error)
}

// Inspector reads whole objects as they pass. A shadow with none watches only metadata.
type Inspector interface {
	BeginList()
	// Inspect gets an object's JSON, which it must not keep, or nil if the object is gone.
	Inspect(key string, object []byte, stamp ledger.Stamp)
	EndList()
}

// Handle is one user's hold on a shadow.
type Handle struct {
	*Shadow
	need Need
}

// Acquire returns the scope's shadow, and starts it if need be.
func (p *Pool) Acquire(scope kube.Scope, need Need) *Handle {
	scope = scope.Canonical()
	p.mu.Lock()
	defer p.mu.Unlock()
	s, running := p.shadows[scope]
	if !running {
		s = newShadow(p, scope)
		if need.Health != nil {
			s.log = slog.New(slog.DiscardHandler)
		}
		p.shadows[scope] = s
	}
	h := &Handle{Shadow: s, need: need}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handles = append(s.handles, h)
	if need.Follower != nil {
		s.ref.Follow(need.Follower, time.Now())
	}
	if need.Inspector != nil {
		s.relist() // we keep no content, so it has to be fetched again
	}
	if running {
		s.verifying.Wake() // the limit may be tighter
	} else {
		s.claim = p.Memory.Claim(scope, s.budgeting.Wake)
		s.ref.Full = s.claim.ShedIfFull
		if s.claim.WhyShed() != "" {
			s.forget()
		}
		s.budgeting.Start(0, s.followBudget)
	}
	return h
}

// SetLimit changes the user's staleness limit.
func (h *Handle) SetLimit(limit time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if limit != h.need.Limit {
		h.need.Limit = limit
		h.verifying.Wake()
	}
}

// Release gives up the hold, and stops the shadow if it was the last. It does not wait.
func (h *Handle) Release() {
	p, s := h.pool, h.Shadow
	p.mu.Lock()
	defer p.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.handles, h) {
		return
	}
	s.ref.Unfollow(h.need.Follower)
	isThis := func(other *Handle) bool { return other == h }
	s.handles = slices.DeleteFunc(s.handles, isThis)
	s.inspecting = slices.DeleteFunc(s.inspecting, isThis)
	if len(s.handles) == 0 {
		delete(p.shadows, s.scope)
		s.fights.Close()
		go s.stop()
	}
}

// serverIsStarting asks only until the API server has once been ready. Later starts follow an outage.
func (p *Pool) serverIsStarting(ctx context.Context) bool {
	if !p.wasReady.Load() && !p.client.IsStarting(ctx) {
		p.wasReady.Store(true)
	}
	return !p.wasReady.Load()
}

// countAudited counts the shadows in which the audit has something to read, up to maxSharing. Among thousands
// it looks at a sample, so that the time does not grow with the square of their number.
func (p *Pool) countAudited() (count int) {
	const sample = 20 * maxSharing
	p.mu.Lock()
	defer p.mu.Unlock()
	looked := 0
	for _, s := range p.shadows {
		looked++
		if count == maxSharing || looked > sample {
			return maxSharing
		}
		s.Do(func() {
			if s.auditInterval() > 0 && s.ref.Objects().Len() > 0 {
				count++
			}
		})
	}
	return count
}
