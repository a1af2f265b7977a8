package tap

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/writes"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/relay"
	"github.com/stalewatch/stalewatch/probe/internal/witness/usage"
)

// listeners are the parts that hear of every request. Each is nil while its feature gate is off.
type listeners struct {
	observer *requests.Observer
	all      []requests.Listener
	stop     func()

	writes      *writes.Recorder
	churnWindow time.Duration
	usage       *usage.Recorder
}

func newListeners(log *slog.Logger) *listeners {
	return &listeners{observer: requests.NewObserver(log)}
}

// start comes before the tap listens.
func (l *listeners) start(env witness.Env, subject spec.Subject, set *mirror.Set) {
	if subject.Features.Writes {
		l.writes = writes.NewRecorder(set, l.observer.Dropped)
		l.all = append(l.all, l.writes)
	}
	if subject.Features.Rights {
		l.usage = usage.NewRecorder(env.Client, func() uint64 {
			dropped, _ := l.observer.Dropped()
			return dropped
		})
		l.all = append(l.all, l.usage)
	}
	l.stop = pace.Go(func(ctx context.Context) {
		var running sync.WaitGroup
		if l.usage != nil {
			running.Go(func() { l.usage.Run(ctx) })
		}
		l.observer.Run(ctx, l.all...)
		running.Wait()
	})
}

// observe is a relay.Observer.
func (l *listeners) observe(x *relay.Exchange) *relay.Hooks {
	if len(l.all) == 0 {
		return nil
	}
	return l.observer.Observe(x)
}

// alsoTell extends witness.Env.Arrived, since a loop shows in the events that come back.
func (l *listeners) alsoTell(arrived func(view.ID, string, string, time.Time)) func(view.ID, string, string, time.Time) {
	return func(id view.ID, key, version string, at time.Time) {
		arrived(id, key, version, at)
		if l.writes != nil {
			l.writes.Arrived(id.Resource, key, version)
		}
	}
}

func (l *listeners) addFindings(report *witness.Report, now time.Time) {
	if l.writes != nil {
		report.Findings = append(report.Findings, l.writes.Findings(now, l.churnWindow)...)
	}
	if l.usage != nil {
		l.usage.AddTo(report, now)
	}
}

// AddWrites implements witness.WriteSource.
func (l *listeners) AddWrites(now time.Time, resources []view.ResourceState) {
	if l.writes != nil {
		l.writes.AddWrites(now, resources)
	}
}
