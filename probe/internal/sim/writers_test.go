package sim

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// writerWindow is short, so that a loop is found after few writes.
	writerWindow = 20 * time.Second
	childPrefix  = "child-"

	looping, contested, suspected = "looping", "contested", "suspected duplicates"
)

// writer is a program that works on the ConfigMaps of one namespace, for the Deployment that owns some of them.
type writer struct {
	*informer
	ctx    context.Context
	random *rand.Rand
	// lag is how late its watch is, and period how long it waits between two reconciles.
	lag, period time.Duration
}

// writerProgram is one way to write a controller.
type writerProgram struct {
	// The seed picks a lag in this range.
	leastLag, mostLag time.Duration
	// finding is what the program must be blamed for. It must be blamed for nothing else.
	// A suspicion is no blame, since the same requests fit a careless program.
	finding string
	run     func(*writer)
}

func writerPrograms() map[string]writerProgram {
	const second = time.Second
	duplicated, overwrote := string(view.WriteDuplicated), string(view.WriteOverwrote)
	return map[string]writerProgram{
		"counts children in its cache":      {2 * second, 4 * second, duplicated, (*writer).countInCache},
		"makes a child until it sees one":   {3 * second, 4 * second, suspected, (*writer).createUntilSeen},
		"patches from its cached copy":      {grace + 3*second, 3 * grace, overwrote, (*writer).patchInTwoReconciles},
		"deletes what it has just changed":  {grace + 3*second, 3 * grace, overwrote, (*writer).patchAndLaterDelete},
		"stamps each object that changes":   {0, second / 2, looping, (*writer).stampFromQueue},
		"sets a label that another changes": {0, second / 2, contested, (*writer).fightOverLabel},

		"has expectations":                 {0, 4 * second, "", (*writer).countWithExpectations},
		"gives children fixed names":       {0, 4 * second, "", (*writer).useFixedNames},
		"counts children with a live read": {0, 4 * second, "", (*writer).countLive},
		"paces its creates":                {0, 4 * second, "", (*writer).paceCreates},
		"patches twice in one reconcile":   {0, 3 * grace, "", (*writer).patchTwiceInOneReconcile},
		"reads before a late patch":        {0, 3 * grace, "", (*writer).readBeforeLatePatch},
		"stamps all objects on one timer":  {0, second, "", (*writer).stampOnOneTimer},
		"stamps each object on its timer":  {0, second, "", (*writer).stampOnStaggeredTimers},
	}
}

func TestCarelessWritersAreFoundAndCarefulOnesAreNot(t *testing.T) {
	for name, program := range writerPrograms() {
		t.Run(name, func(t *testing.T) {
			for _, seed := range seeds() {
				random := rand.New(rand.NewPCG(seed, 0))
				s := alone(pick(random, controllerRuntime, javaScript, pythonList)).with(controllerRuntime, allDeployments)
				s.settings = settings{limit: time.Minute, churnWindow: writerWindow}
				s.ballast = 20
				if o := run(t, seed, s, program.play); o.violation != nil {
					t.Errorf("seed %d: %s\n%s", seed, o.violation.rule, o.account(s))
				}
			}
		})
	}
}

// play runs the program for two windows, and notes every finding that shows meanwhile.
func (p writerProgram) play(w *world) {
	w.expect(delivered, view.Fresh, "")
	w.wait(w.oracle.recovery())
	ctx, cancel := context.WithTimeout(context.Background(), 2*writerWindow)
	defer cancel()
	program := &writer{
		informer: w.controller.informers[0], ctx: ctx, random: rand.New(rand.NewPCG(w.seed, 2)),
		lag: w.pickDuration(p.leastLag, p.mostLag), period: w.pickDuration(200*time.Millisecond, time.Second),
	}
	w.notef("its watch is %s late, and it reconciles every %s", program.lag, program.period)
	w.impose(rule{target: target{party: theController, resource: configMaps}, delay: program.lag})
	go p.run(program)

	blamed := map[string]bool{}
	w.await(2*writerWindow+5*time.Second, func() bool {
		w.sidecar.addWriteFindings(blamed)
		return false
	})
	for finding := range blamed {
		if finding != p.finding && finding != suspected {
			w.violatef(blamedWrite, "it is blamed for %s", finding)
		}
	}
	if p.finding != "" && !blamed[p.finding] {
		w.violatef(missedWrite, "it is not blamed for %s", p.finding)
	}
}

// addWriteFindings adds the loops, fights and kinds of harmful write that the probe reports. The caller holds the lock.
func (s *sidecar) addWriteFindings(found map[string]bool) {
	findings := slices.Clone(s.latest.Findings)
	for _, state := range s.latest.Resources {
		findings = append(findings, state.Findings...)
	}
	for _, f := range findings {
		for labels, count := range f.Counts {
			switch {
			case count == 0:
			case f.Kind == view.FindingLooping:
				found[looping] = true
			case f.Kind == view.FindingSuspectedDuplicates:
				found[suspected] = true
			case f.Kind == view.FindingContested:
				found[contested] = true
			case f.Kind == view.FindingStaleWrites && labels[0] != string(view.WriteRefused):
				found[labels[0]] = true
			}
		}
	}
}

// write sends a request about a ConfigMap. Like a real reconciler, the programs leave errors to their next reconcile.
func (p *writer) write(method, name, body string) {
	path := strings.TrimSuffix(inOne.path()+"/"+name, "/")
	r := p.newRequest(p.ctx, method, path, strings.NewReader(body))
	r.Header.Set("Accept", jsonType)
	r.Header.Set("Content-Type", jsonType)
	if method == http.MethodPatch {
		r.Header.Set("Content-Type", "application/merge-patch+json")
	}
	_, _ = p.fetch(r)
}

func (p *writer) stamp(name string) {
	p.write(http.MethodPatch, name, fmt.Sprintf(`{"data":{"at":"%d"}}`, time.Now().UnixNano()))
}

// create makes a child. With no name it leaves that to the server.
func (p *writer) create(name string) {
	var owner *object
	p.locked(func() { owner = p.storage.stored[objectID{deployments, "one/a"}] })
	const format = `{"metadata":{"name":%q,"generateName":%q,"ownerReferences":[{"apiVersion":"apps/v1","kind":"Deployment","name":"a","uid":%q}]}}`
	p.write(http.MethodPost, "", fmt.Sprintf(format, name, childPrefix, owner.uid))
}

func namesWith(prefix string, objects []*object) (found []string) {
	for _, o := range objects {
		if strings.HasPrefix(o.name(), prefix) {
			found = append(found, o.name())
		}
	}
	slices.Sort(found)
	return found
}

func (p *writer) cached(prefix string) (found []string) {
	p.locked(func() { found = namesWith(prefix, slices.Collect(maps.Values(p.cache))) })
	return found
}

// scale makes or deletes children, until those that it believes in are as many as it wants.
func (p *writer) scale(children []string, want int) {
	for range want - len(children) {
		p.create("")
	}
	for _, name := range children[min(want, len(children)):] {
		p.write(http.MethodDelete, name, "")
	}
}

// reconcileEachPeriod passes on a number of children, which changes now and then for a reason outside the cluster.
func (p *writer) reconcileEachPeriod(reconcile func(want int)) {
	want := 1 + p.random.IntN(6)
	for sleep(p.ctx, p.period) {
		reconcile(want)
		if p.random.IntN(4) == 0 {
			want = 1 + p.random.IntN(6)
		}
	}
}

func (p *writer) countInCache() {
	want := 2 + p.random.IntN(3)
	for sleep(p.ctx, p.period) {
		p.scale(p.cached(childPrefix), want)
	}
}

func (p *writer) createUntilSeen() {
	for sleep(p.ctx, p.period) && len(p.cached(childPrefix)) == 0 {
		p.create("")
	}
}

func (p *writer) countWithExpectations() {
	expected := 0
	p.reconcileEachPeriod(func(want int) {
		if children := p.cached(childPrefix); len(children) == expected {
			p.scale(children, want)
			expected = want
		}
	})
}

// useFixedNames only scales down, since a name that keeps being deleted and made again is a fight.
func (p *writer) useFixedNames() {
	for want := 6; sleep(p.ctx, p.period); {
		children := p.cached(childPrefix)
		for n := range 6 {
			name := fmt.Sprint(childPrefix, n)
			exists := slices.Contains(children, name)
			if n < want && !exists {
				p.create(name)
			} else if n >= want && exists {
				p.write(http.MethodDelete, name, "")
			}
		}
		if len(children) == want {
			want = 1 + p.random.IntN(want)
		}
	}
}

func (p *writer) countLive() {
	p.reconcileEachPeriod(func(want int) {
		if live, err := p.list(p.ctx, inOne, url.Values{"labelSelector": {selector}}); err == nil {
			p.scale(namesWith(childPrefix, live.objects), want)
		}
	})
}

// paceCreates remembers how many children it has, and makes at most one in each reconcile.
func (p *writer) paceCreates() {
	have := 0
	p.reconcileEachPeriod(func(want int) {
		children := p.cached(childPrefix)
		if have < want {
			p.create("")
			have++
		} else if len(children) == have {
			p.scale(children, want)
			have = want
		}
	})
}

func (p *writer) patchInTwoReconciles() {
	p.stamp("a")
	sleep(p.ctx, grace+p.period+time.Second)
	p.stamp("a")
}

func (p *writer) patchAndLaterDelete() {
	p.stamp("a")
	sleep(p.ctx, grace+p.period+time.Second)
	p.write(http.MethodDelete, "a", "")
}

func (p *writer) patchTwiceInOneReconcile() {
	p.stamp("a")
	sleep(p.ctx, 4*p.period)
	p.stamp("a")
}

func (p *writer) readBeforeLatePatch() {
	p.stamp("a")
	sleep(p.ctx, grace+p.period+time.Second)
	p.write(http.MethodGet, "a", "")
	p.stamp("a")
}

// stampFromQueue has one worker, which takes up each object again once its cache has another version of it.
func (p *writer) stampFromQueue() {
	handled := map[string]int{}
	for p.ctx.Err() == nil {
		for _, name := range p.cached("x") {
			sleep(p.ctx, 100*time.Millisecond)
			var version int
			p.locked(func() { version = p.cache["one/"+name].version })
			if version != handled[name] {
				handled[name] = version
				p.stamp(name)
			}
		}
	}
}

func (p *writer) stampOnOneTimer() {
	for sleep(p.ctx, 2*time.Second) {
		for _, name := range p.cached("x") {
			p.stamp(name)
		}
	}
}

func (p *writer) stampOnStaggeredTimers() {
	for _, name := range p.cached("x") {
		sleep(p.ctx, 100*time.Millisecond)
		go func() {
			for sleep(p.ctx, 2*time.Second) {
				p.stamp(name)
			}
		}()
	}
}

// fightOverLabel plays both writers. The model's objects have no managedFields, so no field changes hands.
func (p *writer) fightOverLabel() {
	for sleep(p.ctx, p.period) {
		p.change(objectA, relabeling)
	}
}
