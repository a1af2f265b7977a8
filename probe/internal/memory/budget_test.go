package memory

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const keyLength = 85

var (
	large = kube.Scope{Namespace: "large"}
	small = kube.Scope{Namespace: "small"}
)

// process is a budget of 128 MiB, on a fake clock and with memory that the test sets.
type process struct {
	*Budget
	usedMiB, garbageMiB atomic.Int64
}

func inProcess(t *testing.T, test func(*testing.T, *process)) {
	synctest.Test(t, func(t *testing.T) {
		p := &process{Budget: NewBudget(slog.New(slog.DiscardHandler))}
		p.inUse = func() int64 { return (p.usedMiB.Load() + p.garbageMiB.Load()) * mebibyte }
		p.collect = func() { p.garbageMiB.Store(0) }
		p.setLimit = func(int64) int64 { return 0 }
		p.SetLimit(128 * mebibyte)
		go p.Run(t.Context())
		test(t, p)
	})
}

// shed grows the large scope until it is shed, and lets go of it.
func (p *process) shed(t *testing.T, objects int) *Claim {
	t.Helper()
	claim := p.Claim(large)
	p.usedMiB.Store(95)
	claim.Holds(objects, keyLength)
	if claim.WhyShed() == "" {
		t.Fatal("the scope was not shed")
	}
	p.usedMiB.Store(10)
	return claim
}

func TestOnlyTheLargestScopeIsShedAndNotForGarbage(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		other := p.Claim(small)
		p.usedMiB.Store(80)
		p.garbageMiB.Store(20)
		if !p.AdmitList(large, 1000*Step, keyLength) {
			t.Fatal("a scope was shed for garbage")
		}
		p.usedMiB.Store(95)
		other.Holds(10*Step, keyLength)
		if p.AdmitList(large, 1001*Step, keyLength) || other.WhyShed() != "" {
			t.Errorf("large: %q; small: %q", p.WhyShed(large), other.WhyShed())
		}
		time.Sleep(2 * time.Second) // and the memory stays in use
		if other.WhyShed() == "" {
			t.Error("the next scope was not shed")
		}
	})
}

func TestScopesThatWouldFreeNothingStay(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claim := p.Claim(small)
		p.usedMiB.Store(200)
		claim.Holds(Step-1, keyLength)
		time.Sleep(time.Minute)
		if why := claim.WhyShed(); why != "" {
			t.Error(why)
		}
	})
}

func TestTheNamedLimitDoesAndASmallerOneDoesNot(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claim := p.shed(t, 900_000)
		claim.Counted(2_000_000)
		time.Sleep(2 * time.Hour)
		if why := claim.WhyShed(); !strings.HasSuffix(why, "of 128 MiB; 384 MiB would do") {
			t.Fatalf("got %q", why)
		}
		for _, limit := range []int64{320, 384} {
			p.SetLimit(limit * mebibyte)
			time.Sleep(2 * reviewInterval)
			if why := claim.WhyShed(); (why == "") != (limit == 384) {
				t.Errorf("with %d MiB: %q", limit, why)
			}
		}
	})
}

func TestAScopeThatIsShedAgainAndAgainWaitsLonger(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		for _, want := range []time.Duration{shortestWait, 2 * shortestWait, 4 * shortestWait} {
			claim := p.shed(t, 200_000)
			began := time.Now()
			claim.Await(t.Context(), false)
			if waited := time.Since(began); waited < want || waited > want+reviewInterval {
				t.Fatalf("taken back after %s, want %s", waited, want)
			}
		}
	})
}

func TestAScopeThatCannotBeCountedIsTriedAgain(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claim := p.shed(t, 900_000)
		began := time.Now()
		claim.Await(t.Context(), false)
		if waited := time.Since(began); waited < longestWait {
			t.Errorf("taken back after %s", waited)
		}
	})
}

func TestLimitsConvertBothWays(t *testing.T) {
	for limit, goLimit := range map[int64]int64{48: 24, 128: 104, 1000: 900} {
		if goLimitFor(limit*mebibyte) != goLimit*mebibyte || limitFor(goLimit*mebibyte) != limit*mebibyte {
			t.Errorf("%d MiB gives %d, and %d MiB gives %d", limit, goLimitFor(limit*mebibyte), goLimit, limitFor(goLimit*mebibyte))
		}
	}
	if got := findGoLimit(30 * mebibyte); got != 30*mebibyte {
		t.Errorf("a low GOMEMLIMIT became %d", got)
	}
}
