package hookd

import (
	"strings"
	"testing"
)

func TestUnseenInformersAreGapsUntilDeclared(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	if got := b.subject.coverage(nil, false); len(got.gaps) > 0 || !got.uncertain {
		t.Errorf("an older library gives %+v", got)
	}
	p.send(`{"type":"unseen"}`)
	if got := b.subject.coverage(nil, false); len(got.gaps) > 0 || got.uncertain {
		t.Errorf("a process with everything hooked gives %+v", got)
	}

	p.send(`{"type":"unseen","unseen":[`+
		`{"kind":"informer","function":"example.com/op/pkg/watch.(*Manager).Start","source":"m.go:7","count":4},`+
		`{"kind":"informer","path":"/apis/apps/v1/namespaces/ns/deployments","function":"sigs.k8s.io/controller-runtime/pkg/cache/internal.f","count":1},`+
		`{"kind":"handler","path":"/api/v1/secrets","count":1}]}`, `{"type":"tick","unscoped":1}`)
	gaps := b.subject.coverage(nil, false).gaps
	for i, want := range [][]string{
		{"1 hooked informer of unknown scope", "hook.Transport"},
		{"4 informers, started by example.com/op/pkg/watch.(*Manager).Start (m.go:7)", "hook.Attach", "hook.Transport"},
		{"NewInformer = hook.NewInformer", "--hook.out-of-scope=deployments.apps"},
		{"1 event handler", "--hook.out-of-scope=secrets"},
	} {
		for _, part := range want {
			if !strings.Contains(gaps[i].Detail, part) {
				t.Errorf("%q lacks %q", gaps[i].Detail, part)
			}
		}
	}

	for name, hides := range map[string]int{
		"unscoped": 1, "secrets": 1, "deployments.apps": 1, "example.com/op": 1, "example.com/op/pkg/watch": 1,
		"example.com/op/pkg/watch.(*Manager).Start": 1, "example.com/op/pkg/wat": 0, "deployments": 0, "": 0,
	} {
		if got := len(gaps) - len(b.subject.coverage([]string{name}, false).gaps); got != hides {
			t.Errorf("%q hides %d gaps, want %d", name, got, hides)
		}
	}
	p.hangUp()
	if got := b.subject.coverage(nil, false); len(got.gaps) > 0 {
		t.Errorf("a process that is gone gives %+v", got)
	}
}

func TestAnInformerThatIsReadAndNotStartedIsAGapExceptInAStandby(t *testing.T) {
	b := newBench(t)
	b.connected().send(`{"type":"unseen","unseen":[{"kind":"unstarted","function":"main.setUp","count":1}]}`)
	if gaps := b.subject.coverage(nil, false).gaps; len(gaps) != 1 || !strings.Contains(gaps[0].Detail, "main.setUp: read from, and not started") {
		t.Errorf("got %+v", gaps)
	}
	if gaps := b.subject.coverage(nil, true).gaps; len(gaps) > 0 {
		t.Errorf("a standby has %+v", gaps)
	}
}
