package tap

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
)

const (
	// persistent is the number of fruitless tries that make a pattern.
	persistent = 3
	// longestBackoff is a little more than client-go ever waits between two tries.
	longestBackoff = 75 * time.Second
	// shortestPatience is a little more than its first wait.
	shortestPatience = 5 * time.Second
	// retention is how long an informer that is no longer judged is kept in case it resumes.
	retention = 3 * time.Minute
	// maxBacklog is how far a parser may trail the traffic before its view is unknown.
	maxBacklog = 2 * time.Second
)

type condition = mirror.Condition

// tries is a run of lists and watches of one scope that has not led to a lasting watch.
type tries struct {
	informerLike, plain int
	first, last         time.Time
	// failing is true if the last try failed, with code. watchFailed is true if it was a watch.
	failing, watchFailed bool
	code                 int
	// rejected is true if the client dropped a streaming list at once.
	rejected bool
}

func (r *tries) add(informerLike bool) {
	now := time.Now()
	if now.Sub(r.last) > longestBackoff {
		*r = tries{first: now}
	}
	r.last = now
	if informerLike {
		r.informerLike++
	} else {
		r.plain++
	}
}

// ongoing reports whether another try is to be expected. Clients back off, so the longer one has
// been trying, the longer we wait.
func (r *tries) ongoing(now time.Time) bool {
	return now.Sub(r.last) < min(shortestPatience+4*r.last.Sub(r.first), longestBackoff)
}

// facts describes the last try, if it failed.
func (r *tries) facts() judge.Facts {
	switch {
	case !r.failing:
		return judge.Facts{}
	case r.code == 0:
		return judge.Facts{Failing: true, Detail: "the subject's lists or watches get no answer"}
	default:
		return judge.Facts{
			Failing: true, Denied: r.code == http.StatusUnauthorized || r.code == http.StatusForbidden,
			Detail: fmt.Sprintf("the subject's lists or watches are answered with %d %s", r.code, http.StatusText(r.code)),
		}
	}
}

func (i *informer) report(c condition) {
	if c != i.condition {
		i.condition = c
		i.cache.SetCondition(c)
	}
}

// review applies every rule that depends on time passing.
func (t *tracker) review(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	subject := t.traffic.subject()
	if subject.process > t.known.process {
		t.noteRestart(subject)
	}
	missed := subject.missed > t.known.missed
	t.known = subject
	switch {
	case !subject.seen:
		t.sink.SetUp(false, "no request has come through the tap")
	case t.subjectGone(now) && subject.connections == 0:
		t.sink.SetUp(false, detailGone)
	default:
		t.sink.SetUp(true, "")
	}

	watched := map[view.Resource]bool{}
	for _, s := range t.scopes {
		if slices.ContainsFunc(s.informers, func(i *informer) bool { return !i.condition.Hidden }) {
			watched[s.GroupResource()] = true
		}
	}
	for key, s := range t.scopes {
		s.expireListings(now)
		for _, i := range s.informers {
			if missed && i.watch == nil {
				i.unreadable = errOverflow // its next watch may be the one that we missed
			}
			t.reviewInformer(s, i, now)
		}
		s.informers = slices.DeleteFunc(s.informers, func(i *informer) bool { return t.discard(s, i, now) })
		t.reviewUnsynced(s, watched[s.GroupResource()], now)
		if s.idle() && len(s.listings) == 0 && now.Sub(s.used) > longestBackoff {
			delete(t.scopes, key)
		}
	}
	t.healOne(now)
}

const detailGone = "the subject closed its watches and its connections"

func (t *tracker) subjectGone(now time.Time) bool {
	return !t.known.gone.IsZero() && now.Sub(t.known.gone) >= restartGap
}

func (t *tracker) reviewInformer(s *scope, i *informer, now time.Time) {
	if i.watch != nil && now.Sub(i.attached) >= settle && !s.tries.last.After(i.attached) {
		s.tries = tries{}
	}
	i.report(t.conditionOf(s, i, now))
}

func (t *tracker) conditionOf(s *scope, i *informer, now time.Time) condition {
	var c condition
	switch {
	case i.watch == nil:
		c = t.idleCondition(s, i, now)
	case i.watch.queue.backlog(now) > maxBacklog && now.Sub(i.attached) > maxBacklog:
		c.Facts = judge.Facts{Unreadable: true, Detail: errOverflow.Error()}
	case s.tries.failing && s.tries.informerLike >= persistent && now.Sub(i.attached) < settle:
		c.Facts = s.tries.facts() // each of the last ones was accepted too, and then failed
	}
	if i.unreadable != nil {
		c.Unreadable = true
		c.Detail = i.unreadable.Error()
	}
	return c
}

// idleCondition describes an informer that has no watch.
func (t *tracker) idleCondition(s *scope, i *informer, now time.Time) condition {
	// Within half the limit nothing can turn stale, so that long any client may take to come back.
	overdue := now.Sub(i.ended) > t.sink.Limits(s.Scope).MaxStaleness/2
	tried := !s.tries.last.Before(i.ended) && (s.tries.informerLike > 1 || s.tries.failing)
	trying := tried && s.tries.ongoing(now) || slices.ContainsFunc(s.syncing, func(c *call) bool { return c.informerLike() })

	var c condition
	c.WatchClosed = !trying
	switch {
	case trying && s.tries.failing && (tried || s.tries.informerLike >= persistent):
		c.Facts = s.tries.facts()
	case trying && s.tries.informerLike >= persistent:
		c.Facts = judge.Facts{Unsynced: true, Detail: detailRepeating}
	case trying:
		c.Reopening = true
	case i.code != 0:
		c.Detail = fmt.Sprintf("the last watch ended with %d %s", i.code, http.StatusText(i.code))
	case i.dropped:
		c.Detail = "the subject closed its last watch"
	}
	c.Stopped = overdue && !trying

	replaced := slices.ContainsFunc(s.informers, func(o *informer) bool { return o.watch != nil })
	deliberate := i.singleName || (i.dropped && replaced) ||
		(!t.sink.Named(s.Scope) && (i.dropped || t.sink.StopsInformers()))
	c.Hidden = deliberate && c.Stopped
	if t.subjectGone(now) {
		c.WitnessDown = true
		c.Detail = detailGone
	}
	return c
}

const detailRepeating = "the subject lists again and again, and keeps no watch"

// discard closes an informer that is of no more interest.
func (t *tracker) discard(s *scope, i *informer, now time.Time) bool {
	if i.watch != nil {
		return false
	}
	if s.tries.failing && !s.tries.last.Before(i.ended) {
		i.code = s.tries.code
	}
	unserved := i.condition.Stopped && !t.sink.Named(s.Scope) && (i.code == http.StatusNotFound || i.cache.Unserved())
	unjudged := i.condition.Hidden || (t.subjectGone(now) && !t.sink.Named(s.Scope))
	// A subject can wait on any number of single names, and each would count against the scope cap.
	if unserved || (i.condition.Hidden && i.singleName) || (unjudged && now.Sub(i.ended) > retention) {
		i.cache.Close()
		return true
	}
	return false
}

// reviewUnsynced keeps a cache that lacks everything for as long as an informer tries in vain.
func (t *tracker) reviewUnsynced(s *scope, resourceWatched bool, now time.Time) {
	if !t.neverSynced(s, resourceWatched, now) {
		if s.unsynced != nil && len(s.syncing) == 0 && (!s.tries.ongoing(now) || !t.persists(s, resourceWatched)) {
			s.dropUnsynced()
		}
		return
	}
	if s.unsynced == nil {
		s.unsynced = t.open(s)
	}
	if s.unsynced == nil {
		return
	}
	c := condition{Facts: s.tries.facts()}
	c.Unsynced = true
	switch {
	case c.Detail != "":
	case t.persists(s, resourceWatched):
		c.Detail = detailRepeating
	default:
		c.Detail = "the subject's first list does not finish"
	}
	s.unsynced.report(c)
}

func (t *tracker) neverSynced(s *scope, resourceWatched bool, now time.Time) bool {
	// The tries of a scope that has an idle informer are that informer's.
	if t.subjectGone(now) || slices.ContainsFunc(s.informers, func(i *informer) bool {
		return i.watch == nil || now.Sub(i.attached) < settle
	}) {
		return false
	}
	hangs := slices.ContainsFunc(s.syncing, func(c *call) bool {
		return c.informerLike() && !c.singleName && now.Sub(c.began) > t.sink.Limits(s.Scope).MaxStaleness/2
	})
	return hangs || (t.persists(s, resourceWatched) && s.tries.ongoing(now) && s.tries.last.Sub(s.tries.first) >= time.Second)
}

// persists reports whether the tries so far are those of an informer, rather than of code that polls.
func (t *tracker) persists(s *scope, resourceWatched bool) bool {
	r := &s.tries
	switch {
	case r.informerLike >= persistent:
		return true
	case r.informerLike+r.plain < persistent || resourceWatched:
		return false
	default:
		// Other errors come from outages, or from asking whether an optional kind is installed.
		denied := r.code == http.StatusUnauthorized || r.code == http.StatusForbidden || r.code == http.StatusInternalServerError
		return (r.failing && denied) || t.sink.Named(s.Scope)
	}
}
