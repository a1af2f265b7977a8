package config

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

//go:embed profiles/*.yaml
var profileFiles embed.FS

// builtIn parses the embedded files, which are config files like any other, when first needed.
var builtIn = sync.OnceValue(func() []profile {
	var all []profile
	paths, _ := fs.Glob(profileFiles, "profiles/*.yaml") // the pattern is valid
	for _, path := range paths {
		content, _ := profileFiles.ReadFile(path) // it was just listed
		f, err := parse(path, content)
		if err != nil {
			panic(err) // the files are part of the binary, and the tests parse them
		}
		all = append(all, f.Profiles...)
	}
	return all
})

// ProfileSubjects returns the subject that each built-in profile gives with no other setting.
func ProfileSubjects() []spec.Subject {
	var all []spec.Subject
	for _, p := range builtIn() {
		resolved, err := (&subject{Name: p.Name}).resolve(rules{}, &p, Environment{})
		if err != nil {
			panic(err) // the profiles are part of the binary, and the tests resolve them
		}
		all = append(all, resolved)
	}
	return all
}

func namesOf(profiles []profile) []string {
	var names []string
	for _, p := range profiles {
		names = append(names, string(p.Name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// findProfile prefers the user's own, so that a later release's new profile changes nothing for them.
func findProfile(wanted string, own []profile) (*profile, error) {
	if wanted == "" {
		return new(profile), nil
	}
	all := slices.Concat(own, builtIn())
	if i := slices.IndexFunc(all, func(p profile) bool { return strings.EqualFold(string(p.Name), wanted) }); i >= 0 {
		return &all[i], nil
	}
	if best := Closest(wanted, namesOf(all)); best != "" {
		return nil, fmt.Errorf("unknown profile %.60q: did you mean %q?", wanted, best)
	}
	return nil, fmt.Errorf("unknown profile %.60q: the profiles are %s", wanted, strings.Join(namesOf(all), ", "))
}

// rulesFor finds a named resource in the profile. It cannot ask the cluster what a spelling means,
// because a config must load with the API server away.
func (p *profile) rulesFor(wanted resourceName) rules {
	readings, _ := kube.ParseSpelling(string(wanted)) // checked when it was set
	for _, r := range p.Resources {
		known, _ := kube.ParseSpelling(string(r.Name))
		for _, a := range readings {
			for _, b := range known {
				sameName := a.Name == b.Name || pluralOf(a.Name) == b.Name || a.Name == pluralOf(b.Name)
				isShortName := slices.Contains(r.ShortNames, text(a.Name))
				sameGroup := a.AnyGroup || b.AnyGroup || a.Group == b.Group
				startsGroup := a.Group != "" && strings.HasPrefix(b.Group, a.Group) // kubectl accepts that too
				if (sameName || isShortName) && (sameGroup || startsGroup) {
					return r.rules
				}
			}
		}
	}
	return rules{}
}

func pluralOf(singular string) string {
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(singular, s) })
	}
	switch {
	case ends("s", "x", "ch", "sh"):
		return singular + "es"
	case ends("y") && !ends("ay", "ey", "oy"):
		return strings.TrimSuffix(singular, "y") + "ies"
	}
	return singular + "s"
}
