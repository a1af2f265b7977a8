package workload

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

func at(second int) time.Time { return time.Date(2030, 1, 1, 0, 0, second, 0, time.UTC) }

func TestEachKindIsRead(t *testing.T) {
	const probed = `{"containers":[{"name":"a","livenessProbe":{"httpGet":{"port":1}}}]}`
	for _, c := range []struct {
		kind, text string
		want       reading
	}{
		{spec.Deployment, `{"spec":{"replicas":2,"template":{"spec":` + probed + `}},"status":{"observedGeneration":1,"readyReplicas":1}}`,
			reading{wanted: 2, ready: 1, probed: true}},
		{spec.Deployment, `{"metadata":{"creationTimestamp":"2030-01-01T00:00:01Z"},"spec":{"replicas":1}}`, reading{wanted: 1, downSince: at(1)}},
		{spec.Deployment, `{"spec":{"replicas":1},"status":{"conditions":[{"type":"Available","status":"False","lastTransitionTime":"2030-01-01T00:00:07Z"}]}}`,
			reading{wanted: 1, downSince: at(7)}},
		{spec.StatefulSet, `{"spec":{"replicas":0},"status":{"observedGeneration":2}}`, reading{}},
		{spec.DaemonSet, `{"status":{"observedGeneration":1,"desiredNumberScheduled":3,"numberReady":2}}`, reading{wanted: 3, ready: 2}},
		{spec.DaemonSet, `{"status":{"desiredNumberScheduled":0}}`, reading{wanted: 1}},
		{spec.BarePod, `{"spec":{"containers":[{"name":"stalewatch","livenessProbe":{}}]},
			"status":{"containerStatuses":[{"name":"a","ready":true},{"name":"stalewatch"}]}}`, reading{wanted: 1, ready: 1}},
		{spec.BarePod, `{"spec":` + probed + `,"status":{"containerStatuses":[{"name":"a"},{"name":"stalewatch","ready":true}]}}`,
			reading{wanted: 1, probed: true}},
	} {
		var o object
		if err := json.Unmarshal([]byte(c.text), &o); err != nil {
			t.Fatal(err)
		}
		if got := o.reading(c.kind); got != c.want {
			t.Errorf("%s %s: %+v, want %+v", c.kind, c.text, got, c.want)
		}
	}
}

func TestDownTimeAndSignsOfLife(t *testing.T) {
	var state State
	for _, step := range []struct {
		second   int
		reading  reading
		down     int
		lastSign time.Time
	}{
		{100, reading{wanted: 1, downSince: at(10)}, 90, time.Time{}},
		{110, reading{wanted: 1, ready: 1}, 0, at(110)},
		{120, reading{wanted: 1, ready: 1}, 0, at(110)}, // with no probe, staying ready proves nothing
		{130, reading{wanted: 1, ready: 1, probed: true}, 0, at(130)},
		{140, reading{wanted: 2, downSince: at(10)}, 0, at(130)}, // we saw it ready since then
		{150, reading{}, 10, at(130)},
		{900, reading{wanted: 1}, 0, at(130)}, // scaled up again
		{930, reading{wanted: 1}, 30, at(130)},
	} {
		state = state.next(step.reading, at(step.second))
		if state.Down() != time.Duration(step.down)*time.Second || !state.LastSign.Equal(step.lastSign) {
			t.Errorf("at %d s: down for %s, last sign at %s", step.second, state.Down(), state.LastSign)
		}
	}
}

func TestFailedReadings(t *testing.T) {
	pending := State{Pending: true, began: at(0)}
	down := pending.next(reading{wanted: 1}, at(0))
	notFound, forbidden := &kube.StatusError{Code: http.StatusNotFound}, &kube.StatusError{Code: http.StatusForbidden}
	outage := errors.New("no route")
	for name, c := range map[string]struct {
		got                          State
		pending, known, gone, hasErr bool
	}{
		"a wrong guess":         {got: pending.lose(notFound, true, at(1), time.Minute)},
		"named, and absent":     {got: pending.lose(notFound, false, at(1), time.Minute), gone: true, hasErr: true},
		"seen, then deleted":    {got: down.lose(notFound, true, at(1), time.Minute), gone: true, hasErr: true},
		"forbidden":             {got: down.lose(forbidden, false, at(1), time.Minute), hasErr: true},
		"no first answer yet":   {got: pending.lose(outage, false, at(1), time.Minute), pending: true, hasErr: true},
		"no first answer, ever": {got: pending.lose(outage, false, at(61), time.Minute), hasErr: true},
		"a short outage":        {got: down.lose(outage, false, at(100), time.Minute), known: true, hasErr: true},
		"a long outage":         {got: down.lose(outage, false, at(200), time.Minute), hasErr: true},
	} {
		if s := c.got; s.Pending != c.pending || s.Known != c.known || s.Gone != c.gone || (s.Err != nil) != c.hasErr || s.Down() != 0 {
			t.Errorf("%s: %+v", name, s)
		}
	}
}
