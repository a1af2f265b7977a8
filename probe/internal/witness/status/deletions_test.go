package status

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

var ourFinalizer = wire.Finalizer{Name: "example.com/cleanup", Manager: "ours"}

// deleted is an object that was deleted at 100 s, which raised its generation to 2.
func deleted(at int, status string) version {
	return version{generation: 2, edited: 1, deleted: 100, written: at, status: status}
}

func TestDeletionIsAChange(t *testing.T) {
	before := done(1, 1)
	untouched := deleted(1, before.status)
	hung := written(1, 1, 1, begun(1))
	suspended := untouched
	suspended.spec = `"suspend":true`
	edited := written(2, 10, 1, before.status)
	for name, c := range map[string]struct {
		versions []version
		verdicts map[int]string
		stuck    uint64
	}{
		"no answer":           {[]version{before, untouched}, map[int]string{400: fresh, 401: unanswered}, 1},
		"no answer, listed":   {[]version{untouched}, map[int]string{400: fresh, 401: unanswered}, 1},
		"the new generation":  {[]version{before, untouched, deleted(100, conditions(2, "Ready=False/Draining"))}, map[int]string{401: fresh}, 1},
		"a new phase":         {[]version{before, untouched, deleted(101, before.status+`,"phase":"Deleting"`)}, map[int]string{401: fresh}, 1},
		"a new phase, listed": {[]version{deleted(101, before.status+`,"phase":"Deleting"`)}, map[int]string{401: fresh}, 1},
		"a heartbeat":         {[]version{before, untouched, deleted(150, before.status+`,"beats":7`)}, map[int]string{401: unanswered}, 1},
		"an earlier reconcile ends": {
			[]version{hung, deleted(1, begun(1)), deleted(101, before.status)}, map[int]string{401: unanswered}, 1,
		},
		"the clean-up hangs":     {[]version{before, untouched, deleted(101, begun(2))}, map[int]string{401: fresh, 402: hanging}, 1},
		"deleted while it hangs": {[]version{hung, deleted(1, begun(1))}, map[int]string{302: hanging, 401: hanging}, 1},
		"deleted while an edit waits": {
			[]version{before, edited, {generation: 3, edited: 10, deleted: 100, written: 1, status: before.status}},
			map[int]string{310: fresh, 311: unanswered}, 1,
		},
		"suspended": {[]version{before, suspended}, map[int]string{401: fresh}, 0},
		"a kind with no generation": {
			[]version{written(1, 1, 1, `"phase":"Bound"`), deleted(1, `"phase":"Bound"`)}, map[int]string{400: noNumber, 401: unanswered}, 1,
		},
	} {
		b := newBed(with(spec.Status{UsualExemptions: true})).play(c.versions...).hold("a", 100, ourFinalizer)
		for second, want := range c.verdicts {
			if got := b.verdict(second); got != want {
				t.Errorf("%s: %q at %d s, want %q", name, got, second, want)
			}
		}
		if early, stuck := b.summary(400).stuck.Total(), b.summary(401).stuck.Total(); early != 0 || stuck != c.stuck {
			t.Errorf("%s: %d stuck within the limit and %d after it, want %d", name, early, stuck, c.stuck)
		}
	}
}

func TestAStuckDeletionIsNamed(t *testing.T) {
	b := newBed(with(spec.Status{})).play(deleted(1, done(1, 1).status)).hold("a", 100, wire.Finalizer{Name: "other", Manager: "theirs"}, ourFinalizer)
	if got := b.summary(200).evidence; got.Since(got.OldestDeletion) != 100*time.Second {
		t.Errorf("the deletion is not pending: %+v", got)
	}
	sum := b.summary(700)
	if got := sum.stuck.Examples[0].String(); got != "a; held by the finalizer example.com/cleanup for 10m0s" {
		t.Errorf("the example is %q", got)
	}
	if risk := sum.evidence.AtRisk; len(risk) != 1 || risk[0].Key != "a" || risk[0].Age != 10*time.Minute {
		t.Errorf("at risk: %+v", risk)
	}
}

func TestWhoseFinalizer(t *testing.T) {
	configMaps := kube.Scope{Version: "v1", Resource: "configmaps"}
	named := witness.Target{Scope: configMaps}
	guessed := witness.Target{Scope: configMaps, Origin: witness.FromRights}
	for name, c := range map[string]struct {
		target    witness.Target
		managers  string
		finalizer wire.Finalizer
		stuck     uint64
	}{
		"the manager of its other kinds":  {guessed, "ours", ourFinalizer, 1},
		"another form of that name":       {guessed, "ours-status", ourFinalizer, 1},
		"another controller's":            {named, "theirs", ourFinalizer, 0},
		"nobody's":                        {named, "ours", wire.Finalizer{Name: "example.com/hold"}, 0},
		"a claim's protection":            {named, "ours", wire.Finalizer{Name: "kubernetes.io/pvc-protection", Manager: "ours"}, 0},
		"the garbage collector's":         {named, "ours", wire.Finalizer{Name: "foregroundDeletion", Manager: "ours"}, 0},
		"a controller's, on a named kind": {named, "", ourFinalizer, 1},
		"the same, on a guessed kind":     {guessed, "", ourFinalizer, 0},
		"from a manifest":                 {named, "", wire.Finalizer{Name: "example.com/hold", Manager: "argocd", WithContent: true}, 0},
		"added by hand":                   {named, "", wire.Finalizer{Name: "example.com/hold", Manager: "kubectl-patch"}, 0},
		"the named field manager's": {
			witness.Target{Scope: configMaps, Resource: spec.Resource{Status: spec.Status{FieldManager: "one, ours"}}}, "theirs", ourFinalizer, 1,
		},
	} {
		b := newBed(c.target).hold("a", 100, c.finalizer)
		b.known.managers = strings.Fields(c.managers)
		want := noNumber
		if c.stuck > 0 {
			want = unanswered
		}
		if got, stuck := b.verdict(401), b.summary(401).stuck.Total(); got != want || stuck != c.stuck {
			t.Errorf("%s: %q with %d stuck, want %q with %d", name, got, stuck, want, c.stuck)
		}
	}
}

func TestOnlyDeletions(t *testing.T) {
	b := newBed(with(spec.Status{FieldManager: "ours", OnlyDeletions: true})).play(written(2, 5, 1, ready))
	if got := b.verdict(999); got != fresh {
		t.Errorf("with a late edit: %q", got)
	}
	if got := b.hold("b", 100, ourFinalizer).verdict(999); got != unanswered {
		t.Errorf("with a late deletion: %q", got)
	}
}
