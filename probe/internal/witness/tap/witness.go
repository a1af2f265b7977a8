package tap

import (
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
)

// tapWitness is a running tap, and the caches that it has found.
type tapWitness struct {
	*mirror.Set
	*listeners
	tap *Tap
}

// Start listens, and writes ca.crt. Of our own client it uses the address and the means to verify the
// server, never the credentials.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	l := newListeners(env.Logger)
	env.Arrived = l.alsoTell(env.Arrived)
	set := mirror.NewSet(env, subject, view.WitnessTap, view.StageDelivered)
	l.start(env, subject, set)
	t, err := start(*subject.Tap, env.Client.Config(), mirrorSink{set}, env.Logger, l.observe)
	if err != nil {
		l.stop()
		return nil, err
	}
	return &tapWitness{Set: set, listeners: l, tap: t}, nil
}

func (w *tapWitness) Report(round judge.Round, earlier witness.Observations) witness.Report {
	report := w.Set.Report(round, earlier)
	report.State.QueuedBytes = new(w.tap.tracker.traffic.budget.Load())
	w.addFindings(&report, round.Now)
	return report
}

func (w *tapWitness) SetPlan(plan witness.Plan) {
	w.churnWindow = plan.Subject.ChurnWindow
	w.Set.SetPlan(plan)
}

func (w *tapWitness) Reconfigure(subject spec.Subject) error { return w.tap.reconfigure(*subject.Tap) }

func (w *tapWitness) Close() {
	w.tap.Close()
	w.stop()
	w.Set.Close()
}
