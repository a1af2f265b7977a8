// Package memory keeps stalewatch within its memory limit. It goes by what the Go runtime measures, so every
// watch and buffer counts. Near the limit it takes on no further scope, and sheds those with the most objects:
// whoever holds them lets go, and their views are unknown until there is enough memory again.
package memory

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// Scopes are shed beyond shedAt of the Go runtime's limit, which leaves the garbage collector room to
	// work. They are taken back if that would stay within fitAt.
	shedAt, fitAt = 0.86, 0.80
	// smallFitAt takes the place of fitAt for a small scope among many. Each adds to the garbage of every round
	// of judging, and to the requests under way when all change at once.
	smallFitAt = 0.66
	// Step is how many objects a holder takes in between two calls that ask for memory. A scope with fewer is small.
	Step = 512
	// scopeBytes is what a scope costs with no objects: mostly its watch, and the stacks that wait on it.
	scopeBytes = 24 << 10
	// Small scopes are never shed while they are no more than keptScopes, or cost no more than keptShare of the
	// limit. That would free next to nothing, and leave nothing judged.
	keptScopes, keptShare = 100, 0.2
	// burstTime is how long too much may be in use before small scopes are shed. A burst of events or a large
	// scrape passes by itself, and to stop thousands of watches takes memory too.
	burstTime = 5 * time.Second
	// letGoTime is how long holders get to drop a scope, before another is shed.
	letGoTime = 500 * time.Millisecond
	// A scope stays shed for shortestWait at least, and twice as long each further time, unless it had been back for longestWait.
	shortestWait, longestWait = 15 * time.Second, 30 * time.Minute
	// listLife is how long a list is taken to be held, and how long a scope with no claim is remembered.
	listLife       = time.Minute
	reviewInterval = time.Second
	// limitInterval is how often the container's limit is read, since it can be changed in place.
	limitInterval = 5 * time.Second
)

// Budget decides which scopes there is enough memory for. A nil Budget admits all.
type Budget struct {
	log *slog.Logger
	// fromEnvironment is GOMEMLIMIT, and firstContainerLimit the container's limit at the start.
	fromEnvironment, firstContainerLimit int64
	// These are the runtime's, except in tests.
	inUse    func() int64
	collect  func()
	setLimit func(int64) int64
	// containerLimit returns unlimited if there is none.
	containerLimit func() int64

	limit atomic.Int64

	// measuring is held through a garbage collection, so that those who grow wait for its result.
	measuring sync.Mutex

	mu sync.Mutex
	// configured is what SetLimit was given.
	configured, goLimit int64
	// runtimeLimit is what the Go runtime was last told.
	runtimeLimit int64
	scopes       map[kube.Scope]*account
	// opened counts the accounts that there have been.
	opened int
	// promised is the sum of the accounts' promises, and of what is reserved.
	promised, reserved int64
	lastShed           time.Time
	// overSince is zero unless too much has been in use at every look since then.
	overSince time.Time
	// smallShed counts the small scopes that were shed since the log last said so, and smallBack those taken back.
	smallShed, smallBack int
	smallLogged          time.Time
}

// account is what is known of one scope's size.
type account struct {
	scope kube.Scope
	claim *Claim
	// number is higher for a later account.
	number int
	// promised is the memory that a scope is about to take, from when it may start until its first list has ended.
	promised int64
	// held is the claim's number of objects, and listed that of a witness's latest list.
	held, listed, keyLength int
	listedAt                time.Time

	// shedAt is zero unless the scope is shed. objects is then its size: a guess unless counted.
	shedAt  time.Time
	wait    time.Duration
	objects int
	counted bool
	reason  string
	// takenBackAt is when it last stopped being shed.
	takenBackAt time.Time
}

func (a *account) size() int {
	if time.Since(a.listedAt) < listLife {
		return max(a.held, a.listed)
	}
	return a.held
}

func (a *account) isShed() bool { return !a.shedAt.IsZero() }

// need estimates what a scope that is shed would cost.
func (a *account) need() int64 { return scopeBytes + ledger.Footprint(a.objects, a.keyLength) }

func (b *Budget) promise(a *account, bytes int64) {
	b.promised += bytes - a.promised
	a.promised = bytes
}

// NewBudget makes a budget with no limit, until SetLimit.
func NewBudget(log *slog.Logger) *Budget {
	return &Budget{
		log: log, fromEnvironment: debug.SetMemoryLimit(-1), inUse: inUse, collect: collect, setLimit: debug.SetMemoryLimit,
		containerLimit: containerLimit, firstContainerLimit: containerLimit(), goLimit: unlimited, scopes: map[kube.Scope]*account{},
	}
}

// Simulate makes the budget go by inUse, and leave the Go runtime alone. It must be called before any other method.
func (b *Budget) Simulate(inUse func() int64) {
	b.inUse = inUse
	b.collect = func() {}
	b.containerLimit = func() int64 { return unlimited }
	b.setLimit = func(int64) int64 { return 0 }
}

// collect frees dropped tables, whose cleanups then let go of their keys, and then frees those.
func collect() {
	runtime.GC()
	time.Sleep(50 * time.Millisecond)
	runtime.GC()
}

// SetLimit takes the limit of the whole process. With 0 it goes by GOMEMLIMIT. The container's limit
// applies if it is lower.
func (b *Budget) SetLimit(limit int64) {
	b.mu.Lock()
	b.configured = limit
	b.mu.Unlock()
	b.followLimit()
}

func (b *Budget) followLimit() {
	container := b.containerLimit()
	b.mu.Lock()
	defer b.mu.Unlock()
	goLimit := b.findGoLimit(container)
	if goLimit == b.goLimit {
		return
	}
	b.goLimit = goLimit
	b.aimRuntime()
	if goLimit == unlimited {
		b.limit.Store(0)
	} else {
		b.limit.Store(limitFor(goLimit))
	}
	for _, a := range b.scopes {
		a.wait = 0
	}
}

// ReserveForViews keeps room to judge and scrape so many views. That memory is in use only for moments, so no
// measurement can be relied on to show it.
func (b *Budget) ReserveForViews(views int) {
	const viewBytes = 8 << 10
	b.mu.Lock()
	defer b.mu.Unlock()
	bytes := int64(views) * viewBytes
	b.promised += bytes - b.reserved
	b.reserved = bytes
}

// Limit is the limit of the whole process, or 0 if there is none. It takes no lock.
func (b *Budget) Limit() int64 {
	if b == nil {
		return 0
	}
	return b.limit.Load()
}

// Run sheds when memory grows slowly, and takes scopes back.
func (b *Budget) Run(ctx context.Context) {
	var collected time.Time
	limitRead := time.Now()
	for pace.Sleep(ctx, reviewInterval, nil) {
		if time.Since(limitRead) >= limitInterval {
			b.followLimit()
			limitRead = time.Now()
		}
		b.mu.Lock()
		b.aimRuntime()
		b.mu.Unlock()
		b.shedIfNeeded(nil)
		b.logSmallScopes()
		lastShed, anyShed := b.forgetOldLists()
		if !anyShed || time.Since(lastShed) < letGoTime {
			continue
		}
		if collected.Before(lastShed) || time.Since(collected) > shortestWait {
			b.collect() // an idle process would not find out for minutes that it has room
			collected = time.Now()
		}
		b.reviewShed()
	}
}

func (b *Budget) forgetOldLists() (lastShed time.Time, anyShed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.scopes, func(_ kube.Scope, a *account) bool { return a.claim == nil && time.Since(a.listedAt) > listLife })
	return b.lastShed, len(b.shed()) > 0
}

func (b *Budget) shed() []*account {
	return slices.DeleteFunc(slices.Collect(maps.Values(b.scopes)), func(a *account) bool { return !a.isShed() })
}

// AdmitList reports whether a witness may go on collecting a list that has reached so many objects.
// It is to be called with no lock held, and can take half a second.
func (b *Budget) AdmitList(scope kube.Scope, objects, keyLength int) bool {
	if b == nil || objects == 0 || objects%Step != 0 {
		return true
	}
	b.mu.Lock()
	a := b.account(scope)
	a.listed = objects
	a.listedAt = time.Now()
	a.noteKey(keyLength)
	b.mu.Unlock()
	b.shedIfNeeded(a)
	return b.WhyShed(scope) == ""
}

// WhyShed says why a scope is shed and what limit would do, or nothing if it is not.
func (b *Budget) WhyShed(scope kube.Scope) string {
	if b == nil {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.scopes[scope]; a != nil {
		return a.reason
	}
	return ""
}

func (b *Budget) account(scope kube.Scope) *account {
	if b.scopes[scope] == nil {
		b.opened++
		b.scopes[scope] = &account{scope: scope, number: b.opened}
	}
	return b.scopes[scope]
}

// noteKey keeps a running mean of the keys' lengths.
func (a *account) noteKey(length int) {
	a.keyLength = (3*cmp.Or(a.keyLength, length) + length + 2) / 4
}
