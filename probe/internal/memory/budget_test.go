package memory

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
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
	container           atomic.Int64
	changed             pace.Waker
}

func (p *process) awaitReturn(claim *Claim) {
	for claim.WhyShed() != "" {
		<-p.changed
	}
}

func inProcess(t *testing.T, test func(*testing.T, *process)) {
	synctest.Test(t, func(t *testing.T) {
		p := &process{Budget: NewBudget(slog.New(slog.DiscardHandler)), changed: pace.NewWaker()}
		p.container.Store(unlimited)
		p.containerLimit = p.container.Load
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
	claim := p.Claim(large, p.changed.Wake)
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
		other := p.Claim(small, func() {})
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
		claim := p.Claim(small, func() {})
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
			p.awaitReturn(claim)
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
		p.awaitReturn(claim)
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
}

func TestWhichLimitApplies(t *testing.T) {
	for name, c := range map[string]struct{ flag, environment, first, now, want int64 }{
		"as injected":                      {0, 104, 128, 128, 104},
		"lowered in place":                 {0, 104, 128, 96, 72},
		"raised in place":                  {0, 104, 128, 200, 176},
		"a low GOMEMLIMIT of the user's":   {0, 30, 128, 200, 30},
		"the flag":                         {200, 104, 1000, 1000, 176},
		"the flag, in a smaller container": {200, 104, 1000, 96, 72},
	} {
		b := &Budget{configured: c.flag * mebibyte, fromEnvironment: c.environment * mebibyte, firstContainerLimit: c.first * mebibyte}
		if got := b.findGoLimit(c.now*mebibyte) / mebibyte; got != c.want {
			t.Errorf("%s: got %d MiB, want %d", name, got, c.want)
		}
	}
}

func TestALimitThatIsChangedInPlaceIsFollowed(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claim := p.Claim(large, p.changed.Wake)
		p.usedMiB.Store(60)
		claim.Holds(100_000, keyLength)
		p.container.Store(64 * mebibyte)
		time.Sleep(limitInterval + reviewInterval)
		if why := claim.WhyShed(); !strings.Contains(why, "limit of 64 MiB") || p.Limit() != 64*mebibyte {
			t.Fatalf("with a limit of %d: %q", p.Limit(), why)
		}
		p.container.Store(128 * mebibyte)
		time.Sleep(limitInterval + reviewInterval)
		if why := claim.WhyShed(); why != "" {
			t.Error(why)
		}
	})
}

func claimMany(p *process, scopes int) (claims []*Claim) {
	for n := range scopes {
		claims = append(claims, p.Claim(kube.Scope{Namespace: strconv.Itoa(n)}, func() {}))
	}
	return claims
}

func countJudged(claims []*Claim) (judged int) {
	for _, claim := range claims {
		if claim.WhyShed() == "" {
			judged++
		}
	}
	return judged
}

func TestScopesThatStartTogetherAreAdmittedOnlyAsFarAsTheyWillFit(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		p.usedMiB.Store(10)
		claims := claimMany(p, 5000)
		time.Sleep(2 * shortestWait) // and none has got as far as a list
		if got, want := countJudged(claims), int((p.share(smallFitAt)-10*mebibyte)/scopeBytes); got != want {
			t.Fatalf("%d scopes are judged, want %d", got, want)
		}
		if why := claims[4999].WhyShed(); why != "not all 5000 scopes fit in a memory limit of 128 MiB; they take at least 224 MiB" {
			t.Errorf("got %q", why)
		}
		p.SetLimit(224 * mebibyte)
		time.Sleep(2 * reviewInterval)
		if got := countJudged(claims); got != len(claims) {
			t.Errorf("%d scopes are judged under the limit that was named", got)
		}
	})
}

func TestSmallScopesAreShedDownToASampleAndComeBackTogether(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claims := claimMany(p, 1500)
		for _, claim := range claims {
			claim.Listed(1)
		}
		p.usedMiB.Store(100)
		time.Sleep(burstTime - reviewInterval)
		if got := countJudged(claims); got != len(claims) {
			t.Fatalf("a burst left %d scopes judged", got)
		}
		time.Sleep(10 * time.Second)
		kept := int(p.share(keptShare) / (scopeBytes + ledger.Footprint(1, 0)))
		if got := countJudged(claims); got != kept || countJudged(claims[:kept]) != kept {
			t.Fatalf("%d scopes are judged", got)
		}
		p.usedMiB.Store(20)
		time.Sleep(shortestWait)
		if got := countJudged(claims); got != len(claims) {
			t.Errorf("%d scopes are judged again", got)
		}
		for _, claim := range claims {
			claim.Release()
		}
		if p.promised != 0 {
			t.Errorf("%d bytes are still promised", p.promised)
		}
	})
}

func TestTheRuntimeIsKeptBelowTheLimitUntilItNeedsAll(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		for used, want := range map[int64]int64{10: 93, 78: 98, 88: 104} {
			p.usedMiB.Store(used)
			time.Sleep(2 * reviewInterval)
			p.mu.Lock()
			if got := p.runtimeLimit / mebibyte; got != want {
				t.Errorf("with %d MiB in use the runtime may take %d, want %d", used, got, want)
			}
			p.mu.Unlock()
		}
	})
}

func TestSmallScopesThatProveLargerThanAllowedForAreShedAsTheyList(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claims := claimMany(p, 2000)
		for i, claim := range claims {
			p.usedMiB.Store(int64(i / 10))
			claim.Listed(Step - 1)
		}
		if got := countJudged(claims); got < 830 || got > 840 {
			t.Errorf("%d scopes are judged", got)
		}
	})
}

func TestWhatIsReservedForViewsIsNotGivenToScopes(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		p.ReserveForViews(1_000_000)
		claims := claimMany(p, 2*keptScopes)
		time.Sleep(2 * shortestWait)
		reserved := countJudged(claims)
		p.ReserveForViews(0)
		time.Sleep(2 * reviewInterval)
		if reserved != keptScopes || countJudged(claims) != len(claims) {
			t.Errorf("%d scopes were judged, and then %d", reserved, countJudged(claims))
		}
	})
}

func TestTheLatestSmallScopesAreShedWhateverOrderTheyListIn(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		claims := claimMany(p, 2800)
		listed := 0
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(claims)) {
			if claims[i].WhyShed() == "" {
				listed++
				p.usedMiB.Store(int64(listed / 28))
				claims[i].Listed(1)
			}
		}
		if countJudged(claims[:1000]) != 1000 || countJudged(claims) == len(claims) {
			t.Errorf("%d scopes are judged, and %d of the first 1,000", countJudged(claims), countJudged(claims[:1000]))
		}
	})
}
