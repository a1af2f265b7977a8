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
	tap *Tap
}

// Start listens, and writes ca.crt. Of our own client it uses the address and the means to verify the
// server, never the credentials.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	set := mirror.NewSet(env, subject, view.WitnessTap, view.StageDelivered)
	t, err := start(*subject.Tap, env.Client.Config(), mirrorSink{set}, env.Logger)
	if err != nil {
		return nil, err
	}
	return &tapWitness{Set: set, tap: t}, nil
}

func (w *tapWitness) Report(round judge.Round, earlier witness.Observations) witness.Report {
	report := w.Set.Report(round, earlier)
	report.State.QueuedBytes = new(w.tap.tracker.traffic.budget.Load())
	return report
}

func (w *tapWitness) Reconfigure(subject spec.Subject) error { return w.tap.reconfigure(*subject.Tap) }

func (w *tapWitness) Close() {
	w.tap.Close()
	w.Set.Close()
}
