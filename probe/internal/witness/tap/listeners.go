package tap

import (
	"context"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/writes"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
	"github.com/stalewatch/stalewatch/probe/internal/witness/usage"
)

// listeners are the parts that hear of every request. Each is nil while its feature gate is off.
type listeners struct {
	observer *requests.Observer
	all      []requests.Listener
	stop     func()

	writes  *writes.Recorder
	address *addressWrites
	usage   *usage.Recorder
}

func startListeners(env witness.Env, features spec.Features, set *caches.Set, address *addressWrites) *listeners {
	l := &listeners{observer: requests.NewObserver(env.Logger)}
	if features.Writes {
		l.writes = writes.NewRecorder(set, l.observer.Dropped)
		l.all = append(l.all, l.writes, address)
		l.address = address
	}
	if features.Rights {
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
	return l
}

// fit reports whether these are the listeners that the feature gates ask for.
func (l *listeners) fit(features spec.Features) bool {
	return features.Writes == (l.writes != nil) && features.Rights == (l.usage != nil)
}

// observe is a proxy.Observer.
func (l *listeners) observe(x *proxy.Exchange) *proxy.Hooks {
	if len(l.all) == 0 {
		return nil
	}
	return l.observer.Observe(x)
}

func (l *listeners) addFindings(report *witness.Report, now time.Time, churnWindow time.Duration) {
	if l.writes != nil {
		report.Findings = l.writes.AppendFindings(report.Findings, now, churnWindow)
		report.Findings = append(report.Findings, l.address.current())
		report.LastSign = view.SignOfLife{Source: view.SignTap, Time: l.writes.LastWrite()}
	}
	if l.usage != nil {
		l.usage.AddTo(report, now)
	}
}
