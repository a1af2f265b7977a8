package memory

import (
	"github.com/stalewatch/stalewatch/internal/kube"
)

// Claim is a shadow's hold on memory for its scope. A nil Claim is never shed.
type Claim struct {
	budget  *Budget
	account *account
	changed func()
}

// Claim begins the hold, which replaces any earlier one on the scope. The scope is shed from the start if
// there is no memory for one more. changed is called when it is shed or taken back, and must neither wait nor
// use the budget.
func (b *Budget) Claim(scope kube.Scope, changed func()) *Claim {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.account(scope)
	a.claim = &Claim{budget: b, account: a, changed: changed}
	if a.isShed() {
		return a.claim
	}
	b.promise(a, scopeBytes)
	if len(b.scopes) > keptScopes {
		if expected := b.inUse() + b.promised; expected > b.share(smallFitAt) {
			b.shedOne(a, expected)
		}
	}
	return a.claim
}

func (c *Claim) notify() {
	if c != nil {
		c.changed()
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
	c.budget.shedIfNeeded(c.account)
}

// Listed says that a list has ended, well or not, and left so many objects. What the scope costs now shows
// in the memory in use. Thousands that start together can each prove larger than was allowed for, so each
// first list is a moment to check that the others still fit.
func (c *Claim) Listed(objects int) {
	if c == nil {
		return
	}
	b, a := c.budget, c.account
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.isShed() {
		return
	}
	a.held = objects
	if a.promised > 0 && objects < Step {
		b.shedUnstarted()
	}
	b.promise(a, 0)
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

// WantsCount reports whether the scope is shed for its size, so that it matters how large it is now.
func (c *Claim) WantsCount() bool {
	if c == nil {
		return false
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	return c.account.isShed() && c.account.objects >= Step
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
		c.budget.promise(c.account, 0)
	}
}
