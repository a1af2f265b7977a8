package memory

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// makeRoom sheds scopes if too much memory is in use. grower, if not nil, is the scope that asks.
func (b *Budget) makeRoom(grower *account) {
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
	if b.goLimit == unlimited || (grower != nil && grower.isShed()) || b.inUse() <= b.share(shedAt) {
		return 0, false
	}
	return letGoTime - time.Since(b.lastShed), len(b.largestFirst()) > 0
}

func (b *Budget) share(part float64) int64 { return int64(part * float64(b.goLimit)) }

func (b *Budget) largestFirst() []*account {
	all := slices.DeleteFunc(slices.Collect(maps.Values(b.scopes)), func(a *account) bool { return a.isShed() || a.size() < Step })
	slices.SortFunc(all, func(x, y *account) int { return y.size() - x.size() })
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

func (b *Budget) shedOne(a *account, used int64) {
	a.objects = a.size()
	a.counted = false
	a.held = 0
	a.listed = 0
	a.shedAt = time.Now()
	a.wait = min(max(2*a.wait, shortestWait), longestWait)
	b.lastShed = a.shedAt
	a.reason = b.explain(a, used)
	b.log.Warn("Too little memory: a scope is no longer judged", "resource", a.scope.GroupResource().String(),
		"namespace", a.scope.Namespace, "objects", a.objects, "limit_mib", limitFor(b.goLimit)/mebibyte)
	a.claim.notify()
}

// explain names the limit at which everything in use, and more besides, would fit.
func (b *Budget) explain(a *account, total int64) string {
	const step = 32 * mebibyte
	enough := max(limitFor(int64(float64(total)/fitAt)), limitFor(b.goLimit))/step*step + step
	if !a.counted {
		return fmt.Sprintf("%d objects or more do not fit in a memory limit of %d MiB; it takes at least %d MiB",
			a.objects, limitFor(b.goLimit)/mebibyte, enough/mebibyte)
	}
	return fmt.Sprintf("%d objects do not fit in a memory limit of %d MiB; %d MiB would do",
		a.objects, limitFor(b.goLimit)/mebibyte, enough/mebibyte)
}

// reviewShed takes back at most one scope, since it takes a while to show in the memory in use.
func (b *Budget) reviewShed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	shed := b.shed()
	used := b.inUse()
	total := used
	for _, a := range shed {
		total += a.need()
	}
	for _, a := range shed {
		a.reason = b.explain(a, total)
	}
	slices.SortFunc(shed, func(x, y *account) int { return x.objects - y.objects })
	if n := slices.IndexFunc(shed, func(a *account) bool { return b.mayReturn(a, used) }); n >= 0 {
		b.takeBack(shed[n])
	}
}

func (b *Budget) mayReturn(a *account, used int64) bool {
	waited := time.Since(a.shedAt)
	if !a.counted && waited >= longestWait {
		return true // only a new list can tell whether the scope has shrunk
	}
	return waited >= a.wait && used+a.need() <= b.share(fitAt)
}

func (b *Budget) takeBack(a *account) {
	a.shedAt = time.Time{}
	a.reason = ""
	b.log.Info("There is room again for a scope", "resource", a.scope.GroupResource().String(), "namespace", a.scope.Namespace)
	a.claim.notify()
}
