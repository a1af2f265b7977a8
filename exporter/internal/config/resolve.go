package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// defaultSubject names a subject that has no other name.
const defaultSubject = "controller"

// over returns r, with what it leaves out taken from base.
func (r rules) over(base rules) rules {
	r.values = r.values.over(base.values)
	if r.ObservedGeneration == nil {
		r.ObservedGeneration = base.ObservedGeneration
	}
	if r.Exempt == nil {
		r.Exempt = base.Exempt
	}
	return r
}

func (r rules) resolve(name resourceName) (spec.Resource, error) {
	d, err := r.values.draft(resourceLevel)
	if err != nil {
		return spec.Resource{}, err
	}
	resolved := d.resource
	resolved.Name = string(name)
	resolved.Namespaces = distinct(resolved.Namespaces)
	resolved.Status.Disabled = !d.statusEnabled
	resolved.Status.UsualExemptions = r.Exempt == nil
	if r.values.has(timeoutKey) && resolved.Status.Timeouts == nil {
		resolved.Status.Timeouts = []string{} // An empty list means "none", and nil means "the usual places".
	}
	for _, g := range r.ObservedGeneration {
		resolved.Status.ObservedGeneration = append(resolved.Status.ObservedGeneration,
			spec.Field{Path: string(g.Path), Separator: string(g.Separator)})
	}
	for _, e := range r.Exempt {
		exempt := e.resolve()
		if e.Unless != nil {
			exempt.Unless = new(e.Unless.resolve())
		}
		resolved.Status.Exempt = append(resolved.Status.Exempt, exempt)
	}
	if limits := resolved.Limits; limits.Grace > limits.MaxStaleness {
		return resolved, fmt.Errorf("the grace period (%s) is longer than the staleness limit (%s): shorten it",
			limits.Grace, limits.MaxStaleness)
	}
	return resolved, nil
}

func (m *match) resolve() spec.Match {
	return spec.Match{Path: string(m.Path), Annotation: string(m.Annotation), Values: view.Strings(m.Values)}
}

// resolve layers the subject over the inherited defaults, and those over its profile: whatever a
// user writes wins over a profile.
func (s *subject) resolve(inherited rules, p *profile, env Environment) (spec.Subject, error) {
	own := s.over(inherited)
	all := own.over(p.rules)
	d, err := all.values.draft(subjectLevel)
	if err != nil {
		return spec.Subject{}, s.errorf("%w", err)
	}
	resolved := &d.subject
	resolved.Name = string(s.Name)
	if resolved.Features, err = d.gates.resolve(); err != nil {
		return spec.Subject{}, s.errorf("%w", err)
	}
	if resolved.Defaults, err = all.resolve(""); err != nil {
		return spec.Subject{}, s.errorf("%w", err)
	}
	if resolved.Resources, err = s.resolveResources(own, p); err != nil {
		return spec.Subject{}, err
	}
	if err := s.resolveWitnesses(d, p, env); err != nil {
		return spec.Subject{}, s.errorf("%w", err)
	}
	return *resolved, nil
}

// resolveResources returns the subject's resources or, if it names none, those of its profile.
func (s *subject) resolveResources(own rules, p *profile) ([]spec.Resource, error) {
	resources := s.Resources
	optional := len(resources) == 0
	if optional {
		for _, r := range p.Resources {
			resources = append(resources, resource{position: s.position, Name: r.Name})
		}
	}
	var resolved []spec.Resource
	for i, r := range resources {
		var fromProfile rules
		if optional {
			fromProfile = p.Resources[i].rules
		} else {
			fromProfile = p.rulesFor(r.Name)
		}
		one, err := r.over(own).over(fromProfile).over(p.rules).resolve(r.Name)
		if err != nil {
			return nil, r.errorf("%s: %w", r.Name, err)
		}
		one.Optional = optional
		resolved = append(resolved, one)
	}
	return resolved, nil
}

// resolveWitnesses gives the draft's subject those of its parts that are turned on.
func (s *subject) resolveWitnesses(d *draft, p *profile, env Environment) error {
	if err := s.checkWitnesses(d); err != nil {
		return err
	}
	into := &d.subject
	if s.Sidecar && env.PodName != "" {
		into.Pod = &spec.Pod{Namespace: env.Namespace, Name: env.PodName}
	}
	if d.metrics.URL != "" {
		d.metrics.Guesses = nil
	}
	if d.metrics.URL != "" || len(d.metrics.Guesses) > 0 {
		into.Metrics = &d.metrics
	}
	if d.tap.ListenAddress != "" {
		into.Tap = &d.tap
	}
	if d.hook.Socket != "" {
		// The list is never nil, since the evidence log takes a digest of the settings as JSON.
		into.Hook = &d.hook
		into.Hook.OutOfScope = append([]string{}, d.hook.OutOfScope...)
	}
	if d.canaryEnabled {
		into.Canary = &d.canary
		into.Canary.Namespace = cmp.Or(d.canary.Namespace, canaryNamespace(into.Defaults.Namespaces, env.Namespace))
		into.Canary.Labels = s.CanaryLabels
		into.Canary.Template = s.CanaryTemplate
	}
	if into.Definitions.PodSelector != "" {
		into.Definitions.PodNamespace = cmp.Or(into.Definitions.PodNamespace, env.Namespace)
	}
	var err error
	if into.Workload, err = s.Workload.resolve(p.Workload, into.Pod, env); err != nil {
		return err
	}
	into.Lease, err = s.Lease.resolve(p.Lease, into.Pod != nil, env)
	return err
}

// canaryNamespace is our own, unless the subject would not see an object there.
func canaryNamespace(watched []string, own string) string {
	if len(watched) == 0 || slices.Contains(watched, own) {
		return own
	}
	return watched[0]
}

func distinct(namespaces []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}
