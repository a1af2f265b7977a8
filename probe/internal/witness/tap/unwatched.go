package tap

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

const (
	// persistent is the number of fruitless tries that make a pattern.
	persistent = 3
	// longestBackoff is a little more than client-go ever waits between two tries.
	longestBackoff = 75 * time.Second
	// shortestPatience is a little more than its first wait.
	shortestPatience = 5 * time.Second

	detailRepeating = "the subject lists again and again, and keeps no watch"
)

// tries is a run of lists and watches of one scope that has not led to a lasting watch.
type tries struct {
	informerLike, plain int
	first, last         time.Time
	// lastFruitless is the time of the last one that failed or was an informer's. A plain list that works is neither.
	lastFruitless time.Time
	// failing is true if the last try failed, with code. watchFailed is true if it was a watch.
	failing, watchFailed bool
	code                 int
	style                listStyle // of the last try that failed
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
		r.lastFruitless = now
	} else {
		r.plain++
	}
}

// ongoing reports whether another try is to be expected. Clients back off, so the longer one has
// been trying, the longer we wait.
func (r *tries) ongoing(now time.Time) bool {
	return now.Sub(r.last) < min(shortestPatience+4*r.last.Sub(r.first), longestBackoff)
}

func (r *tries) denied() bool {
	return r.code == http.StatusUnauthorized || r.code == http.StatusForbidden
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
			Failing: true, Denied: r.denied(),
			Detail: fmt.Sprintf("the subject's lists or watches are answered with %d %s", r.code, http.StatusText(r.code)),
		}
	}
}

// polled reports whether the scope is listed again and again, at any pace that its listings remember.
func (s *scope) polled(now time.Time) bool {
	n := len(s.listings)
	if n < persistent {
		return false
	}
	last := s.listings[n-1].at
	span := last.Sub(s.listings[0].at)
	return span >= time.Second && now.Sub(last) < shortestPatience+3*span/time.Duration(n-1)
}

func (t *tracker) hangs(s *scope, now time.Time) bool {
	return slices.ContainsFunc(s.syncing, func(c *call) bool {
		return c.informerLike() && !c.singleName && now.Sub(c.began) > t.sink.Limits(s.Scope).MaxStaleness/2
	})
}

// readTries asks the model about the scope's requests that have reached no watch.
func (t *tracker) readTries(s *scope, resourceWatched bool, now time.Time) habit.Reading {
	r := &s.tries
	repeated := r.ongoing(now) && r.last.Sub(r.first) >= time.Second
	seen := habit.Tries{OthersWatched: resourceWatched}
	switch {
	case repeated && r.informerLike >= persistent, t.hangs(s, now):
		return t.client(s, true).OnTries(seen)
	case repeated && r.failing && r.informerLike+r.plain >= persistent:
		seen.Refused = r.denied() || r.code == http.StatusInternalServerError
		seen.UnlikeInformers = t.unlikeInformers(r.style)
	case s.polled(now):
		seen.Answered = true
	default:
		return habit.Reading{Action: habit.LeaveOut}
	}
	return t.client(s, false).OnTries(seen)
}

// reviewUnwatched keeps a cache for as long as a client lists or tries without a lasting watch. It
// reports whether the scope is to be named as listed and never watched.
func (t *tracker) reviewUnwatched(s *scope, resourceWatched bool, now time.Time) (mention bool) {
	reading := t.readTries(s, resourceWatched, now)
	if reading.Action == habit.LeaveOut || reading.Action == habit.Mention {
		if len(s.syncing) == 0 || reading.Action == habit.Mention {
			s.dropUnsynced()
		}
		return reading.Action == habit.Mention
	}
	// The tries of a scope that has an idle informer are that informer's.
	if t.subjectGone(now) || slices.ContainsFunc(s.informers, func(i *informer) bool {
		return i.watch == nil && !i.condition.Hidden || i.watch != nil && now.Sub(i.attached) < settle
	}) {
		return false
	}
	if s.unsynced == nil {
		s.unsynced = t.open(s)
	}
	switch {
	case reading.Action == habit.TakeList:
		s.takeLatestList()
	case reading.Doubt != "":
		s.unsynced.report(condition{Facts: judge.Facts{OnlyListed: true, Habit: reading.Doubt}, DoubtAll: true})
	default:
		c := condition{Facts: s.tries.facts()}
		c.Unsynced = true
		if c.Detail == "" && t.hangs(s, now) {
			c.Detail = "the subject's first list does not finish"
		} else if c.Detail == "" {
			c.Detail = detailRepeating
		}
		s.unsynced.report(c)
	}
	return reading.Doubt != ""
}

// takeLatestList gives a cache that is kept by polling what it was last sent.
func (s *scope) takeLatestList() {
	i, latest := s.unsynced, s.listings[len(s.listings)-1]
	if latest.page == "" && latest.contents != nil && latest.at.After(i.attached) {
		i.attached = latest.at
		i.feed.cache.Replace(ledger.CopyOf(latest.contents), latest.version, latest.at)
	}
	var c condition
	c.Polls = true
	if latest.unreadable != nil {
		c.Unreadable = true
		c.Detail = latest.unreadable.Error()
	}
	i.report(c)
}
