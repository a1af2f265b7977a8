package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// check finds what no single value shows: missing keys, repeated names and counts.
func (f *file) check() error {
	if len(f.Subjects) > MaxSubjects {
		return f.Subjects[MaxSubjects].errorf("more than %d subjects: split them among several instances", MaxSubjects)
	}
	if err := f.Defaults.check(f.position); err != nil {
		return err
	}
	lines := map[name]int{}
	for _, p := range f.Profiles {
		resources := make([]resource, len(p.Resources))
		for i, r := range p.Resources {
			resources[i] = r.resource
		}
		if err := checkEntry("profile", p.position, p.Name, p.rules, resources, lines); err != nil {
			return err
		}
	}
	clear(lines)
	for _, s := range f.Subjects {
		if err := checkEntry("subject", s.position, s.Name, s.rules, s.Resources, lines); err != nil {
			return err
		}
	}
	return nil
}

// checkEntry checks what subjects and profiles have in common. lines holds the names seen so far.
func checkEntry(kind string, at position, n name, r rules, resources []resource, lines map[name]int) error {
	if n == "" {
		return at.errorf("the %s has no name: add \"name\"", kind)
	}
	if line, twice := lines[n]; twice {
		return at.errorf("the %s %q is already on line %d: rename one of them", kind, n, line)
	}
	lines[n] = at.line
	if len(resources) > MaxResources {
		return resources[MaxResources].errorf("more than %d resources in one %s", MaxResources, kind)
	}
	for _, res := range resources {
		if res.Name == "" {
			return res.errorf("the resource has no name: add \"name\", like deployments.apps")
		}
		if err := res.check(res.position); err != nil {
			return err
		}
	}
	return r.check(at)
}

func (r rules) check(at position) error {
	if len(r.values[namespacesKey]) > maxNamespaces {
		return at.errorf("more than %d namespaces: leave them out to watch all", maxNamespaces)
	}
	for _, g := range r.ObservedGeneration {
		if g.Path == "" {
			return g.errorf("observedGeneration: add \"path\", like status.observedGeneration")
		}
	}
	for _, e := range r.Exempt {
		if err := cmp.Or(e.check(), e.Unless.check()); err != nil {
			return err
		}
	}
	return nil
}

func (e *match) check() error {
	if e == nil {
		return nil
	}
	namesOnePlace := (e.Path == "") != (e.Annotation == "")
	if !namesOnePlace || len(e.Values) == 0 {
		return e.errorf("exempt: give \"values\" and either \"path\" or \"annotation\", " +
			"like {path: spec.suspend, values: [true]}")
	}
	return nil
}

// checkWitnesses refuses settings that would silently do nothing.
func (s *subject) checkWitnesses(d *draft) error {
	needs := func(what, key, flag string) error {
		if s.file == "" {
			key = flag
		}
		return fmt.Errorf("%s: add %s", what, key)
	}
	hasPageSettings := d.metrics.TokenFile != "" || d.metrics.CAFile != "" || d.metrics.ServerName != "" || d.metrics.Insecure
	// The relist switch is on by default, and to turn it off needs no tap. It counts only if the user turned it on.
	tap := d.tap
	tap.RelistResumed = tap.RelistResumed && s.values.has(relistResumedKey)
	hasTapSettings := tap != spec.Tap{}
	switch {
	case len(d.metrics.Guesses) > maxGuesses:
		return fmt.Errorf("more than %d guesses at the metrics page: keep the likeliest", maxGuesses)
	case hasPageSettings && d.metrics.URL == "":
		return needs("the metrics witness has settings but no page to read", "metrics.url", "--controller.metrics-url")
	case d.metrics.Insecure && d.metrics.CAFile != "":
		return errors.New("the metrics witness has a CA file and is told not to verify: keep one of them")
	case hasTapSettings && d.tap.ListenAddress == "":
		return needs("the tap has settings but no address", "tap.listenAddress", "--tap.listen-address")
	case hasTapSettings && d.tap.Dir == "":
		return needs("the tap needs a folder to write ca.crt in", "tap.dir", "--tap.dir")
	}
	for key, value := range s.CanaryLabels {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			return fmt.Errorf("the canary's label %.100q=%.100q: %s", key, value, strings.Join(problems, "; "))
		}
	}
	return nil
}
