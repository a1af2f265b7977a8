package hook

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// requestKey has the shape of controller-runtime's reconcile.Request.
type requestKey struct{ types.NamespacedName }

func requestFor(name string) requestKey {
	return requestKey{types.NamespacedName{Namespace: "ns", Name: name}}
}

// plant is a controller whose every step the test makes.
type plant struct {
	*bench
	queue   *queueState
	owners  *handler
	version int
	// The next event is enqueued under key, with delay. A nil key drops it.
	key   any
	delay time.Duration
}

func newPlant(t *testing.T) *plant {
	p := &plant{bench: newBench(t)}
	p.now.Store(int64(time.Minute))
	p.queue = p.work.newQueue()
	p.owners = p.newHandler()
	return p
}

func (p *plant) newHandler() *handler {
	return newDirectHandler(p.reporter, func() {
		if p.key != nil {
			p.queue.enqueued(p.work.calls.current(), p.key, p.delay)
		}
	})
}

func (p *plant) next(name string) *object {
	p.version++
	return newObject(name, strconv.Itoa(p.version))
}

func (p *plant) reconcile(succeeds bool) {
	p.queue.began(p.key)
	p.queue.ended(p.key, succeeds)
}

// change edits each object, and reconciles it.
func (p *plant) change(succeeds bool, names ...string) {
	for _, name := range names {
		p.key = requestFor(name)
		p.owners.OnAdd(p.next(name), false)
		p.reconcile(succeeds)
	}
}

// after lets time pass, and returns what a scan then finds of a handler.
func (p *plant) after(d time.Duration, h *handler) findings {
	p.now.Add(int64(d))
	p.work.scan(p.clock())
	_, found := p.work.status(h.view.reconciled.Load())
	return found
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func outcomeOf(r workReport) string {
	switch {
	case r.WholeSince > 0:
		return "whole"
	case r.DoubtSince > 0:
		return "doubt"
	default:
		return "objects"
	}
}

func TestWhenAControllerFailsAsAWhole(t *testing.T) {
	for name, c := range map[string]struct {
		play   func(p *plant)
		failed int
		want   string
	}{
		"its only object": {func(p *plant) { p.change(false, "a") }, 1, "objects"},
		"both objects":    {func(p *plant) { p.change(false, "a", "b") }, 2, "doubt"},
		"all of three":    {func(p *plant) { p.change(false, "a", "b", "c") }, 3, "whole"},
		"three of four": {func(p *plant) {
			p.change(true, "healthy")
			p.change(false, "a", "b", "c")
		}, 3, "objects"},
		"all but a paused one": {func(p *plant) {
			p.change(false, numbered("o", 50)...)
			p.change(true, "paused")
		}, 50, "whole"},
		"every object that was edited of late": {func(p *plant) {
			p.change(true, numbered("o", 50)...)
			p.change(false, numbered("o", 5)...)
		}, 5, "doubt"},
		"and then one succeeds": {func(p *plant) {
			p.change(true, numbered("o", 50)...)
			p.change(false, numbered("o", 5)...)
			p.change(true, "o49")
		}, 5, "objects"},
		"broken objects that come last in the first list": {func(p *plant) {
			for i, name := range numbered("o", 50) {
				p.key = requestFor(name)
				p.owners.OnAdd(p.next(name), true)
				p.reconcile(i < 40)
			}
		}, 10, "objects"},
		"all that its predicate lets through": {func(p *plant) {
			for _, name := range numbered("of-another-class", 50) {
				p.owners.OnAdd(p.next(name), true)
			}
			p.change(false, "a", "b", "c")
		}, 3, "whole"},
		"all that are left": {func(p *plant) {
			p.change(true, numbered("o", 50)...)
			for _, name := range numbered("o", 50) {
				p.key = requestFor(name)
				p.owners.OnDelete(p.next(name))
				p.reconcile(true)
			}
			p.change(false, "a", "b", "c")
		}, 3, "whole"},
		"its one key for all objects": {func(p *plant) {
			p.key = "sync"
			for _, name := range numbered("o", 3) {
				p.owners.OnAdd(p.next(name), false)
			}
			p.reconcile(false)
		}, 1, "whole"},
	} {
		p := newPlant(t)
		c.play(p)
		found := p.after(stuckAfter, p.owners)
		if got := outcomeOf(found.report); got != c.want || found.report.Failed != c.failed || len(found.report.FailedKeys) > maxFailedNamed {
			t.Errorf("%s: %s with %+v, want %s with %d failed", name, got, found.report, c.want, c.failed)
		}
		if waits := len(p.owners.view.reconciled.Load().pending) > 0; waits != (c.want == "whole") || waits != (found.stuck == stuckFailing) {
			t.Errorf("%s: changes wait: %t, for the reason %q", name, waits, found.stuck)
		}
	}
}

// The model knows each object's last outcome.
func TestFailuresAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := newPlant(t)
		p.change(true, "o0")
		fails := map[string]bool{"o0": false}
		for range 100 {
			name := "o" + strconv.Itoa(random.IntN(5))
			if _, exists := fails[name]; exists && random.IntN(5) == 0 {
				p.key = nil
				p.owners.OnDelete(p.next(name))
				delete(fails, name)
			} else {
				fails[name] = random.Uint64N(10) <= seed%10
				p.change(!fails[name], name)
			}
			var got, want []string
			for name, failed := range fails {
				if failed {
					want = append(want, "ns/"+name)
				}
			}
			report := p.after(stuckAfter, p.owners).report
			for _, failed := range report.FailedKeys {
				got = append(got, failed.Key)
			}
			slices.Sort(got)
			slices.Sort(want)
			whole := len(want) >= 3 && len(want) == len(fails)
			if !slices.Equal(got, want) || report.Failed != len(want) || whole != (report.WholeSince > 0) {
				t.Fatalf("seed %d: got %+v, want %v of %d", seed, report, want, len(fails))
			}
			if pending := p.owners.view.reconciled.Load().pending; !whole && len(pending) > 0 {
				t.Fatalf("seed %d: %d objects still wait", seed, len(pending))
			}
		}
	}
}

func TestAFailureThatTheNextAttemptCuresIsNoFinding(t *testing.T) {
	p := newPlant(t)
	p.change(false, "a")
	if found := p.after(stuckAfter/2, p.owners); found.report.Failed > 0 || reconciledVersion(p.owners, "a") != "" {
		t.Errorf("found %+v", found)
	}
	p.reconcile(true)
	if record := p.owners.view.reconciled.Load().view.table; record.records[record.slot(objectKey{"ns", "a"})].dropped {
		t.Error("its lag is not measured")
	}
}

func TestTheOwnerIsNamedAndNotItsChild(t *testing.T) {
	for _, childName := range []string{"child", "owner"} {
		p := newPlant(t)
		children := p.newHandler()
		p.key = requestFor("owner")
		child := p.next(childName)
		child.OwnerReferences = []metav1.OwnerReference{{Name: "owner"}}
		children.OnAdd(child, false)
		p.change(false, "owner")

		ofOwners, ofChildren := p.after(stuckAfter, p.owners).report, p.after(0, children).report
		if len(ofOwners.FailedKeys) != 1 || ofOwners.FailedKeys[0].Key != "ns/owner" || ofChildren.Failed > 0 || reconciledVersion(children, childName) == "" {
			t.Errorf("with the child %q: %+v and %+v", childName, ofOwners, ofChildren)
		}
		p.queue.began(p.key) // a retry, which no change waits for
		ofOwners, ofChildren = p.after(stuckAfter, p.owners).report, p.after(0, children).report
		if ofOwners.Running == nil || ofOwners.Running.Key != "ns/owner" || ofChildren.Running != nil {
			t.Errorf("with the child %q: %+v and %+v", childName, ofOwners, ofChildren)
		}
	}
}

func TestAKeyThatNamesNoObjectStaysInTheProcess(t *testing.T) {
	type credentials struct{ User, Password string }
	type behindPointer struct{ *types.NamespacedName }
	for _, key := range []any{"https://user:secret@host", credentials{"user", "secret"}, requestFor("secret"), behindPointer{}, 7} {
		p := newPlant(t)
		p.change(true, "a")
		p.key = key
		p.owners.OnAdd(p.next("a"), false)
		p.reconcile(false)
		p.queue.began(key)
		if report := p.after(stuckAfter, p.owners).report; report.Failed != 1 || report.FailedKeys != nil || report.Running.Key != "" {
			t.Errorf("%v: %+v", key, report)
		}
		if report := p.after(unnamedFailureLife, p.owners).report; report.Failed > 0 {
			t.Errorf("%v is never forgotten", key)
		}
	}
}

func TestAnEditOfABrokenObject(t *testing.T) {
	for delay, want := range map[time.Duration]string{0: stuckStarved, afterBackoff: ""} {
		p := newPlant(t)
		p.change(false, "a")
		p.after(stuckAfter, p.owners)
		p.delay = delay
		p.owners.OnAdd(p.next("a"), false)
		if got := p.after(time.Minute, p.owners).stuck; got != want {
			t.Errorf("with the delay %v it is %q, want %q", delay, got, want)
		}
	}
}

func TestAQueueDoesNotKeepTheHandlersOfStoppedInformers(t *testing.T) {
	p := newPlant(t)
	p.change(true, "a")
	for i := range 100 {
		p.newHandler().OnAdd(p.next(fmt.Sprint("child", i)), false)
		p.reconcile(true)
	}
	eventually(t, "them to be collected", func() bool {
		runtime.GC()
		p.after(time.Second, p.owners)
		return len(p.queue.feeds) == 1
	})
}
