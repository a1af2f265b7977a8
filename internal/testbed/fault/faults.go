package fault

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"
)

// effect is what the rules do to one request.
type effect struct {
	stall, hang bool
	delay       time.Duration
	lag, gap    time.Duration
	refuse      int
	listAt      string
	drop        []func(Event) bool
}

type rule struct {
	effect
	hits func(*exchange) bool
}

// Stall holds back the frames of the watches that are open now. The connection stays alive, and new
// watches work. Lifting it delivers what was held.
func (p *Proxy) Stall(m Match) (lift func()) {
	open := p.matching(m)
	return p.add(&rule{effect{stall: true}, func(x *exchange) bool { return slices.Contains(open, x) }})
}

// StallAll is Stall for new watches too.
func (p *Proxy) StallAll(m Match) (lift func()) { return p.apply(m, effect{stall: true}) }

// Hang is StallAll, and also leaves every new request of any verb unanswered.
func (p *Proxy) Hang(m Match) (lift func()) { return p.apply(m, effect{stall: true, hang: true}) }

// Delay delivers each watch frame d after it came. Frames do not wait for one another, so the
// latency stays d at any rate.
func (p *Proxy) Delay(m Match, d time.Duration) (lift func()) { return p.apply(m, effect{delay: d}) }

// Lag is Delay, but lets the initial events of a streaming list through at once, as it does a list.
func (p *Proxy) Lag(m Match, d time.Duration) (lift func()) { return p.apply(m, effect{lag: d}) }

// Pace leaves a gap between two frames of a watch, so that a backlog arrives one event at a time.
func (p *Proxy) Pace(m Match, gap time.Duration) (lift func()) { return p.apply(m, effect{gap: gap}) }

// Drop loses the watch events for which lose returns true. It may be called concurrently.
func (p *Proxy) Drop(m Match, lose func(Event) bool) (lift func()) {
	return p.apply(m, effect{drop: []func(Event) bool{lose}})
}

// Deletion is for Drop: it loses the DELETED events of the named objects.
func Deletion(names ...string) func(Event) bool {
	return func(e Event) bool { return e.Type == "DELETED" && slices.Contains(names, e.Name) }
}

// Refuse answers new requests with an HTTP status. Open watches go on: see Cut and Expire.
func (p *Proxy) Refuse(m Match, status int) (lift func()) { return p.apply(m, effect{refuse: status}) }

// ReplayList answers lists with the state at an older resource version, as a lagging API server
// does, and refuses streaming lists. The watch that follows catches up unless it is stalled too.
func (p *Proxy) ReplayList(m Match, version string) (lift func()) {
	return p.apply(m, effect{listAt: version})
}

// Expire ends the open watches with a 410 event, discarding held frames, and returns their number.
func (p *Proxy) Expire(m Match) int { return p.endWatches(m, http.StatusGone) }

// Cut ends the open watches as a timeout would, discarding held frames, and returns their number.
func (p *Proxy) Cut(m Match) int { return p.endWatches(m, 0) }

// Blackhole leaves the connections of the open matching requests half open: upstream is dropped, and
// the client gets no further byte, not even a ping's answer or a FIN. New connections work. Lifting
// it closes the dead ones.
func (p *Proxy) Blackhole(m Match) (lift func()) {
	open := p.matching(m)
	for _, x := range open {
		x.conn.dead.Store(true)
	}
	for _, x := range open {
		x.cancel()
	}
	lift = func() {
		for _, x := range open {
			x.conn.Conn.Close()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.halfOpen = append(p.halfOpen, open...)
	return lift
}

func (p *Proxy) endWatches(m Match, status int) int {
	m.Verb = "watch"
	open := p.matching(m)
	for _, x := range open {
		select {
		case x.end <- status:
		default: // already ending
		}
	}
	return len(open)
}

func (p *Proxy) apply(m Match, e effect) func() {
	return p.add(&rule{e, func(x *exchange) bool { return m.matches(x.Request) }})
}

func (p *Proxy) add(r *rule) (lift func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, r)
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.rules = slices.DeleteFunc(p.rules, func(other *rule) bool { return other == r })
		close(p.changed)
		p.changed = make(chan struct{})
	})
}

// effectOn sums the rules that hit x. The channel is closed when any rule is lifted.
func (p *Proxy) effectOn(x *exchange) (effect, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sum effect
	for _, r := range p.rules {
		if r.hits(x) {
			sum = effect{
				stall: sum.stall || r.stall, hang: sum.hang || r.hang, delay: sum.delay + r.delay,
				lag: sum.lag + r.lag, gap: sum.gap + r.gap,
				refuse: cmp.Or(r.refuse, sum.refuse), listAt: cmp.Or(r.listAt, sum.listAt),
				drop: append(sum.drop, r.drop...),
			}
		}
	}
	return sum, p.changed
}
