package tap

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

// tapWitness is a running tap, and the caches that it has found.
type tapWitness struct {
	*caches.Set
	env           witness.Env
	tap           *Tap
	churnWindow   time.Duration
	earlierRun    earlierRun
	addressWrites *addressWrites
	programs      programNames
	// listeners are replaced when a reload changes their feature gates.
	listeners atomic.Pointer[listeners]
}

// Start listens, and writes ca.crt. Of our own client it uses the address and the means to verify the
// server, never the credentials.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	address, err := loopback(subject.Tap.ListenAddress)
	if err != nil {
		return nil, err
	}
	w := &tapWitness{env: env, earlierRun: findEarlierRun(*subject.Tap), addressWrites: newAddressWrites(address, env.Logger)}
	env.Arrived = w.arrived
	w.Set = caches.NewSet(env, subject, view.WitnessTap, view.StageDelivered)
	w.listeners.Store(startListeners(env, subject.Features, w.Set, w.addressWrites))
	w.tap, err = start(*subject.Tap, env.Client.Config(), env.Listen, w.Set, env.Logger, w.observe)
	if err != nil {
		w.listeners.Load().stop()
		return nil, err
	}
	return w, nil
}

func (w *tapWitness) observe(x *proxy.Exchange) *proxy.Hooks {
	w.programs.note(x.Request)
	return w.listeners.Load().observe(x)
}

// arrived extends witness.Env.Arrived, since a loop shows in the events that come back.
func (w *tapWitness) arrived(id view.ID, key, version string, at time.Time) {
	w.env.Arrived(id, key, version, at)
	if recorder := w.listeners.Load().writes; recorder != nil {
		recorder.Arrived(id.Resource, key, version)
	}
}

func (w *tapWitness) Report(round judge.Round, earlier witness.Observations) witness.Report {
	report := w.Set.Report(round, earlier)
	w.earlierRun.widenStart(&report)
	w.tap.tracker.traffic.unobserved.addTo(&report)
	report.State.QueuedBytes = new(w.tap.tracker.traffic.budget.Load())
	w.tap.tracker.addRestartGaps(&report, round.Now)
	report.Gaps = append(report.Gaps, w.tap.certificateClients.gaps(round.Now)...)
	report.Findings = append(report.Findings, w.tap.tracker.exitFinding())
	report.Programs = w.programs.list()
	w.listeners.Load().addFindings(&report, round.Now, w.churnWindow)
	return report
}

// AddWrites implements witness.WriteSource.
func (w *tapWitness) AddWrites(now time.Time, resources []view.ResourceState) {
	if recorder := w.listeners.Load().writes; recorder != nil {
		recorder.AddWrites(now, resources)
	}
}

func (w *tapWitness) SetPlan(plan witness.Plan) {
	w.churnWindow = plan.Subject.ChurnWindow
	w.Set.SetPlan(plan)
}

func (w *tapWitness) Reconfigure(subject spec.Subject) error {
	if old := w.listeners.Load(); !old.fit(subject.Features) {
		w.listeners.Store(startListeners(w.env, subject.Features, w.Set, w.addressWrites))
		old.stop()
	}
	if err := w.tap.reconfigure(*subject.Tap); err != nil {
		return err
	}
	w.earlierRun.followKey(*subject.Tap)
	return nil
}

// Linger implements witness.Forwarder.
func (w *tapWitness) Linger(ctx context.Context) { w.tap.tracker.linger(ctx) }

func (w *tapWitness) Close() {
	w.tap.Close()
	w.listeners.Load().stop()
	w.Set.Close()
}
