package discover

import (
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// writer is one field manager within one API group.
type writer struct {
	manager, group string
	// product is the name that the manager shares with one of its groups, as kro does with kro.run.
	product string
}

// groupWriters makes controllers of the managers in the samples. Their kinds are not judged yet.
func groupWriters(samples []*sample) []*Controller {
	written := map[writer][]*sample{}
	products := map[string]string{}
	for _, s := range samples {
		for manager := range s.writers {
			if product := productOf(manager, s.Group); product != "" && products[manager] == "" {
				products[manager] = product
			}
		}
	}
	var sets [][]writer
	for _, s := range samples {
		for _, manager := range slices.Sorted(maps.Keys(s.writers)) {
			w := writer{manager, s.Group, products[manager]}
			if written[w] == nil {
				sets = addWriter(sets, w)
			}
			written[w] = append(written[w], s)
		}
	}
	controllers := []*Controller{}
	for _, set := range sets {
		controllers = append(controllers, newController(set, written))
	}
	qualifyNames(controllers)
	return controllers
}

// productOf returns "cert-manager" for the manager cert-manager-issuers in the group acme.cert-manager.io.
func productOf(manager, group string) string {
	if isBuiltIn(group) {
		return ""
	}
	labels := strings.Split(group, ".")
	product := labels[len(labels)-2]
	rest, found := strings.CutPrefix(strings.ToLower(manager), product)
	if !found || rest != "" && !strings.ContainsAny(rest[:1], "-./_") {
		return ""
	}
	return product
}

// together says whether two writers are one controller. A name alone does not do, since every
// operator that was built with kubebuilder is called "manager".
func together(a, b writer) bool {
	if a.manager == b.manager {
		return a.product != "" || isBuiltIn(a.group) && isBuiltIn(b.group)
	}
	related := a.group == b.group || strings.HasSuffix(a.group, "."+b.group) || strings.HasSuffix(b.group, "."+a.group)
	return a.product != "" && a.product == b.product && related && !isBuiltIn(a.group)
}

// addWriter merges all the sets that w belongs with.
func addWriter(sets [][]writer, w writer) [][]writer {
	var others [][]writer
	merged := []writer{w}
	for _, set := range sets {
		if slices.ContainsFunc(set, func(member writer) bool { return together(member, w) }) {
			merged = append(merged, set...)
		} else {
			others = append(others, set)
		}
	}
	return append(others, merged)
}

func newController(set []writer, written map[writer][]*sample) *Controller {
	c := &Controller{Name: set[0].manager, product: set[0].product}
	samples := map[string]*sample{}
	for _, w := range set {
		c.Managers = append(c.Managers, w.manager)
		for _, s := range written[w] {
			samples[s.name()] = s
		}
	}
	c.Managers = slices.Compact(slices.Sorted(slices.Values(c.Managers)))
	if len(c.Managers) > 1 {
		c.Name = c.product
	}
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		c.Kinds = append(c.Kinds, newKind(samples[name]))
	}
	return c
}

func newKind(s *sample) Kind {
	return Kind{Resource: s.name(), Sampled: s.objects, Partial: s.partial, sample: s}
}

// qualifyNames adds the API group to each name that several controllers have.
func qualifyNames(controllers []*Controller) {
	uses := map[string]int{}
	for _, c := range controllers {
		uses[c.Name]++
	}
	for _, c := range controllers {
		if group := c.Kinds[0].sample.Group; uses[c.Name] > 1 && group != "" {
			c.Name += "/" + group
		}
	}
}

// assignKinds gives each controller its profile, and decides on which kinds it can be judged.
func assignKinds(controllers []*Controller, samples []*sample, profiles []spec.Subject) {
	judges := map[*sample]int{}
	for _, c := range controllers {
		c.chooseProfile(profiles)
		for i := range c.Kinds {
			k := &c.Kinds[i]
			k.Judged = c.reports(k.sample) || c.isDeclared(c.profile, k.sample)
			if k.Judged {
				judges[k.sample]++
			} else {
				k.Reason = whyNotJudged(k.sample)
			}
		}
	}
	for _, c := range controllers {
		for i := range c.Kinds {
			c.Kinds[i].Shared = c.Kinds[i].Judged && judges[c.Kinds[i].sample] > 1
		}
		// A profile also vouches for kinds that have no status yet, such as those without objects.
		for _, s := range samples {
			if len(s.writers) == 0 && judges[s] == 0 && c.isDeclared(c.profile, s) {
				judges[s]++
				k := newKind(s)
				k.Judged = true
				c.Kinds = append(c.Kinds, k)
			}
		}
	}
}

func (c *Controller) reports(s *sample) bool {
	return slices.ContainsFunc(c.Managers, func(manager string) bool { return s.writers[manager] })
}

// isDeclared says whether a profile knows where the kind reports its generation, and that it is c that does.
func (c *Controller) isDeclared(profile *spec.Subject, s *sample) bool {
	rule := c.ruleIn(profile, s)
	if rule == nil || len(rule.ObservedGeneration) == 0 || !canReport(s.APIResource) {
		return false
	}
	for manager := range s.writers {
		if rule.FieldManager == "" && !slices.Contains(c.Managers, manager) {
			return false
		}
	}
	return true
}

// ruleIn returns nil if the profile does not have the kind, or has it for another manager.
func (c *Controller) ruleIn(profile *spec.Subject, s *sample) *spec.Status {
	if profile == nil {
		return nil
	}
	for _, r := range profile.Resources {
		if r.Name == s.name() && (r.Status.FieldManager == "" || slices.ContainsFunc(c.Managers, r.Status.IsManager)) {
			return &r.Status
		}
	}
	return nil
}

// chooseProfile takes the one that has most of c's kinds, and of those the narrowest.
func (c *Controller) chooseProfile(profiles []spec.Subject) {
	best := 0
	for i := range profiles {
		profile := &profiles[i]
		fitting := 0
		for _, k := range c.Kinds {
			if c.ruleIn(profile, k.sample) != nil && (c.reports(k.sample) || c.isDeclared(profile, k.sample)) {
				fitting++
			}
		}
		if fitting > best || fitting > 0 && fitting == best && len(profile.Resources) < len(c.profile.Resources) {
			best = fitting
			c.profile = profile
			c.Profile = profile.Name
		}
	}
}

func whyNotJudged(s *sample) string {
	switch {
	case len(s.writers) == 0:
		return "no status writer on record"
	case !s.HasStatus:
		return "no status subresource"
	}
	return "no observed generation"
}

func notJudged(controllers []*Controller, samples []*sample) []NotJudged {
	judged := map[*sample]bool{}
	for _, c := range controllers {
		for _, k := range c.judged() {
			judged[k.sample] = true
		}
	}
	rest := []NotJudged{}
	for _, s := range samples {
		if s.objects > 0 && !judged[s] {
			rest = append(rest, NotJudged{s.name(), whyNotJudged(s)})
		}
	}
	return rest
}
