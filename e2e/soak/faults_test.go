package soak_test

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
)

// recovery is how long a lane may take to be fresh again. client-go backs off for up to a minute.
const recovery = 150 * time.Second

type activeFault struct {
	kind
	until time.Time
	lift  func()
}

type kind struct {
	name  string
	start func() (lift func())
	// onReference is true if the fault can keep stalewatch from seeing the cluster.
	onReference bool
}

func (l *lane) kinds() []kind {
	p, subject, own, all := l.proxy, l.subject, fault.Match{Agent: "stalewatch"}, fault.Match{}
	once := func(f func()) func() func() { return func() func() { f(); return func() {} } }
	refuse := func(m fault.Match, status int) func() func() {
		return func() func() { defer p.Cut(m); return p.Refuse(m, status) }
	}
	kinds := []kind{
		{"stall the subject", func() func() { return p.StallAll(subject) }, false},
		{"delay the subject", func() func() { return p.Delay(subject, l.upTo(limit*3/2)) }, false},
		{"lose the subject's events", func() func() {
			var events atomic.Int64
			lift := p.Drop(subject, func(e fault.Event) bool { return e.Type != "BOOKMARK" && events.Add(1)%3 == 1 })
			return func() { lift(); p.Expire(subject) }
		}, false},
		{"refuse the subject", refuse(subject, http.StatusServiceUnavailable), false},
		{"forbid the subject", refuse(subject, http.StatusForbidden), false},
		{"stall the shadow", func() func() { return p.StallAll(own) }, true},
		{"hang the shadow", func() func() { return p.Hang(own) }, true},
		{"throttle the shadow", refuse(own, http.StatusTooManyRequests), true},
		{"stall both", func() func() { return p.StallAll(all) }, true},
		{"blackhole both", func() func() { return p.Blackhole(all) }, true},
		{"cut every watch", once(func() { p.Cut(all) }), true},
		{"expire every watch", once(func() { p.Expire(all) }), true},
	}
	// A controller-runtime manager exits if it starts while its requests fail.
	if !l.runtime || len(l.active) == 0 && !l.serverAway {
		kinds = append(kinds, kind{"restart the subject", once(func() { l.controller.Restart(); l.startedAt = time.Now() }), false})
	}
	away := func(leave, comeBack func()) func() func() {
		return func() func() {
			leave()
			l.sidecarAway = true
			return func() { comeBack(); l.sidecarAway = false }
		}
	}
	if !l.sidecarAway {
		kinds = append(kinds, kind{"freeze the sidecar", away(l.sidecar.Pause, l.sidecar.Resume), true})
	}
	if !l.sidecarAway && l.mortal {
		kinds = append(kinds,
			kind{"kill the sidecar", away(l.sidecar.Kill, l.restartSidecar), true},
			kind{"restart the sidecar", once(func() { l.sidecar.Interrupt(); l.restartSidecar() }), true})
	}
	return kinds
}

func (l *lane) upTo(d time.Duration) time.Duration { return time.Duration(l.random.Int64N(int64(d))) }

func (l *lane) inject(k kind, span time.Duration) {
	l.note("%s, for %s", k.name, span.Round(time.Millisecond))
	l.active = append(l.active, activeFault{k, time.Now().Add(span), k.start()})
	l.faults++
}

// advance lifts the faults that are due. Once the lane is fresh again and has rested, it starts one
// more, or two that overlap.
func (l *lane) advance(mayInject bool) {
	l.active = slices.DeleteFunc(l.active, func(f activeFault) bool {
		if time.Now().Before(f.until) {
			return false
		}
		f.lift()
		l.note("lifted: %s", f.name)
		l.liftedAt, l.restUntil, l.fresh = time.Now(), time.Now().Add(time.Second+l.upTo(4*time.Second)), false
		return true
	})
	switch {
	case len(l.active) > 0 || time.Now().Before(l.restUntil):
	case !l.fresh || !l.lacking.IsZero() && time.Since(l.lacking) > time.Second:
		if time.Since(l.liftedAt) > recovery {
			l.fail("not fresh %s after the last fault", recovery)
			l.t.FailNow()
		}
	case !mayInject:
		l.liftedAt = time.Now()
	case l.faults == 0:
		// Every run thus shows that a stall is caught: a judge that only says unknown is never wrong.
		l.inject(l.kinds()[0], limit+8*time.Second)
	default:
		for range 1 + l.random.IntN(3)/2 {
			kinds := l.kinds()
			l.inject(kinds[l.random.IntN(len(kinds))], time.Second+l.upTo(2*limit))
		}
	}
}
