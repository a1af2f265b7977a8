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
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// healOne heals at most one informer, so that a subject whose every watch is stalled does not
// relist them all at once.
func (t *tracker) healOne(now time.Time) (healed bool) {
	if t.cfg.HealAfter <= 0 {
		return false
	}
	for s, i := range t.informers() {
		// A client that does not read would not read the 410 either.
		if !i.state.MayHeal(now) || i.watch.expired.Load() || i.feed.isStuck() {
			continue
		}
		onset, confirmed := i.feed.cache.StaleSince()
		if !confirmed || now.Sub(onset) < t.cfg.HealAfter {
			continue
		}
		t.reconnect() // the connection may be what is stalled
		others := t.endSilentNeighbours(i.watch, onset)
		t.step(i, informer.HealOrdered{HealAfter: t.cfg.HealAfter}, now)
		t.sink.Heal(s.Scope)
		t.log.Warn("Ended a stale watch, so that the subject relists", "resource", s.GroupResource().String(),
			"stale_for", now.Sub(onset).Round(time.Second), "next_heal_not_before", i.state.HealWait(), "other_watches_ended", others)
		return true
	}
	return false
}

// endSilentNeighbours ends the other watches of a stale one's connection, if none has carried a byte
// since the missed change. They get no 410: they resume on a new connection, and miss nothing.
func (t *tracker) endSilentNeighbours(stale *call, onset time.Time) (ended int) {
	var neighbours []*call
	for _, i := range t.informers() {
		c := i.watch
		if c == nil || !c.multiplexed || c.exchange.Conn != stale.exchange.Conn || c.began.After(onset) {
			continue
		}
		if c.queue.latest().At.After(onset.Add(informer.ShadowLag)) {
			return 0
		}
		if c != stale {
			neighbours = append(neighbours, c)
		}
	}
	for _, c := range neighbours {
		c.end(byServer)
	}
	return len(neighbours)
}

// goneEvent returns the 410 that ends an expired watch, or nothing if the stream stopped where no
// event can follow. The watch that resumes it is then answered with one.
func goneEvent(c *call) []byte {
	timeout := time.NewTimer(informer.MaxBacklog)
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
