package usage

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/rights"
)

const (
	// rereadAfter is the age at which rules are read again.
	rereadAfter = 30 * time.Minute
	// If an answer contradicts the rules they are read sooner, but at no more than this rate and burst.
	readEvery, readBurst = 20 * time.Minute, 2
	// retryAfter is the wait after a look-up that got no answer.
	retryAfter = time.Minute
)

// reading says when the rules of one namespace, or of the cluster, were last read, and limits how often they are.
type reading struct {
	last    time.Time
	limiter *rate.Limiter
}

// Run reads rules and looks up kinds, as requests call for them, until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	readings := map[string]*reading{}
	lookedUp := map[kind]time.Time{}
	for pace.Sleep(ctx, retryAfter, r.wake) {
		r.refreshRules(ctx, readings)
		r.resolveKinds(ctx, lookedUp)
		pace.Sleep(ctx, 100*time.Millisecond, nil) // a busy subject can wake us without pause
	}
}

// checkRules asks for the rules to be read again if they do not explain a use. The caller holds mu.
func (r *Recorder) checkRules(use footprint.Use, namespace string) {
	if r.rules == nil {
		r.requestRules("")
		r.requestRules(r.self.namespace())
		return
	}
	_, read := r.rules.In[namespace]
	allowed := r.rules.Allows(use.Pair, namespace)
	refusedDespiteRules := use.Basis == footprint.Refused && allowed
	allowedDespiteRules := use.Basis == footprint.Requested && !allowed && !r.rules.Incomplete
	switch {
	case !allowed && !read:
		r.requestRules(namespace)
	case refusedDespiteRules, allowedDespiteRules && !r.rules.LimitsToNames(use.Pair, namespace):
		r.requestRules("")
		if read {
			r.requestRules(namespace)
		}
	}
}

func (r *Recorder) requestRules(namespace string) {
	_, followed := r.needsReading[namespace]
	isWithinCap := followed || len(r.needsReading) < 1+footprint.MaxNamespaces
	if isWithinCap && !r.needsReading[namespace] {
		r.needsReading[namespace] = true
		r.wake.Wake()
	}
}

func (r *Recorder) refreshRules(ctx context.Context, readings map[string]*reading) {
	r.mu.Lock()
	r.self = ownCredential(r.client.Config())
	needsReading := maps.Clone(r.needsReading)
	r.mu.Unlock()
	// The cluster-wide rules come first, since a namespace's own are what it has beyond them.
	for _, namespace := range slices.Sorted(maps.Keys(needsReading)) {
		if readings[namespace] == nil {
			readings[namespace] = &reading{limiter: rate.NewLimiter(rate.Every(readEvery), readBurst)}
		}
		state := readings[namespace]
		isDue := needsReading[namespace] || time.Since(state.last) >= rereadAfter
		if !isDue || state.limiter.Tokens() < 1 {
			continue
		}
		err := r.readRules(ctx, namespace)
		// Attempts during an outage do not use up the rate limit, or the rules would stay unknown long after it.
		wasRefused := kube.Code(err) >= 400 && kube.Code(err) < 429
		if err == nil || wasRefused {
			state.limiter.Allow()
			state.last = time.Now()
		}
		if err != nil {
			return
		}
	}
}

func (r *Recorder) readRules(ctx context.Context, namespace string) error {
	asked := time.Now().UTC().Truncate(time.Second)
	rules, incomplete, err := rights.Read(ctx, r.client, namespace)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revision++
	r.rulesErr = err
	lacksClusterRules := namespace != "" && r.rules == nil
	if err != nil || lacksClusterRules {
		return err
	}
	if namespace != "" {
		rules = slices.DeleteFunc(rules, func(rule footprint.Rule) bool {
			return slices.ContainsFunc(r.rules.In[""], func(wide footprint.Rule) bool { return reflect.DeepEqual(rule, wide) })
		})
	}
	r.rules = withRules(r.rules, namespace, rules)
	r.needsReading[namespace] = false
	if namespace == "" {
		r.rules.Read = asked
		r.rules.Incomplete = incomplete
		r.findUnread()
	}
	return nil
}

// findUnread asks for the rules of each namespace in which the cluster-wide ones do not explain a use.
func (r *Recorder) findUnread() {
	for _, use := range r.shared.tally.Uses() {
		for _, namespace := range use.Namespaces {
			if _, read := r.rules.In[namespace]; !read && !r.rules.Allows(use.Pair, "") {
				r.requestRules(namespace)
			}
		}
	}
}

func (r *Recorder) resolveKinds(ctx context.Context, lookedUp map[kind]time.Time) {
	r.mu.Lock()
	account := r.subjectUsage()
	kinds := account.unresolved()
	r.mu.Unlock()
	for _, kind := range kinds {
		version, err := schema.ParseGroupVersion(kind.apiVersion)
		if err != nil || time.Now().Before(lookedUp[kind]) {
			continue
		}
		served, err := r.client.Resources(ctx, version.Group, version.Version)
		at := slices.IndexFunc(served, func(resource kube.APIResource) bool { return resource.Kind == kind.name })
		switch {
		case err != nil:
			lookedUp[kind] = time.Now().Add(retryAfter)
		case at < 0:
			lookedUp[kind] = time.Now().Add(rereadAfter)
		default:
			r.resolve(account, kind, served[at])
		}
	}
}

func (r *Recorder) resolve(account *accountUsage, k kind, served kube.APIResource) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lookup := account.kinds[k]
	lookup.served = &served
	for _, waiting := range lookup.waiting.Uses() {
		for _, use := range lookup.place(waiting) {
			r.add(account, use)
		}
	}
	lookup.waiting = nil
	r.revision++
}
