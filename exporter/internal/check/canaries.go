package check

import (
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// canaryPatience bounds the wait for a canary that can be written but not watched.
const canaryPatience = 15 * time.Second

// Canaries is the view.Observer that notes each subject's first canary. On an idle resource it is
// the only change that can show a stall, so a verdict from before it is not the answer.
type Canaries struct {
	view.Observers // none: it ignores all but CanaryLag

	mu     sync.Mutex
	seen   map[string]time.Time // by subject; zero until the shadow has seen the canary
	giveUp time.Time
}

// NewCanaries awaits a canary for each of the subjects that has one.
func NewCanaries(subjects []spec.Subject) *Canaries {
	c := &Canaries{seen: map[string]time.Time{}, giveUp: time.Now().Add(canaryPatience)}
	for _, s := range subjects {
		if s.Canary != nil {
			c.seen[s.Name] = time.Time{}
		}
	}
	return c
}

// CanaryLag implements view.Observer.
func (c *Canaries) CanaryLag(id view.ID, _ time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id.Stage == view.StageShadow && c.seen[id.Subject].IsZero() {
		c.seen[id.Subject] = time.Now()
	}
}

// predates reports whether the result's evidence is too old to reflect the subject's canary.
func (c *Canaries) predates(r *view.Result, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen, awaited := c.seen[r.Subject]
	// The canary has a shadow of its own, which may run a little ahead of the resource's.
	return awaited && now.Before(c.giveUp) && (seen.IsZero() || r.AsOf.Before(seen.Add(quiet)))
}
