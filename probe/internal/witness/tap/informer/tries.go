package informer

import (
	"fmt"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge"
)

// Persistent is the number of tries that make a pattern.
const Persistent = 3

// Tries is a run of lists and watches of one scope that has not led to a lasting watch. They belong to
// the scope, since nothing shows which of its informers made them.
type Tries struct {
	// informerLike counts the requests that only an informer makes, and plain the others.
	informerLike, plain int
	first, last         time.Time
	// lastFruitless is the time of the last one that failed or was an informer's. A plain list that works is neither.
	lastFruitless time.Time
	failure       failure
	// code, style and library are those of the last one that failed. The code is 0 if it got no answer.
	code    int
	style   ListStyle
	library uint32
	// fromNothing is true if that one named no version, so that it can be a new process's.
	fromNothing bool
	// Held is the version that the last list said its client had reached, or empty.
	Held string
	// Rejected is true if the client dropped a streaming list at once.
	Rejected bool
}

// failure says which kind of request is failing.
type failure int

const (
	noFailure failure = iota
	listsFail
	watchesFail
)

// Add counts a try. After a pause that no client's backoff explains, it begins a new run.
func (r *Tries) Add(informerLike bool, now time.Time) {
	if now.Sub(r.last) > LongestBackoff {
		*r = Tries{first: now}
	}
	r.last = now
	if informerLike {
		r.informerLike++
		r.lastFruitless = now
	} else {
		r.plain++
	}
}

// AddList counts a list that succeeded.
func (r *Tries) AddList(informerLike bool, now time.Time) {
	r.Add(informerLike, now)
	switch {
	case r.failure == listsFail:
		r.failure = noFailure
	case r.failure == watchesFail && informerLike:
		// A list that works does not mean that watches do. But after a second such list with no watch
		// between them, the client no longer gets as far as a watch, and the failure is over.
		r.failure = listsFail
	}
}

// FailedTry is a list or watch that got an error or no answer.
type FailedTry struct {
	InformerLike bool
	// Resumes is true of a watch from a version.
	Resumes bool
	// Versioned is true of any request that names a version.
	Versioned bool
	Code      int
	Style     ListStyle
	Library   uint32
}

// AddFailure counts a try that failed.
func (r *Tries) AddFailure(try FailedTry, now time.Time) {
	r.Add(try.InformerLike, now)
	r.lastFruitless = now
	r.code = try.Code
	r.style = try.Style
	r.library = try.Library
	r.fromNothing = !try.Versioned
	switch {
	case try.Code == http.StatusGone:
		r.failure = noFailure // it only tells the client to list
	case try.Resumes:
		r.failure = watchesFail
	default:
		r.failure = listsFail
	}
}

// Failing reports whether the last try failed.
func (r *Tries) Failing() bool { return r.failure != noFailure }

// FailedStyle is the style of the last try that failed, and the library that made it.
func (r *Tries) FailedStyle() (style ListStyle, library uint32) { return r.style, r.library }

// Refused reports whether the last failure was an answer that waiting will not change.
func (r *Tries) Refused() bool { return r.denied() || r.code == http.StatusInternalServerError }

// NotFound reports whether the last failure said that the resource does not exist.
func (r *Tries) NotFound() bool { return r.code == http.StatusNotFound }

func (r *Tries) denied() bool {
	return r.code == http.StatusUnauthorized || r.code == http.StatusForbidden
}

// InformerRepeats reports whether an informer tries again and again.
func (r *Tries) InformerRepeats(now time.Time) bool {
	return r.repeats(now) && r.informerLike >= Persistent
}

// FailureRepeats reports whether a client of any kind tries again and again, and fails.
func (r *Tries) FailureRepeats(now time.Time) bool {
	return r.repeats(now) && r.Failing() && r.informerLike+r.plain >= Persistent
}

func (r *Tries) repeats(now time.Time) bool {
	return r.ongoing(now) && r.last.Sub(r.first) >= time.Second
}

// ongoing reports whether another try is to be expected.
func (r *Tries) ongoing(now time.Time) bool {
	return now.Sub(r.last) < LongestWaitAfter(r.last.Sub(r.first))
}

// LongestWaitAfter is how long a client may wait for its next try. Clients back off, so that grows with the
// time for which it has been trying.
func LongestWaitAfter(tried time.Duration) time.Duration {
	return min(ShortestPatience+4*tried, LongestBackoff)
}

// EndedBy reports whether an informer's watch has lasted, and so ends the run.
func (r *Tries) EndedBy(s *State, now time.Time) bool {
	return s.Phase == Watching && now.Sub(s.BeganAt) >= Settle && !r.lastFruitless.After(s.BeganAt)
}

// facts describes the last try if it failed, and is empty otherwise.
func (r *Tries) facts() judge.Facts {
	switch {
	case !r.Failing():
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
