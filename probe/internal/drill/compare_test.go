package drill

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/internal/view"
)

var (
	pods    = view.Resource{Name: "pods"}
	widgets = view.Resource{Group: "example.com", Name: "widgets"}
)

// script makes up the record of a run, in which names, UIDs and times are random.
type script struct {
	*record
	random *rand.Rand
	last   map[string]change // by key
	counts map[moment]int
}

func newScript(seed uint64) *script {
	return &script{
		record: &record{
			watched:     map[view.Resource]bool{pods: true, widgets: true},
			followed:    map[view.Resource]string{pods: "v1", widgets: "v1"},
			definitions: map[string]bool{widgets.String(): true},
		},
		random: rand.New(rand.NewPCG(seed, 0)), last: map[string]change{}, counts: map[moment]int{},
	}
}

func (s *script) word() string { return fmt.Sprintf("%08x", s.random.Uint32()) }

// put creates or replaces an object. A name that ends in a dash is generated.
func (s *script) put(by actor, resource view.Resource, name, manifest string) change {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), &object.Object); err != nil {
		panic(err)
	}
	c := change{what: created, resource: resource, key: "default/" + name, uid: s.word() + "-0000-0000-0000-000000000000"}
	if strings.HasSuffix(name, "-") {
		c.generateName = name
		c.key += s.word()
	}
	verb := "create"
	if last, exists := s.last[c.key]; exists {
		verb = "patch"
		c.what = updated
		c.uid = last.uid
		c.before = last.after
	}
	object.SetUID(types.UID(c.uid))
	c.after = flatten(object, []string{"status.ignored"})
	return s.add(by, verb, c)
}

func (s *script) remove(by actor, key string) {
	c := s.last[key]
	c.what = deleted
	c.before = c.after
	c.after = nil
	s.add(by, "delete", c)
	delete(s.last, key)
}

func (s *script) add(by actor, verb string, c change) change {
	c.version = uint64(len(s.changes) + 1)
	c.at = time.Unix(int64(c.version), 0)
	s.changes = append(s.changes, c)
	s.last[c.key] = c
	m := moment{actor: by, verb: verb, resource: c.resource}
	s.counts[m]++
	m.nth = s.counts[m]
	s.writes = append(s.writes, write{
		moment: m, key: c.key, uid: c.uid, version: c.version, began: c.at, created: c.what == created, deleted: c.what == deleted,
	})
	return c
}

func (s *script) putOrphan() change {
	owner := s.put(byWorkload, widgets, "brief", "{}")
	s.remove(byWorkload, owner.key)
	return s.put(byController, pods, "orphan-", fmt.Sprintf("metadata: {ownerReferences: [{name: brief, uid: %s}]}", owner.uid))
}

func (s *script) judgeLast(kind view.WriteKind) { s.writes[len(s.writes)-1].staleKind = kind }

// healthy plays a correct controller, with everything that may differ by chance.
func healthy(seed uint64) *script {
	s := newScript(seed)
	owner := s.put(byWorkload, widgets, "one", "spec: {size: 2}")
	for _, name := range []string{"one-", "one-", "job" + s.word()} {
		s.put(byController, pods, name, fmt.Sprintf("metadata: {ownerReferences: [{name: one, uid: %s}]}", owner.uid))
	}
	s.put(byController, pods, "secret", fmt.Sprintf("{data: {password: x%s, byKey: {k%s: {a: 1}}}, type: opaque}", s.word(), s.word()))
	s.put(byController, widgets, "one", "status: {phase: Starting}")
	conditions := []string{"{type: A, status: up}", "{type: B, status: down}"}
	s.random.Shuffle(2, func(i, j int) { conditions[i], conditions[j] = conditions[j], conditions[i] })
	generation := 1 + s.random.IntN(3)
	s.put(byController, widgets, "one", fmt.Sprintf(
		"{metadata: {generation: %d}, status: {observedGeneration: %[1]d, phase: Ready, note: 'since %s', conditions: [%s]}}",
		generation, time.Unix(s.random.Int64N(1e9), 0).UTC().Format(time.RFC3339), strings.Join(conditions, ",")))
	return s
}

func healthyBaseline(seed uint64) *baseline {
	return newBaseline([]*record{healthy(seed + 1000).record, healthy(seed + 2000).record}, true)
}

func TestChanceIsNoDifference(t *testing.T) {
	for seed := range uint64(200) {
		if found := healthyBaseline(seed).compare(healthy(seed).record); len(found) > 0 {
			t.Fatalf("seed %d: %+v", seed, found)
		}
	}
}

func TestDifferences(t *testing.T) {
	const secret = "{data: {password: x, byKey: {k: {a: 1}}}, type: opaque%s}"
	for name, c := range map[string]struct {
		then    func(*script)
		effects []Effect
		says    string
	}{
		"a surplus that stays": {
			func(s *script) { s.put(byController, pods, "one-", "{}") },
			[]Effect{EndState, ExtraCreate}, "3 pods like default/one-*",
		},
		"a surplus that is deleted": {
			func(s *script) { s.remove(byController, s.put(byController, pods, "one-", "{}").key) },
			[]Effect{ExtraDelete, ExtraCreate}, "It made 5 pods, and at most 4",
		},
		"another's surplus": {
			func(s *script) { s.remove(byWorkload, s.put(byKubernetes, pods, "one-", "{}").key) }, nil, "",
		},
		"a child of a deleted owner, which is collected": {
			func(s *script) { s.remove(byKubernetes, s.putOrphan().key) }, nil, "",
		},
		"a child of a deleted owner, which stays": {
			func(s *script) { s.putOrphan() },
			[]Effect{EndState, ExtraCreate}, "--controller-manager",
		},
		"a missing object": {
			func(s *script) { s.remove(byKubernetes, "default/secret") },
			[]Effect{EndState}, "default/secret is missing",
		},
		"a missing random value": {
			func(s *script) { s.put(byController, pods, "secret", "{data: {byKey: {k: {a: 1}}}, type: opaque}") },
			[]Effect{EndState}, "has nothing in data.password.",
		},
		"a new field": {
			func(s *script) { s.put(byController, pods, "secret", fmt.Sprintf(secret, ", status: {error: true}")) },
			[]Effect{EndState}, "also has status.error.",
		},
		"an ignored field": {
			func(s *script) { s.put(byController, pods, "secret", fmt.Sprintf(secret, ", status: {ignored: 1}")) }, nil, "",
		},
		"children of a deleted owner": {
			func(s *script) {
				old := s.last["default/one"]
				s.remove(byWorkload, old.key)
				s.add(byWorkload, "create", change{what: created, resource: widgets, key: old.key, uid: "new", after: old.after})
			},
			[]Effect{EndState}, "metadata.ownerReferences[].uid",
		},
		"a stale write that goes forwards": {func(s *script) { s.judgeLast(view.WriteOverwrote) }, nil, ""},
		"a stale write that goes backwards, and is put right": {
			func(s *script) {
				ready := s.last["default/one"]
				s.put(byController, widgets, "one", "status: {phase: Starting}")
				s.judgeLast(view.WriteOverwrote)
				s.add(byController, "patch", ready)
			},
			[]Effect{StaleWrite}, "(overwrote)",
		},
		"a run that ends early has no end state": {
			func(s *script) {
				s.remove(byKubernetes, "default/secret")
				s.failure = &failure{ControllerExited, "It panicked."}
			},
			[]Effect{ControllerExited}, "It panicked.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := healthy(1)
			c.then(s)
			var effects []Effect
			var facts []string
			for _, d := range healthyBaseline(1).compare(s.record) {
				effects = append(effects, d.effect)
				facts = append(facts, d.facts...)
			}
			if !slices.Equal(effects, c.effects) || !strings.Contains(strings.Join(facts, " "), c.says) {
				t.Errorf("got %v: %q\nwant %v: %q", effects, facts, c.effects, c.says)
			}
		})
	}
}
