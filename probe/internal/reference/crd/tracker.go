package crd

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

const unseenWithoutRights = "Without the right to read CRDs, these cannot be seen: conversion, deprecation, " +
	"the writer, and a change or re-creation that is undone between two polls."

// tracker holds what is known of one definition, and each subject's account with it.
type tracker struct {
	resource view.Resource
	log      *slog.Logger
	stop     context.CancelFunc

	mu      sync.Mutex
	history drift.History
	users   map[*Subject]*user
	source  view.DefinitionSource
	// verified is the last time at which the definition was known to be as the history has it.
	verified time.Time
	failure  error // of the last attempt to read it
	native   bool  // no CRD defines the resource
}

// user is what a tracker keeps for one subject.
type user struct {
	account  *drift.Account
	interval time.Duration
	noted    time.Time // when we learnt of the last start of the subject that has been handled
}

func (t *tracker) add(s *Subject) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.users[s] = &user{account: drift.NewAccount(&t.history), interval: s.interval}
}

func (t *tracker) remove(s *Subject) (left int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.users, s)
	return len(t.users)
}

// interval is the shortest polling interval of any subject.
func (t *tracker) interval() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	shortest := 24 * time.Hour
	for _, u := range t.users {
		shortest = min(shortest, u.interval)
	}
	return shortest
}

func (t *tracker) markNative() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.native = true
}

func (t *tracker) seen() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.history.Seen()
}

func (t *tracker) current() *model.Definition {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.history.Current()
}

// record takes a sighting that was current at asOf, which is zero if that is not known.
func (t *tracker) record(source view.DefinitionSource, s drift.Sighting, asOf time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// No change can be older than the last reading that lacked it, whatever a timestamp says.
	s.After = pace.Later(s.After, t.verified)
	s.By = pace.Later(s.By, s.After)
	if source != t.source && source == view.SourceOpenAPI {
		t.log.Info("Following the definition through discovery and OpenAPI. " + unseenWithoutRights)
	}
	t.source = source
	if !asOf.IsZero() {
		t.verifyLocked(asOf)
	}
	change := t.history.Record(s)
	if change != nil {
		t.log.Info("The definition changed", "kinds", change.Kinds, "loosening", change.Loosening, "manager", change.Manager)
	}
	for subject, u := range t.users {
		u.account.Advance(change)
		if change != nil {
			subject.observer.Event(view.Event{
				Kind: view.DefinitionChanged, Time: change.Time, Change: change,
				ID: view.ID{Subject: subject.name, Resource: t.resource},
			})
		}
	}
}

// verify notes that nothing had changed by asOf.
func (t *tracker) verify(asOf time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.verifyLocked(asOf)
}

func (t *tracker) verifyLocked(asOf time.Time) {
	if t.failure != nil {
		t.log.Info("The definition can be read again")
	}
	t.verified = pace.Later(t.verified, asOf)
	t.failure = nil
}

func (t *tracker) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil {
		t.log.Warn("The definition cannot be read", "err", err)
	}
	t.failure = err
}

// backlog is what a subject is not known to have followed.
type backlog struct {
	revisions []drift.Revision
	// last is the time of the last revision, and drifting is false if they cancel out.
	last        time.Time
	drifting    bool
	unconfirmed *drift.Unconfirmed
}

// pending returns the subject's backlog. noted is when we learnt of the subject's latest start, and
// restarted is true on the first call after that.
func (t *tracker) pending(s *Subject, noted time.Time) (b backlog, restarted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.users[s]
	restarted = noted.After(u.noted)
	u.noted = pace.Later(noted, u.noted)
	b.revisions, b.last, b.drifting = u.account.Unfollowed()
	b.unconfirmed = u.account.Unconfirmed()
	return b, restarted
}

func (t *tracker) state(s *Subject, evidence drift.Evidence, now time.Time) *view.Definition {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.users[s]
	u.interval = s.interval
	if !t.history.Seen() && !t.expectedLocked(evidence.Pin != nil) {
		return nil
	}
	if t.failure != nil && !t.history.Seen() {
		evidence.Pin = nil // there is nothing to compare it with
	}
	state := u.account.State(evidence, now)
	state.Source = t.source
	state.Up = t.failure == nil
	if t.failure != nil {
		// Drift that was proven stays known. Without any, we cannot say that there is none.
		state.DriftKnown = state.DriftKnown && state.Drift > 0
		state.Detail += " The definition cannot be read: " + t.failure.Error() + "."
	}
	if t.source == view.SourceOpenAPI {
		state.Detail += " " + unseenWithoutRights
	}
	state.Detail = strings.TrimSpace(state.Detail)
	return state
}

// expectedLocked reports whether a definition that was never seen is worth reporting on: it is pinned
// and missing, or it cannot be read and the group is not one of Kubernetes' own.
func (t *tracker) expectedLocked(pinned bool) bool {
	switch {
	case t.native:
		return false
	case t.failure != nil:
		return pinned || !strings.HasSuffix(t.resource.Group, ".k8s.io")
	default:
		return pinned && !t.verified.IsZero()
	}
}
