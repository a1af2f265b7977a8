package probe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// dossier collects one round's findings on one resource.
type dossier struct {
	findings []judge.Finding
	shadows  []*shadow.Shadow
	traffic  *view.Traffic
}

// hearing is one round over one subject.
type hearing struct {
	judge.Round
	result   view.Subject
	dossiers map[view.Resource]*dossier
	started  time.Time // of the subject's process; zero if unknown
}

func (h *hearing) dossier(resource view.Resource) *dossier {
	if h.dossiers[resource] == nil {
		h.dossiers[resource] = &dossier{}
	}
	return h.dossiers[resource]
}

func (h *hearing) file(findings ...judge.Finding) {
	for _, f := range findings {
		d := h.dossier(f.Resource)
		d.findings = append(d.findings, f)
		d.addShadow(f.Shadow)
	}
}

// has reports whether there is a finding on the resource that passes the test.
func (h *hearing) has(resource view.Resource, test func(judge.Finding) bool) bool {
	d := h.dossiers[resource]
	return d != nil && slices.ContainsFunc(d.findings, test)
}

func (d *dossier) addShadow(s *shadow.Shadow) {
	if s != nil && !slices.Contains(d.shadows, s) {
		d.shadows = append(d.shadows, s)
	}
}

func (s *subject) judge(now time.Time) view.Subject {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &hearing{
		Round:    judge.Round{Now: now, Shared: s.shared},
		result:   view.Subject{Name: s.name, Local: s.local(), Problems: slices.Clone(s.plan.problems), ScopesDropped: s.plan.dropped},
		dossiers: map[view.Resource]*dossier{},
	}
	s.hearLeader(h)
	for _, i := range s.intakes() {
		s.hearIntake(h, i)
	}
	s.hearTargets(h)
	if c := s.canary.Load(); c != nil {
		if err := c.Err(); err != nil {
			h.result.Problems = append(h.result.Problems, err.Error())
		}
	}

	s.shared = map[view.ID]bool{}
	for _, resource := range slices.SortedFunc(maps.Keys(h.dossiers), compareResources) {
		d := h.dossiers[resource]
		state := view.ResourceState{
			Resource: resource, Results: mergeFindings(d.findings, s.shared), Shadow: mergeShadows(d.shadows, now),
			Traffic: d.traffic, Definition: s.definition(h, resource),
		}
		refineCauses(&state, d.findings, h.result.Leader)
		h.result.Resources = append(h.result.Resources, state)
	}
	s.finishDefinitions(h)
	return h.result
}

// hearLeader prefers the subject's own word on whether it leads to our reading of the holder's name.
func (s *subject) hearLeader(h *hearing) {
	if s.lease != nil {
		state, err := s.lease.State()
		if h.result.Leader = &state; err != nil {
			h.result.Problems = append(h.result.Problems, err.Error())
		}
	}
	if s.scraper != nil {
		page, read := s.scraper.Page()
		h.started = page.Started
		h.result.Witnesses = append(h.result.Witnesses, s.scraper.State())
		if page.Leading != nil && h.Now.Sub(read) <= s.spec.Defaults.Limits.MaxStaleness {
			if h.result.Leader == nil {
				h.result.Leader = &view.Leader{Known: *page.Leading, Live: *page.Leading}
			}
			leader := h.result.Leader
			leader.Standby = !*page.Leading && (leader.Live || !leader.Known)
		}
	}
	h.Standby = h.result.Leader != nil && h.result.Leader.Standby
}

func (s *subject) hearIntake(h *hearing, i *intake) {
	testimony := i.Judge(h.Round)
	h.result.Witnesses = append(h.result.Witnesses, testimony.Witness)
	h.result.ScopesDropped = max(h.result.ScopesDropped, testimony.Dropped)
	if testimony.Started.After(h.started) {
		h.started = testimony.Started
	}
	h.file(testimony.Findings...)

	ours := func(f judge.Finding) bool { return f.Witness == i.witness }
	ruling := ledger.Ruling{Verdict: view.Unknown, Cause: view.CauseNotWatched}
	if h.Standby {
		ruling = ledger.Ruling{Verdict: view.Standby}
	} else if !testimony.Witness.Up {
		ruling.Cause, ruling.Detail = view.CauseWitnessDown, testimony.Witness.Detail
	}
	for _, t := range s.targets {
		if resource := t.scope.GroupResource(); t.origin == named && !h.has(resource, ours) {
			id := view.ID{Subject: s.name, Resource: resource, Stage: i.stage, Witness: i.witness}
			h.file(judge.Finding{ID: id, Ruling: ruling, Scope: t.scope, Limit: t.resource.Limits.MaxStaleness})
		}
	}
	for resource, d := range h.dossiers {
		if !h.has(resource, ours) {
			continue
		}
		traffic := testimony.Traffic[resource]
		for _, f := range d.findings {
			if ours(f) && f.Dangling {
				traffic.Dangling++
			}
		}
		d.traffic = mergeTraffic(d.traffic, traffic)
	}
}

func (s *subject) hearTargets(h *hearing) {
	witnessed := func(f judge.Finding) bool { return f.Witness == view.WitnessTap || f.Witness == view.WitnessHook }
	statusOn, statusUp := false, false
	for _, t := range s.targets {
		resource := t.scope.GroupResource()
		covered := h.has(resource, witnessed)
		// Where the tap or the hook shows what is watched, a profile's guess adds nothing.
		findings := t.judge(s.name, h.Round, covered || t.origin == fromProfile && t.status == nil && len(s.intakes()) > 0)
		h.file(findings...)
		if covered || len(findings) > 0 {
			h.dossier(resource).addShadow(t.shadow.Shadow)
		}
		state, served := t.shadow.State(h.Now)
		if !served && !t.gone {
			s.replan.Ring() // another version may be served
		}
		t.gone = !served
		if slices.ContainsFunc(findings, func(f judge.Finding) bool { return f.Witness == view.WitnessStatus }) {
			statusOn, statusUp = true, statusUp || state.Up
		}
	}
	if statusOn {
		h.result.Witnesses = append(h.result.Witnesses, view.WitnessState{Witness: view.WitnessStatus, Up: statusUp})
	}
	for _, w := range s.plan.waiting {
		if h.dossiers[w.resource] == nil && h.Now.After(s.plan.quietUntil) {
			id := view.ID{Subject: s.name, Resource: w.resource, Stage: view.StageNone, Witness: view.WitnessNone}
			h.file(judge.Finding{ID: id, Ruling: w.ruling, Limit: w.limit})
		}
	}
}

func compareResources(a, b view.Resource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
}
