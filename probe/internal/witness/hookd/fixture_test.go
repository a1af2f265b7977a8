package hookd

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// recorder is a sink that writes down each call, with times counted from epoch.
type recorder struct {
	caches.Sink        // nil: the hook calls no other methods
	stops, named, full bool
	divergent          map[string]string

	mu     sync.Mutex
	calls  []string
	caches int
}

func (r *recorder) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (r *recorder) take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

func (r *recorder) SetUp(up bool, _ string)                      { r.note("up %t", up) }
func (r *recorder) SetStarted(at time.Time)                      { r.note("started %v", at.Sub(epoch)) }
func (r *recorder) Named(kube.Scope) bool                        { return r.named }
func (r *recorder) StopsInformers() bool                         { return r.stops }
func (r *recorder) WatchError(_ kube.Scope, why view.WatchError) { r.note("error %s", why) }
func (r *recorder) Withdraw(kube.Scope)                          { r.note("withdraw") }
func (r *recorder) Relist(kube.Scope)                            { r.note("relist") }

func (r *recorder) Open(scope kube.Scope, stage view.Stage) (caches.Handle, error) {
	if r.full {
		return nil, caches.ErrScopeCap
	}
	r.caches++
	r.note("%d open %s %s", r.caches, stage, scope)
	return recorded{recorder: r, id: r.caches}, nil
}

type recorded struct {
	caches.Handle // nil: the hook calls no other methods
	*recorder
	id int
}

func (c recorded) Replace(t *ledger.Table, version string, at time.Time) {
	c.note("%d replace %v %dB v%s %v", c.id, slices.Sorted(maps.Keys(maps.Collect(t.All()))), t.Bytes(), version, at.Sub(epoch))
}

func (c recorded) Put(key string, s ledger.State, size int, at time.Time) {
	c.note("%d put %s v%s %dB %v", c.id, key, s.Version, size, at.Sub(epoch))
}

func (c recorded) Delete(key, version string, at time.Time) {
	c.note("%d delete %s v%s %v", c.id, key, version, at.Sub(epoch))
}

func (c recorded) PutReconciled(key string, s ledger.State, version string, at time.Time) {
	c.note("%d reconciled %s v%s exists %t %v", c.id, key, version, s.Exists(), at.Sub(epoch))
}

func (c recorded) PutDropped(key string, s ledger.State, version string, at time.Time) {
	c.note("%d dropped %s v%s exists %t %v", c.id, key, version, s.Exists(), at.Sub(epoch))
}

func (c recorded) Divergent(time.Time, int) map[string]string { return c.divergent }

func (c recorded) Cost() view.Cost { return view.Cost{Objects: 33_000, Bytes: 1 << 30} }

func (c recorded) SetCondition(condition caches.Condition) {
	state := "sees"
	if condition.Unobservable() {
		state = "blind"
	}
	c.note("%d %s %s", c.id, state, condition.Cause())
}

func (c recorded) Close() { c.note("%d close", c.id) }

// bench is a subject with a clock that the test moves.
type bench struct {
	recorder
	t       testing.TB
	subject *subject
	now     time.Duration
}

func newBench(t testing.TB) *bench {
	b := &bench{t: t}
	b.subject = newSubject(&b.recorder, true, slog.New(slog.DiscardHandler), func() time.Time { return epoch.Add(b.now) })
	b.expect("up false")
	return b
}

// expect compares the calls since the last time, in any order: caches are reviewed in that of a map.
func (b *bench) expect(want ...string) {
	b.t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(b.take()))); diff != "" {
		b.t.Errorf("calls at %v (-want +got):\n%s", b.now, diff)
	}
}

// peer is a connection whose send returns when the subject has acted on the lines.
type peer struct {
	replies bytes.Buffer
	unread  bytes.Buffer
	hungry  func(struct{}) bool
	resume  func() (struct{}, bool)
	hangUp  func()
	ended   bool
}

func (b *bench) dial(lines ...string) *peer {
	p := &peer{}
	p.resume, p.hangUp = iter.Pull(func(yield func(struct{}) bool) {
		p.hungry = yield
		b.subject.serve(p)
		p.ended = true
	})
	b.t.Cleanup(p.hangUp)
	p.send(lines...)
	return p
}

func (p *peer) send(lines ...string) {
	for _, line := range lines {
		p.unread.WriteString(line + "\n")
	}
	p.resume()
}

func (p *peer) Read(buffer []byte) (int, error) {
	for p.unread.Len() == 0 {
		if !p.hungry(struct{}{}) {
			return 0, io.EOF
		}
	}
	return p.unread.Read(buffer)
}

func (p *peer) Write(reply []byte) (int, error) { return p.replies.Write(reply) }

func hello(process string) string {
	return fmt.Sprintf(`{"type":"hello","protocols":[1,2],"process":%q}`, process)
}

func tick(at time.Duration) string { return fmt.Sprintf(`{"type":"tick","at":%d}`, at.Microseconds()) }

const (
	open     = `{"type":"open","view":1,"stage":"cached","path":"/api/v1/pods"}`
	snapshot = `{"type":"snapshot","view":1}`
	synced   = `{"type":"synced","view":1,"version":"5"}`
)

// connected returns a process with one empty cache, which is in sight.
func (b *bench) connected() *peer {
	p := b.dial(hello("P"), open, snapshot, synced, tick(0))
	b.take()
	return p
}
