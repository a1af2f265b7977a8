package config

import (
	"cmp"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// Subjects returns the subjects that the flags and the config file describe. content is what
// ReadFile gave for f.File, and is ignored if there is no such file.
func (f *Flags) Subjects(content []byte, env Environment) ([]spec.Subject, error) {
	parsed, err := f.parseFile(content)
	if err != nil {
		return nil, err
	}
	subjects := parsed.Subjects
	switch {
	case f.File == "" || f.ownSubject:
		own := f.subject
		own.Name = cmp.Or(own.Name, name(kube.WorkloadOf(env.PodName)), name(own.Profile), defaultSubject)
		own.Sidecar = true
		own.rules = own.over(f.shared)
		if err := checkEntry("subject", position{}, own.Name, own.rules, own.Resources, map[name]int{}); err != nil {
			return nil, err
		}
		subjects = append([]subject{own}, subjects...)
	case len(subjects) == 0:
		// Were this to mean "watch nothing", a file caught half written would end every view.
		return nil, parsed.errorf("there are no subjects: add \"subjects\", or give one with --subject or --profile")
	}

	var resolved []spec.Subject
	taken := map[string]bool{}
	scopes := 0
	for _, s := range subjects {
		one, err := f.resolve(s, parsed, env)
		if err != nil {
			return nil, err
		}
		if err := reserve(taken, one); err != nil {
			return nil, s.errorf("%w", err)
		}
		for _, r := range one.Resources {
			scopes += max(len(r.Namespaces), 1)
		}
		if scopes > maxTotal {
			return nil, s.errorf("more than %d scopes (resources times namespaces): watch all namespaces at once", maxTotal)
		}
		resolved = append(resolved, one)
	}
	return resolved, nil
}

// parseFile returns an empty file if the flags name none.
func (f *Flags) parseFile(content []byte) (*file, error) {
	if f.File == "" {
		return new(file), nil
	}
	return parse(f.File, content)
}

// resolve completes a subject from the file's defaults, the flags and its profile.
func (f *Flags) resolve(s subject, parsed *file, env Environment) (spec.Subject, error) {
	p, err := findProfile(string(s.Profile), parsed.Profiles)
	if err != nil {
		return spec.Subject{}, s.errorf("%w", err)
	}
	return s.resolve(parsed.Defaults.over(f.shared), p, env)
}

// CheckFlags tells whether the flags that Flags.Register adds, given as args, describe a valid
// subject. It reads no file and needs no cluster.
func CheckFlags(args []string) error {
	app := kingpin.New("stalewatch", "").Terminate(nil)
	var flags Flags
	flags.Register(app)
	if _, err := app.Parse(SpellBooleans(app, args)); err != nil {
		return err
	}
	flags.File = ""
	_, err := flags.Subjects(nil, Environment{Namespace: "default"})
	return err
}
