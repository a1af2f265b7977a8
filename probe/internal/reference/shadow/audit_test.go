package shadow

import (
	"testing"
	"time"
)

func TestTheAuditRepairsWhatTheWatchCacheLost(t *testing.T) {
	for _, lost := range []write{{name: "a", lost: true}, {name: "a", lost: true, deleted: true}} {
		onBench(t, func(b *bench) {
			b.put("a", "b")
			var seen recorder
			h := b.start(Need{Audit: 5 * time.Second, Inspector: &seen})
			b.write(lost)
			b.pass(time.Minute)
			b.expectCurrent(h) // although the relist has met the same watch cache
			if _, relists, repairs := state(h); relists != 1 || repairs != 1 {
				b.Errorf("%d relists and %d repairs", relists, repairs)
			}
			var want string
			if !lost.deleted {
				want = b.writes[2].String()
			}
			h.Do(func() {
				if seen.objects["a"] != want {
					b.Errorf("the inspector has %q, want %q", seen.objects["a"], want)
				}
			})
		})
	}
}

func TestAReadThatIsAheadOfTheWatchRepairsNothing(t *testing.T) {
	onBench(t, func(b *bench) {
		b.put("a")
		h := b.start(Need{})
		b.set(func() { b.deafBefore = time.Now() })
		b.put("a")
		if reading, err := h.Read(b.Context(), "a", false); err != nil || reading.Agrees {
			b.Fatalf("%+v, %v", reading, err)
		}
		b.pass(10 * time.Second) // the read sets off a verification
		b.expectCurrent(h)
		if _, relists, repairs := state(h); relists+repairs > 0 {
			b.Errorf("%d relists and %d repairs", relists, repairs)
		}
	})
}

func TestConfirmingReads(t *testing.T) {
	for _, forbidGet := range []bool{false, true} {
		onBench(t, func(b *bench) {
			b.put("a", "b")
			b.forbidGet = forbidGet
			h := b.start(Need{})
			for key, want := range map[string]string{"a": b.writes[0].String(), "absent": ""} {
				reading, err := h.Read(b.Context(), key, true)
				if err != nil || !reading.Agrees || string(reading.Object) != want || reading.State.Exists() != (want != "") {
					b.Errorf("%s: %+v, %v", key, reading, err)
				}
			}
			if reads := b.count()["get"]; reads > 3 {
				b.Errorf("%d requests: a refused get must not be tried each time", reads)
			}
			b.set(func() { b.down = true })
			if _, err := h.Read(b.Context(), "a", false); err == nil {
				b.Error("a failed read passed for an answer")
			}
		})
	}
}

func TestAReadAppliesTheLabelSelectorAndRefusesPaths(t *testing.T) {
	onBench(t, func(b *bench) {
		b.put("a")
		scope := b.start(Need{}).Scope()
		scope.Selector = "app=x"
		s := newShadow(b.pool, scope)
		if reading, err := s.Read(b.Context(), "a", false); err != nil || reading.State.Exists() {
			b.Errorf("an object without the label: %+v, %v", reading, err)
		}
		if _, err := s.Read(b.Context(), "n/..", false); err == nil {
			b.Error("a path passed for a name")
		}
	})
}
