package config

import "github.com/stalewatch/stalewatch/internal/spec"

// ProfileSubjects returns the subject that each built-in profile gives with no other setting.
func ProfileSubjects() []spec.Subject {
	var all []spec.Subject
	for _, p := range builtIn() {
		resolved, err := (&subject{Name: p.Name}).resolve(defaults{}, &p, Environment{})
		if err != nil {
			panic(err) // the profiles are part of the binary, and the tests resolve them
		}
		all = append(all, resolved)
	}
	return all
}

// RegisterNamespace adds --namespace alone.
func (f *Flags) RegisterNamespace(cmd FlagGroup, help string) {
	value := list(&f.subject.Namespaces)
	value.name = "namespace"
	cmd.Flag(value.name, help+" Repeatable; commas too. All if absent.").Short('n').PlaceHolder("NAME").SetValue(&value)
}

// Namespaces returns what --namespace gave, each once.
func (f *Flags) Namespaces() []string { return distinct(f.subject.Namespaces) }

// NamesSubjects reports whether the flags say whom to watch, and not only how.
func (f *Flags) NamesSubjects() bool { return f.ownSubject || f.File != "" }
