package tap

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	// The wait between two heals of one informer doubles from the first bound to the second, and
	// starts over once it has needed none for twice as long.
	shortestHealWait = 30 * time.Second
	longestHealWait  = 30 * time.Minute
	// resumeWindow is how long after our start a watch with no list can be one that we interrupted.
	resumeWindow = 5 * time.Minute
)

type healing struct {
	last time.Time
	wait time.Duration
}

func (h *healing) due(now time.Time) bool { return now.Sub(h.last) >= h.wait }

func (h *healing) record(now time.Time, healAfter time.Duration) {
	if now.Sub(h.last) > 2*(h.wait+healAfter) {
		h.wait = 0
	}
	h.last = now
	h.wait = max(min(2*h.wait, longestHealWait), shortestHealWait, healAfter)
}

// healOne heals at most one informer, so that a subject whose every watch is stalled does not
// relist them all at once.
func (t *tracker) healOne(now time.Time) {
	if t.cfg.HealAfter <= 0 {
		return
	}
	for _, s := range t.scopes {
		for _, i := range s.informers {
			if i.watch == nil || i.watch.expired.Load() || i.condition.Blind() || !i.healing.due(now) {
				continue
			}
			onset, confirmed := i.cache.StaleSince()
			if !confirmed || now.Sub(onset) < t.cfg.HealAfter {
				continue
			}
			i.healing.record(now, t.cfg.HealAfter)
			t.reconnect() // the connection may be what is stalled
			i.watch.expire()
			t.sink.Heal(s.Scope)
			t.log.Warn("Ended a stale watch, so that the subject relists", "resource", s.GroupResource().String(),
				"stale_for", now.Sub(onset).Round(time.Second), "next_heal_not_before", i.healing.wait)
			return
		}
	}
}

// relistResumed makes an informer relist whose list passed before we started, if that was asked for.
func (t *tracker) relistResumed(i *informer) {
	if t.cfg.RelistResumed && i.watch != nil && !i.singleName && i.watch.versioned() && time.Since(t.born) < resumeWindow {
		i.watch.expire()
		t.log.Info("Ended a resumed watch, so that the subject relists", "resource", i.watch.scope.GroupResource().String())
	}
}

// farewell returns the 410 that ends an expired watch, or nothing if the stream stopped where no
// event can follow. The watch that resumes it is then answered with one.
func farewell(c *call) []byte {
	timeout := time.NewTimer(maxBacklog)
	defer timeout.Stop()
	select {
	case <-c.observed:
	case <-timeout.C:
		return nil
	}
	if !c.whole {
		return nil
	}
	frame, err := expiredEvent(c.reply)
	if err != nil {
		return nil
	}
	return frame
}

func expiredEvent(r reply) ([]byte, error) {
	status := failure(http.StatusGone, metav1.StatusReasonExpired, "too old resource version: stalewatch asks for a relist")
	event := metav1.WatchEvent{Type: string(wire.Error)}
	var frame []byte
	var statusErr, envelopeErr, err error
	opcode := byte(opText)
	if wire.EncodingOf(r.contentType) == wire.Protobuf {
		envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: status.APIVersion, Kind: status.Kind}}
		envelope.Raw, statusErr = status.Marshal()
		frame, envelopeErr = envelope.Marshal()
		event.Object.Raw = append([]byte("k8s\x00"), frame...)
		frame, err = event.Marshal()
		opcode = opBinary
		if !r.websocket {
			frame = append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
		}
	} else {
		event.Object.Raw, statusErr = json.Marshal(status)
		frame, err = json.Marshal(event)
		frame = append(frame, '\n')
	}
	if r.websocket {
		const normalClosure = 1000
		frame = append(socketFrame(opcode, frame), socketFrame(opClose, binary.BigEndian.AppendUint16(nil, normalClosure))...)
	}
	return frame, errors.Join(statusErr, envelopeErr, err)
}
