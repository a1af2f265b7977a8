package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// shedIfNeeded sheds scopes if too much memory is in use. grower, if not nil, is the scope that asks.
func (b *Budget) shedIfNeeded(grower *account) {
	pause, over := b.isOver(grower)
	if !over {
		return
	}
	time.Sleep(pause)
	b.measuring.Lock()
	defer b.measuring.Unlock()
	if pause, over = b.isOver(grower); !over || pause > 0 {
		return
	}
	b.collect() // much of it may have become garbage since it was measured
	b.shedLargest()
}

// isOver reports whether shedding is called for, and how long the last scope that was shed has left to go.
func (b *Budget) isOver(grower *account) (pause time.Duration, over bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.goLimit == unlimited || (grower != nil && grower.isShed()) {
		return 0, false
	}
	if b.inUse() <= b.share(shedAt) {
		b.overSince = time.Time{}
		return 0, false
	}
	if b.overSince.IsZero() {
		b.overSince = time.Now()
	}
	return letGoTime - time.Since(b.lastShed), len(b.largestFirst()) > 0
}

func (b *Budget) share(part float64) int64 { return int64(part * float64(b.goLimit)) }

// largestFirst lists the scopes that may be shed. Of two that are alike, the later one goes first.
func (b *Budget) largestFirst() []*account {
	lasting := !b.overSince.IsZero() && time.Since(b.overSince) >= burstTime
	all := slices.DeleteFunc(slices.Collect(maps.Values(b.scopes)), func(a *account) bool {
		return a.isShed() || (a.size() < Step && (a.claim == nil || !lasting))
	})
	slices.SortFunc(all, func(x, y *account) int { return cmp.Or(y.size()-x.size(), y.number-x.number) })
	var keptBytes int64
	for kept := 0; len(all) > 0; kept++ {
		smallest := all[len(all)-1]
		keptBytes += scopeBytes + ledger.Footprint(smallest.size(), smallest.keyLength)
		if smallest.size() >= Step || (kept >= keptScopes && keptBytes > b.share(keptShare)) {
			break
		}
		all = all[:len(all)-1]
	}
	return all
}

func (b *Budget) shedLargest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.inUse()
	if used <= b.share(shedAt) {
		return
	}
	for _, a := range b.largestFirst() {
		if used <= b.share(fitAt) {
			return
		}
		b.shedOne(a, used)
		used -= a.need() / 2 // the least that it frees
	}
}

// shedUnstarted sheds small scopes that have yet to finish their first list, until the rest are expected to fit.
// The latest go first. Lists end in any order, and a few scopes shed here and there would leave no view fresh.
func (b *Budget) shedUnstarted() {
	if len(b.scopes) <= keptScopes {
		return
	}
	used := b.inUse()
	fits := func() bool {
		// The promise is for a scope with no objects. One that reads whole objects takes half as much again.
		forScopes := b.promised - b.reserved
		return used+b.promised+forScopes/2 <= b.share(fitAt)
	}
	if fits() {
		return
	}
	unstarted := slices.DeleteFunc(slices.Collect(maps.Values(b.scopes)), func(a *account) bool {
		return a.promised == 0 || a.number <= keptScopes || a.size() >= Step || a.objects >= Step
	})
	slices.SortFunc(unstarted, func(x, y *account) int { return y.number - x.number })
	for _, a := range unstarted {
		if fits() {
			return
		}
		b.shedOne(a, used+b.promised)
	}
}

func (b *Budget) shedOne(a *account, used int64) {
	a.objects = a.size()
	a.counted = a.objects < Step // which is near enough
	b.promise(a, 0)
	a.held = 0
	a.listed = 0
	a.shedAt = time.Now()
	if time.Since(a.takenBackAt) > longestWait {
		a.wait = 0
	}
	a.wait = min(max(2*a.wait, shortestWait), longestWait)
	b.lastShed = a.shedAt
	a.reason = b.explain(a, used)
	a.claim.notify()
	if a.objects < Step {
		b.smallShed++
		return
	}
	b.log.Warn("Too little memory: a scope is no longer judged", "resource", a.scope.GroupResource().String(),
		"namespace", a.scope.Namespace, "objects", a.objects, "limit_mib", limitFor(b.goLimit)/mebibyte)
}

// logSmallScopes writes one line for all of them, since there can be thousands.
func (b *Budget) logSmallScopes() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.smallShed+b.smallBack == 0 || time.Since(b.smallLogged) < shortestWait {
		return
	}
	b.smallLogged = time.Now()
	if b.smallShed > 0 {
		b.log.Warn("Too little memory: small scopes are not judged", "scopes", b.smallShed, "limit_mib", limitFor(b.goLimit)/mebibyte)
	}
	if b.smallBack > 0 {
		b.log.Info("There is enough memory again for small scopes", "scopes", b.smallBack)
	}
	b.smallShed, b.smallBack = 0, 0
}

// explain names the limit at which everything in use, and more besides, would fit.
func (b *Budget) explain(a *account, total int64) string {
	const step = 32 * mebibyte
	enough := max(limitFor(int64(float64(total)/b.fitFor(a))), limitFor(b.goLimit))/step*step + step
	if a.objects < Step {
		return fmt.Sprintf("not all %d scopes fit in a memory limit of %d MiB; they take at least %d MiB",
			len(b.scopes), limitFor(b.goLimit)/mebibyte, enough/mebibyte)
	}
	if !a.counted {
		return fmt.Sprintf("%d objects or more do not fit in a memory limit of %d MiB; it takes at least %d MiB",
			a.objects, limitFor(b.goLimit)/mebibyte, enough/mebibyte)
	}
	return fmt.Sprintf("%d objects do not fit in a memory limit of %d MiB; %d MiB would do",
		a.objects, limitFor(b.goLimit)/mebibyte, enough/mebibyte)
}

// reviewShed takes back the scopes that there is enough memory for, the smallest first.
func (b *Budget) reviewShed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	shed := b.shed()
	used := b.inUse()
	total := used + b.promised
	for _, a := range shed {
		total += a.need()
	}
	slices.SortFunc(shed, func(x, y *account) int { return cmp.Or(x.objects-y.objects, x.number-y.number) })
	smallReason := b.explain(&account{}, total)
	for _, a := range shed {
		a.reason = smallReason
		if a.objects >= Step {
			a.reason = b.explain(a, total)
		}
		if b.mayReturn(a, used+b.promised) {
			b.takeBack(a)
		}
	}
}

// fitFor is the share of the limit within which a scope that is shed has to fit.
func (b *Budget) fitFor(a *account) float64 {
	if a.objects < Step && len(b.scopes) > keptScopes {
		return smallFitAt
	}
	return fitAt
}

func (b *Budget) mayReturn(a *account, used int64) bool {
	waited := time.Since(a.shedAt)
	if !a.counted && waited >= longestWait {
		return true // only a new list can tell whether the scope has shrunk
	}
	return waited >= a.wait && used+a.need() <= b.share(b.fitFor(a))
}

func (b *Budget) takeBack(a *account) {
	a.shedAt = time.Time{}
	a.takenBackAt = time.Now()
	a.reason = ""
	if a.claim != nil {
		b.promise(a, a.need())
		a.claim.notify()
	}
	if a.objects < Step {
		b.smallBack++
		return
	}
	b.log.Info("There is enough memory again for a scope", "resource", a.scope.GroupResource().String(), "namespace", a.scope.Namespace)
}
