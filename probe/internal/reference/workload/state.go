package workload

import (
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/reference/named"
)

// State is what successive readings of a workload add up to.
type State struct {
	// Pending is true until the API server has given some answer, or has failed to for the limit.
	Pending bool
	// Known is false while there is no recent reading. The fields down to DownSince then mean nothing.
	Known         bool
	Kind, Key     string
	Wanted, Ready int
	// OneOfMany is true if only our own pod could be read, so that other replicas may be well.
	OneOfMany bool
	// DownSince is since when no replica has been ready, or none wanted. It is zero otherwise.
	DownSince time.Time
	// Read is the time of the last reading.
	Read time.Time
	// WasReady is true if some reading has shown a ready replica.
	WasReady bool
	// LastSign is when a replica last showed that it runs, or zero.
	LastSign time.Time
	// Gone is true if a workload that was named, or that we have seen, does not exist.
	Gone bool
	// Err says why it cannot be read.
	Err error

	began time.Time
}

// CountsReplicas reports whether Wanted and Ready cover all replicas of the subject.
func (s State) CountsReplicas() bool { return s.Known && s.Kind != spec.BarePod }

// Down is for how long it is proven that no replica has been ready.
func (s State) Down() time.Duration {
	if s.DownSince.IsZero() {
		return 0
	}
	return s.Read.Sub(s.DownSince)
}

func (s State) next(r reading, at time.Time) State {
	next := State{Known: true, Wanted: r.wanted, Ready: r.ready, Read: at, WasReady: s.WasReady || r.ready > 0, LastSign: s.LastSign}
	switch {
	case r.ready > 0 && r.wanted > 0:
		// With no probe a frozen process stays ready, so only becoming ready is a sign of life.
		if r.probed || r.ready > s.Ready {
			next.LastSign = at
		}
	case s.Read.IsZero() && !r.downSince.IsZero() && r.downSince.Before(at):
		next.DownSince = r.downSince
	case s.DownSince.IsZero() || s.Wanted == 0 && r.wanted > 0:
		next.DownSince = at // a workload that was just scaled up gets the whole limit
	default:
		next.DownSince = s.DownSince
	}
	return next
}

// lose takes a failed reading. The last one is believed for a while, so that one slow answer changes nothing.
func (s State) lose(err error, guessed bool, at time.Time, limit time.Duration) State {
	stillPending := s.Pending && at.Sub(s.began) <= limit
	stillBelieved := s.Known && at.Sub(s.Read) <= 2*limit
	if !named.IsOutOfReach(err) && (stillPending || stillBelieved) {
		s.Err = err
		return s
	}
	lost := State{Read: s.Read, WasReady: s.WasReady, LastSign: s.LastSign, Err: err}
	if kube.Code(err) == http.StatusNotFound {
		lost.Gone = !guessed || !s.Read.IsZero()
		if guessed && !lost.Gone {
			lost.Err = nil // the guess was wrong, which is not worth reporting
		}
	}
	return lost
}
