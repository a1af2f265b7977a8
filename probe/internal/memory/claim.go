package memory

import (
	"context"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// Claim is a shadow's hold on memory for its scope. A nil Claim is never shed.
type Claim struct {
	budget  *Budget
	account *account
	changed pace.Bell
}

// Claim begins the hold, which replaces any earlier one on the scope.
func (b *Budget) Claim(scope kube.Scope) *Claim {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &Claim{budget: b, account: b.account(scope), changed: pace.NewBell()}
	c.account.claim = c
	return c
}

func (c *Claim) notify() {
	if c != nil {
		c.changed.Ring()
	}
}

// Holds says how many objects the shadow has. It is to be called with no lock held, and can take half a second.
func (c *Claim) Holds(objects, keyLength int) {
	if c == nil {
		return
	}
	c.budget.mu.Lock()
	c.account.held = objects
	c.account.noteKey(keyLength)
	c.budget.mu.Unlock()
	c.budget.makeRoom(c.account)
}

// ShedIfFull sheds the claim's own scope if too much memory is in use, and reports whether it is shed.
// Unlike Holds it does not wait.
func (c *Claim) ShedIfFull() bool {
	if c == nil {
		return false
	}
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if used := b.inUse(); !c.account.isShed() && used > b.share(shedAt) {
		b.shedOne(c.account, used)
	}
	return c.account.isShed()
}

// Counted says how many objects the API server has in a scope that is shed.
func (c *Claim) Counted(objects int) {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.account.objects = objects
	c.account.counted = true
}

// WhyShed is Budget.WhyShed for the claim's scope.
func (c *Claim) WhyShed() string {
	if c == nil {
		return ""
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	return c.account.reason
}

// Await returns once the scope is shed, or is not, or ctx has ended.
func (c *Claim) Await(ctx context.Context, shed bool) {
	var changed pace.Bell
	if c != nil {
		changed = c.changed
	}
	for ctx.Err() == nil && (c.WhyShed() != "") != shed {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Release ends the hold.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	if c.account.claim == c {
		c.account.claim = nil
		c.account.held = 0
	}
}
