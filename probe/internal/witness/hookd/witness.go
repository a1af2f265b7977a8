package hookd

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// hookWitness is the hook's socket, and the caches that were reported on it.
type hookWitness struct {
	*caches.Set
	server    *Server
	settings  spec.Subject
	watchable *watchable
}

// Start returns once the socket listens.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	set := caches.NewSet(env, subject, view.WitnessHook, view.StageCached)
	server, err := start(subject.Hook.Socket, subject.Features.Reads, set, env.Logger)
	if err != nil {
		return nil, err
	}
	return &hookWitness{Set: set, server: server, settings: subject, watchable: newWatchable(env)}, nil
}

func (w *hookWitness) SetPlan(plan witness.Plan) {
	w.settings = plan.Subject
	w.Set.SetPlan(plan)
}

func (w *hookWitness) Report(round judge.Round, earlier witness.Observations) witness.Report {
	report := w.Set.Report(round, earlier)
	work := w.server.subject.workByScope()
	for i := range report.Observations {
		if o := &report.Observations[i]; o.Stage == view.StageReconciled {
			for _, one := range work[o.Scope] {
				one.addTo(o)
			}
		}
	}
	report.Findings = append(report.Findings, failingObjects(work)...)
	report.Programs = w.server.subject.programs()
	reads, findings := w.server.subject.reportReads(round.Now)
	report.Reads = reads
	report.Findings = append(report.Findings, findings...)
	coverage := w.server.subject.coverage(w.settings.Hook.OutOfScope, round.Standby())
	report.Gaps = append(report.Gaps, coverage.gaps...)
	if coverage.uncertain {
		report.MayWatch = w.watchable.resources(round.Now, w.settings)
	}
	return report
}

// Leading implements witness.LeaderSource. The hook speaks up only for a standby that has started no informer.
func (w *hookWitness) Leading(since time.Time) (leading, known bool) {
	return false, w.server.subject.standsBy(since)
}

func (w *hookWitness) Close() {
	w.server.Close()
	w.watchable.close()
	w.Set.Close()
}
