package probe

import (
	"errors"
	"reflect"
	"slices"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/hookd"
	"github.com/stalewatch/stalewatch/probe/internal/witness/scrape"
	"github.com/stalewatch/stalewatch/probe/internal/witness/status"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap"
)

// witnessKind is one row of the table of witnesses.
type witnessKind struct {
	start func(witness.Env, spec.Subject) (witness.Witness, error)
	// wanted says whether the settings turn it on, and same whether it may go on under new ones.
	wanted func(spec.Subject) bool
	same   func(old, next spec.Subject) bool
	// seesProcess is true if it has to be asked for, and works only while the subject runs.
	seesProcess bool
	// seesInformers is true if it listens beside the subject, and learns the scope of every informer.
	seesInformers bool
}

// witnessKinds is the table of witnesses, in the order in which they report. No other code in this
// package or in the judge knows them by name.
func witnessKinds() []witnessKind {
	return []witnessKind{{
		start:       scrape.Start,
		wanted:      func(s spec.Subject) bool { return s.Metrics != nil },
		same:        func(old, next spec.Subject) bool { return reflect.DeepEqual(old.Metrics, next.Metrics) },
		seesProcess: true,
	}, {
		start:  scrape.StartLeader,
		wanted: func(s spec.Subject) bool { return len(s.LeaderPages) > 0 && s.Lease != nil },
		same: func(old, next spec.Subject) bool {
			return slices.Equal(old.LeaderPages, next.LeaderPages) && *old.Workload == *next.Workload && old.Defaults.Limits == next.Defaults.Limits
		},
	}, {
		start:  tap.Start,
		wanted: func(s spec.Subject) bool { return s.Tap != nil },
		same: func(old, next spec.Subject) bool {
			return old.Tap != nil && old.Tap.ListenAddress == next.Tap.ListenAddress
		},
		seesProcess:   true,
		seesInformers: true,
	}, {
		start:  hookd.Start,
		wanted: func(s spec.Subject) bool { return s.Hook != nil },
		same: func(old, next spec.Subject) bool {
			return old.Hook.Socket == next.Hook.Socket && old.Features.Reads == next.Features.Reads
		},
		seesProcess:   true,
		seesInformers: true,
	}, {
		start:  status.Start,
		wanted: func(spec.Subject) bool { return true },
		same:   func(_, _ spec.Subject) bool { return true },
	}}
}

// runningWitness is a witness with its row of the table.
type runningWitness struct {
	witness.Witness
	witnessKind
	row int
}

// configureWitnesses restarts the witnesses whose settings have changed, and starts those that are missing.
func (s *subject) configureWitnesses(old spec.Subject) error {
	s.witnesses = slices.DeleteFunc(s.witnesses, func(w runningWitness) bool {
		outdated := !w.wanted(s.spec) || !w.same(old, s.spec)
		if outdated {
			w.Close()
		}
		return outdated
	})
	options := s.probe.options
	env := witness.Env{
		Subject: s.name, Client: options.Client, Pool: s.probe.pool, Observer: options.Observer, Logger: s.log,
		Replan: s.replan, Arrived: s.arrived, Listen: options.Listen,
	}
	var failures []error
	for _, w := range witnessesThatCan[witness.Reconfigurer](s) {
		failures = append(failures, w.Reconfigure(s.spec))
	}
	for row, kind := range witnessKinds() {
		at, running := slices.BinarySearchFunc(s.witnesses, row, func(w runningWitness, row int) int { return w.row - row })
		if running || !kind.wanted(s.spec) {
			continue
		}
		started, err := kind.start(env, s.spec)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		s.witnesses = slices.Insert(s.witnesses, at, runningWitness{started, kind, row})
	}
	return errors.Join(failures...)
}

// seesInformers reports whether some witness learns the subject's scopes by itself.
func (s *subject) seesInformers() bool {
	return slices.ContainsFunc(s.witnesses, func(w runningWitness) bool { return w.seesInformers })
}

// witnessesThatCan returns the witnesses that have a capability, such as witness.Holder.
func witnessesThatCan[Capability any](s *subject) []Capability {
	var all []Capability
	for _, w := range s.witnesses {
		if capable, ok := w.Witness.(Capability); ok {
			all = append(all, capable)
		}
	}
	return all
}
