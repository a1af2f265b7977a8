package probe

import (
	"errors"
	"reflect"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/hookd"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap"
)

// intake is a per-object witness: its listener, and the caches that it reports.
type intake struct {
	*mirror.Set
	witness view.Witness
	stage   view.Stage // the first that it reports
	stop    func()
}

func (i *intake) close() {
	if i != nil {
		i.stop()
		i.Close()
	}
}

// configureIntakes takes out of s.spec whatever fails to start, so that it describes what runs.
func (s *subject) configureIntakes(old spec.Subject) error {
	var tapErr, hookErr error
	if !reflect.DeepEqual(old.Tap, s.spec.Tap) {
		s.tap.close()
		if s.tap, tapErr = s.startTap(); tapErr != nil {
			s.spec.Tap = nil
		}
	}
	if !reflect.DeepEqual(old.Hook, s.spec.Hook) {
		s.hook.close()
		if s.hook, hookErr = s.startHook(); hookErr != nil {
			s.spec.Hook = nil
		}
	}
	return errors.Join(tapErr, hookErr)
}

func (s *subject) newIntake(witness view.Witness, stage view.Stage) *intake {
	return &intake{witness: witness, stage: stage, Set: mirror.NewSet(mirror.Options{
		Subject: s.name, Witness: witness, Pool: s.probe.pool, Observer: s.probe.options.Observer, Logger: s.log,
		Arrived: s.arrived,
	}, s.rules(plan{}))}
}

func (s *subject) intakes() []*intake {
	var all []*intake
	for _, i := range []*intake{s.tap, s.hook} {
		if i != nil {
			all = append(all, i)
		}
	}
	return all
}

func (s *subject) startTap() (*intake, error) {
	if s.spec.Tap == nil {
		return nil, nil
	}
	i := s.newIntake(view.WitnessTap, view.StageDelivered)
	t, err := tap.Start(*s.spec.Tap, s.probe.options.Client.Config(), i.Set, s.log)
	if err != nil {
		return nil, err
	}
	i.stop = func() { t.Close() }
	return i, nil
}

func (s *subject) startHook() (*intake, error) {
	if s.spec.Hook == nil {
		return nil, nil
	}
	i := s.newIntake(view.WitnessHook, view.StageCached)
	server, err := hookd.Start(*s.spec.Hook, i.Set, s.log)
	if err != nil {
		return nil, err
	}
	i.stop = func() { server.Close() }
	return i, nil
}
