package probe

import (
	"reflect"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
	"github.com/stalewatch/stalewatch/probe/internal/witness/scrape"
	"github.com/stalewatch/stalewatch/probe/internal/witness/status"
)

// target is an order being carried out: a shadow, and the out-of-path witnesses on it.
type target struct {
	order
	scraper *scrape.Scraper
	need    shadow.Need
	shadow  *shadow.Handle
	status  *status.Witness
	mark    *scrape.Mark
	gone    bool // it was not served in the last round
}

// adopt starts and stops targets to match a plan. New ones start first, so that a shadow that both
// need lives on.
func (s *subject) adopt(next plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.targets
	s.plan, s.targets = next, nil
	for _, o := range next.orders {
		need := s.need(o.resource.Limits)
		i := slices.IndexFunc(old, func(t *target) bool {
			return t.scraper == s.scraper && t.need == need && reflect.DeepEqual(t.order, o)
		})
		if i < 0 {
			s.targets = append(s.targets, s.startTarget(o, need))
			continue
		}
		s.targets = append(s.targets, old[i])
		old = slices.Delete(old, i, i+1)
	}
	for _, t := range old {
		t.close()
	}
	for _, i := range s.intakes() {
		i.SetRules(s.rules(next))
	}
}

func (s *subject) rules(p plan) mirror.Rules {
	rules := mirror.Rules{
		Defaults: s.spec.Defaults.Limits, Limits: map[view.Resource]spec.Limits{}, Named: map[view.Resource]bool{},
		MaxScopes: s.spec.MaxScopes, Audit: s.spec.AuditInterval, StopsInformers: s.spec.StopsInformers,
	}
	for _, w := range p.waiting {
		rules.Named[w.resource] = true
	}
	for _, o := range p.orders {
		resource := o.scope.GroupResource()
		rules.Limits[resource], rules.Named[resource] = o.resource.Limits, rules.Named[resource] || o.origin == named
	}
	return rules
}

func (s *subject) startTarget(o order, need shadow.Need) *target {
	t := &target{order: o, scraper: s.scraper, need: need}
	pool, observer := s.probe.pool, s.probe.options.Observer
	if o.status {
		t.status = status.Start(pool, need, s.name, o.scope, o.resource, observer)
	}
	if s.scraper != nil && o.origin != fromRights {
		t.mark = s.scraper.Mark(pool, scrape.MarkOptions{
			Subject: s.name, Scope: o.scope, Limits: o.resource.Limits, Need: need, Observer: observer,
			Guessed: o.origin != named && len(o.resource.Namespaces) == 0 && o.scope.Selector+o.scope.FieldSelector == "",
			Reached: func(id view.ID, version string, at time.Time) { s.arrived(id, "", version, at) },
		})
	}
	t.shadow = pool.Acquire(o.scope, need)
	return t
}

func (t *target) close() {
	if t.status != nil {
		t.status.Close()
	}
	if t.mark != nil {
		t.mark.Close()
	}
	t.shadow.Release()
}

// judge gives the findings of the target's own witnesses. With none, and no other witness to
// cover the resource, the finding is that there is none.
func (t *target) judge(subject string, round judge.Round, covered bool) []judge.Finding {
	var findings []judge.Finding
	if t.mark != nil {
		// A profile lists what the subject may watch, so a missing gauge is no news there.
		if f := t.mark.Judge(round); f.Cause != view.CauseNotWatched || t.origin == named {
			findings, covered = append(findings, f), true
		}
	}
	if t.status != nil {
		f := t.status.Judge(round)
		// Beside a cache witness, a status that can never tell anything is not worth an unknown.
		if blind := f.Evidence.Blind; !covered || blind != view.CauseNoObservedGeneration && blind != view.CauseStarting {
			findings, covered = append(findings, f), true
		}
	}
	if covered {
		return findings
	}
	t.shadow.Lock()
	defer t.shadow.Unlock()
	limit := t.resource.Limits.MaxStaleness
	return []judge.Finding{{
		ID:    view.ID{Subject: subject, Resource: t.scope.GroupResource(), Stage: view.StageNone, Witness: view.WitnessNone},
		Scope: t.scope, Limit: limit, Shadow: t.shadow.Shadow,
		Ruling: ledger.Judge(ledger.Case{
			Query: ledger.Query{Now: round.Now, Reference: t.shadow.Trust()}, Limit: limit,
			Evidence: ledger.Evidence{AsOf: round.Now, Blind: view.CauseNoWitness},
		}),
	}}
}
