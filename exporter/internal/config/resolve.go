package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// What holds where nothing else is said.
const (
	defaultSubject         = "controller"
	defaultGrace           = 5 * time.Second
	defaultMaxStaleness    = time.Minute
	defaultMaxReconcileLag = 5 * time.Minute
	defaultAuditInterval   = 30 * time.Second
	defaultChurnWindow     = 5 * time.Minute
	defaultCanaryInterval  = 30 * time.Second
	defaultPollInterval    = time.Minute
	defaultCanaryResource  = "configmaps"
	defaultMaxDiscovered   = 20
	defaultMaxScopes       = 100
)

// over returns r, with what it leaves out taken from base.
func (r rules) over(base rules) rules {
	return rules{
		Namespaces:      orSlice(r.Namespaces, base.Namespaces),
		Selector:        cmp.Or(r.Selector, base.Selector),
		FieldSelector:   cmp.Or(r.FieldSelector, base.FieldSelector),
		GracePeriod:     cmp.Or(r.GracePeriod, base.GracePeriod),
		MaxStaleness:    cmp.Or(r.MaxStaleness, base.MaxStaleness),
		MaxReconcileLag: cmp.Or(r.MaxReconcileLag, base.MaxReconcileLag),
		Status: status{
			Enabled:            cmp.Or(r.Status.Enabled, base.Status.Enabled),
			FieldManager:       cmp.Or(r.Status.FieldManager, base.Status.FieldManager),
			ObservedGeneration: orSlice(r.Status.ObservedGeneration, base.Status.ObservedGeneration),
			Exempt:             orSlice(r.Status.Exempt, base.Status.Exempt),
			Timeout:            orSlice(r.Status.Timeout, base.Status.Timeout),
			Class:              cmp.Or(r.Status.Class, base.Status.Class),
			OnlyDeletions:      cmp.Or(r.Status.OnlyDeletions, base.Status.OnlyDeletions),
		},
	}
}

func (d defaults) over(base defaults) defaults {
	return defaults{
		rules:         d.rules.over(base.rules),
		AuditInterval: cmp.Or(d.AuditInterval, base.AuditInterval),
		ChurnWindow:   cmp.Or(d.ChurnWindow, base.ChurnWindow),
		MaxDiscovered: cmp.Or(d.MaxDiscovered, base.MaxDiscovered),
		MaxScopes:     cmp.Or(d.MaxScopes, base.MaxScopes),
		MemoryLimit:   cmp.Or(d.MemoryLimit, base.MemoryLimit),
		FeatureGates:  d.FeatureGates.over(base.FeatureGates),
	}
}

func (r rules) resolve(name resourceName) (spec.Resource, error) {
	resolved := spec.Resource{
		Name:          string(name),
		Namespaces:    distinct(r.Namespaces),
		Selector:      string(ptr.Deref(r.Selector, "")),
		FieldSelector: string(ptr.Deref(r.FieldSelector, "")),
		Limits: spec.Limits{
			Grace:           durationOr(r.GracePeriod, defaultGrace),
			MaxStaleness:    durationOr(r.MaxStaleness, defaultMaxStaleness),
			MaxReconcileLag: durationOr(r.MaxReconcileLag, defaultMaxReconcileLag),
		},
		Status: spec.Status{
			Disabled:        !bool(ptr.Deref(r.Status.Enabled, true)),
			FieldManager:    string(ptr.Deref(r.Status.FieldManager, "")),
			UsualExemptions: r.Status.Exempt == nil,
			Class:           string(ptr.Deref(r.Status.Class, "")),
			OnlyDeletions:   bool(ptr.Deref(r.Status.OnlyDeletions, false)),
		},
	}
	if r.Status.Timeout != nil {
		resolved.Status.Timeouts = view.Strings(r.Status.Timeout) // an empty list stays one, and says "none"
	}
	for _, g := range r.Status.ObservedGeneration {
		resolved.Status.ObservedGeneration = append(resolved.Status.ObservedGeneration,
			spec.Field{Path: string(g.Path), Separator: string(g.Separator)})
	}
	for _, e := range r.Status.Exempt {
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
	return spec.Match{Path: string(m.Path), Annotation: string(m.Annotation), Values: stringsOf(m.Values)}
}

// resolve layers the subject over the inherited defaults, and those over its profile: whatever a
// user writes wins over a profile.
func (s *subject) resolve(inherited defaults, p *profile, env Environment) (spec.Subject, error) {
	own := s.over(inherited)
	all := own.over(p.defaults)
	resolved := spec.Subject{
		Name:           string(s.Name),
		Team:           string(s.Team),
		MaxDiscovered:  int(ptr.Deref(all.MaxDiscovered, defaultMaxDiscovered)),
		MaxScopes:      int(ptr.Deref(all.MaxScopes, defaultMaxScopes)),
		MemoryLimit:    int64(ptr.Deref(all.MemoryLimit, 0)),
		AuditInterval:  durationOr(all.AuditInterval, defaultAuditInterval),
		ChurnWindow:    durationOr(all.ChurnWindow, defaultChurnWindow),
		StopsInformers: bool(ptr.Deref(cmp.Or(s.StopsInformers, p.StopsInformers), false)),
	}
	var err error
	if resolved.Features, err = all.FeatureGates.resolve(); err != nil {
		return resolved, s.errorf("%w", err)
	}
	if resolved.Defaults, err = all.resolve(""); err != nil {
		return resolved, s.errorf("%w", err)
	}
	resources := s.Resources
	optional := len(resources) == 0
	if optional {
		for _, r := range p.Resources {
			resources = append(resources, resource{position: s.position, Name: r.Name})
		}
	}
	for i, r := range resources {
		var fromProfile rules
		if optional {
			fromProfile = p.Resources[i].rules
		} else {
			fromProfile = p.rulesFor(r.Name)
		}
		one, err := r.over(own.rules).over(fromProfile).over(p.rules).resolve(r.Name)
		if err != nil {
			return resolved, r.errorf("%s: %w", r.Name, err)
		}
		one.Optional = optional
		resolved.Resources = append(resolved.Resources, one)
	}
	if err := s.resolveWitnesses(&resolved, p, env); err != nil {
		return resolved, s.errorf("%w", err)
	}
	return resolved, nil
}

func (s *subject) resolveWitnesses(into *spec.Subject, p *profile, env Environment) error {
	if err := s.checkWitnesses(); err != nil {
		return err
	}
	if s.Sidecar && env.PodName != "" {
		into.Pod = &spec.Pod{Namespace: env.Namespace, Name: env.PodName}
	}
	if m := s.Metrics; m.URL != "" {
		into.Metrics = &spec.Metrics{
			URL: string(m.URL), TokenFile: string(m.TokenFile), CAFile: string(m.CAFile),
			ServerName: string(m.ServerName), Insecure: bool(m.Insecure),
		}
	} else if len(m.Guesses) > 0 {
		into.Metrics = &spec.Metrics{Guesses: stringsOf(m.Guesses)}
	}
	if t := s.Tap; t.ListenAddress != "" {
		into.Tap = &spec.Tap{
			ListenAddress: string(t.ListenAddress), Dir: string(t.Dir), StateDir: string(t.StateDir),
			ServiceAccountDir: string(t.ServiceAccountDir), HealAfter: time.Duration(t.HealAfter),
			RelistResumed: bool(ptr.Deref(t.RelistResumed, true)),
			Habits:        spec.Habits{PlainLists: spec.PlainLists(t.PlainLists), BareWatches: spec.BareWatches(t.BareWatches)},
		}
	}
	if s.Hook.Socket != "" {
		into.Hook = &spec.Hook{Socket: string(s.Hook.Socket), OutOfScope: view.Strings(s.Hook.OutOfScope)}
	}
	if c := s.Canary; c.Enabled {
		into.Canary = &spec.Canary{
			Resource:  cmp.Or(string(c.Resource), defaultCanaryResource),
			Namespace: cmp.Or(string(c.Namespace), canaryNamespace(into.Defaults.Namespaces, env.Namespace)),
			Interval:  cmp.Or(time.Duration(c.Interval), defaultCanaryInterval),
			Labels:    c.Labels, Template: c.Template,
		}
	}
	into.Definitions = spec.Definitions{
		Pins:         stringsOf(s.Definitions.Pins),
		PollInterval: cmp.Or(time.Duration(s.Definitions.PollInterval), defaultPollInterval),
		PodNamespace: string(s.Definitions.PodNamespace),
		PodSelector:  string(s.Definitions.PodSelector),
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

func (l lease) resolve(fromProfile lease, sidecar bool, env Environment) (*spec.Lease, error) {
	if !ptr.Deref(cmp.Or(l.Enabled, fromProfile.Enabled), true) {
		return nil, nil
	}
	// To say where the profile's Lease is does not vouch for it, as naming it or this replica does.
	guessed := l.Name == "" && l.Identity == ""
	if l.Name == "" {
		l.Name = fromProfile.Name
		l.Namespace = cmp.Or(l.Namespace, fromProfile.Namespace)
	}
	if l.Name == "" {
		if l.Namespace != "" || l.Identity != "" {
			return nil, errors.New("the Lease has settings but no name: add --lease, or lease.name in the file")
		}
		if !sidecar {
			return nil, nil
		}
	}
	resolved := &spec.Lease{
		Namespace: cmp.Or(string(l.Namespace), env.Namespace), Name: string(l.Name), Identity: string(l.Identity),
		Guessed: guessed, AnyNamespace: guessed && l.Namespace == "" && !sidecar,
	}
	if sidecar {
		resolved.Identity = cmp.Or(resolved.Identity, env.Hostname, env.PodName)
	}
	return resolved, nil
}

// orSlice keeps an empty slice, which says "none" where nil says nothing.
func orSlice[T any](s, fallback []T) []T {
	if s == nil {
		return fallback
	}
	return s
}

func durationOr[T ~int64](p *T, fallback time.Duration) time.Duration {
	return time.Duration(ptr.Deref(p, T(fallback)))
}

func distinct(namespaces []namespace) []string {
	return slices.Compact(slices.Sorted(slices.Values(stringsOf(namespaces))))
}

func stringsOf[T ~string](values []T) []string {
	var out []string
	for _, v := range values {
		out = append(out, string(v))
	}
	return out
}
