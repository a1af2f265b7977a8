package tap

import (
	"bytes"
	"io"
	"net/http"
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

func TestTheCauseStaysThroughAHeal(t *testing.T) {
	onBench(t, spec.Tap{HealAfter: healAfter}, func(b *bench) {
		b.turnStale()
		<-b.informer().received
		b.after(2*time.Second, "[a@1]")
		list := b.get(firstList, http.StatusOK)
		b.after(time.Second, "[a@1]")
		list.end()
	})
}

func TestAHealEndsTheOtherWatchesOfASilentConnection(t *testing.T) {
	for name, talks := range map[string]bool{"silent": false, "alive": true} {
		t.Run(name, func(t *testing.T) {
			onBench(t, spec.Tap{HealAfter: healAfter}, func(b *bench) {
				b.http2 = true
				watches := []*exchange{b.informer(), b.informer()}
				time.Sleep(time.Second)
				b.turnStale()
				time.Sleep(healAfter / 2)
				if talks {
					watches[0].send(event("ADDED", "b@6"))
					watches[1].send(event("ADDED", "b@6"))
				}
				time.Sleep(healAfter/2 + 3*reviewInterval)
				healed := 0
				for _, w := range watches {
					if endsWith410(<-w.received) {
						healed++
					}
				}
				// Both are stale here. On a live connection each needs its own 410.
				if want := map[bool]int{false: 1, true: 2}[talks]; healed != want {
					t.Errorf("%d watches got a 410, want %d", healed, want)
				}
			})
		})
	}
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

func TestAHealOfAWatchThatIsPastItsTimeoutIsNoTimeout(t *testing.T) {
	onBench(t, spec.Tap{HealAfter: healAfter}, func(b *bench) {
		b.list("", "5", "a@1")
		w := b.watch("5&timeoutSeconds=1")
		time.Sleep(time.Minute)
		b.turnStale()
		<-w.received
		b.after(time.Minute, "[a@1] watch_not_reopened stopped")
	})
}
