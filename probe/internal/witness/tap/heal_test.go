package tap

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	healAfter    = time.Minute
	protobufType = "application/vnd.kubernetes.protobuf"
)

func (b *bench) turnStale() { b.sink.do(func() { b.sink.staleSince = time.Now() }) }

func endsWith410(received string) bool {
	lines := strings.Split(strings.TrimSpace(received), "\n")
	last := lines[len(lines)-1]
	return strings.HasPrefix(last, `{"type":"ERROR"`) && strings.Contains(last, `"code":410`)
}

func TestHealingEndsTheWatchWith410AndBacksOff(t *testing.T) {
	onBench(t, spec.Tap{HealAfter: healAfter}, func(b *bench) {
		b.turnStale()
		last := time.Now()
		for _, minutes := range []time.Duration{1, 1, 2, 4, 8, 16, 30, 30} {
			got := <-b.informer().send(event("ADDED", "b@6")).received
			if !strings.HasPrefix(got, event("ADDED", "b@6")) || !endsWith410(got) {
				t.Fatalf("the client got %q", got)
			}
			if waited := time.Since(last).Round(time.Second); waited != minutes*time.Minute {
				t.Fatalf("healed after %s, want %d minutes", waited, minutes)
			}
			last = time.Now()
		}
		b.count("heals", &b.sink.heals, 8)
	})
}

func TestHealingWithinAFrameAnswersTheNextWatch(t *testing.T) {
	onBench(t, spec.Tap{HealAfter: healAfter}, func(b *bench) {
		b.turnStale()
		sent := event("ADDED", "b@6") + `{"type":"ADD`
		if got := <-b.informer().send(sent).received; got != sent {
			t.Fatalf("the client got %q", got)
		}
		if got := <-b.watch("6").received; !endsWith410(got) {
			t.Fatalf("its next watch got %q", got)
		}
	})
}

func TestHealingLeavesAlone(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg   spec.Tap
		stale bool
		frame string
	}{
		"by default":     {spec.Tap{}, true, " "},
		"the unproven":   {spec.Tap{HealAfter: healAfter}, false, " "},
		"the unreadable": {spec.Tap{HealAfter: healAfter}, true, "{}"},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, tc.cfg, func(b *bench) {
				if tc.stale {
					b.turnStale()
				}
				w := b.informer().send(tc.frame)
				time.Sleep(time.Hour)
				if got := w.end(); got != tc.frame {
					t.Errorf("the client got %q", got)
				}
				b.count("heals", &b.sink.heals, 0)
			})
		})
	}
}

func TestAResumedWatchIsMadeToRelistOnce(t *testing.T) {
	onBench(t, spec.Tap{RelistResumed: true}, func(b *bench) {
		if got := <-b.watch("3").received; !endsWith410(got) {
			t.Fatalf("the client got %q", got)
		}
		w := b.watch("4") // a client that cannot list
		time.Sleep(time.Minute)
		if got := w.end(); got != "" {
			t.Fatalf("the client got %q", got)
		}
	})
}

func TestTheExpiredEventInEveryEncoding(t *testing.T) {
	for _, r := range []reply{
		{contentType: "application/json"}, {contentType: protobufType},
		{contentType: "application/json", websocket: true}, {contentType: protobufType, websocket: true},
	} {
		frame, err := expiredEvent(r)
		if err != nil {
			t.Fatal(err)
		}
		var stream io.Reader = bytes.NewReader(frame)
		if r.websocket {
			stream = newSocketReader(stream, r.contentType)
		}
		events, _ := wire.NewWatch(stream, r.contentType)
		if e, err := events.Next(); err != nil || e.Type != wire.Error || e.Code != 410 {
			t.Errorf("%+v: got %+v, %v", r, e, err)
		}
	}
}
