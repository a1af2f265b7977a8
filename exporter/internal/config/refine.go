package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// Found is a subject that discovery found, as a config file with that one entry.
type Found struct {
	Name    string
	Content []byte
}

// Refined is what discovery and the config file come to together.
type Refined struct {
	Subjects []spec.Subject
	// Waiting names the file's entries that say nothing to watch, and that match nothing found.
	Waiting []string
	// Refused says why some found subjects are left out.
	Refused []error
}

// Refine lays each entry of the config file over the found subject of its name. Any other entry with
// resources or a profile is a subject of its own. content is ignored if there is no file. An error is
// a fault of the flags or the file, and never of what the cluster holds.
func (f *Flags) Refine(content []byte, found []Found, env Environment) (Refined, error) {
	parsed, err := f.parseFile(content)
	if err != nil {
		return Refined{}, err
	}
	resolve := func(s subject) (spec.Subject, error) { return f.resolve(s, parsed, env) }
	// The defaults must be valid even while nothing is found.
	if _, err := resolve(subject{position: parsed.position, Name: defaultSubject}); err != nil {
		return Refined{}, err
	}

	var result Refined
	discovered := map[name]subject{}
	for _, one := range found {
		s, err := parseFound(one)
		if err != nil {
			result.Refused = append(result.Refused, err)
		} else {
			discovered[s.Name] = s
		}
	}
	taken := map[string]bool{}
	for _, entry := range parsed.Subjects {
		base, isFound := discovered[entry.Name]
		delete(discovered, entry.Name)
		if isFound {
			entry = entry.refining(base)
		}
		resolved, err := resolve(entry)
		if err != nil {
			return Refined{}, err
		}
		if err := reserve(taken, resolved); err != nil {
			return Refined{}, entry.errorf("%w", err)
		}
		if len(resolved.Resources) == 0 && resolved.Metrics == nil && resolved.Tap == nil && resolved.Hook == nil {
			result.Waiting = append(result.Waiting, resolved.Name)
		} else {
			result.Subjects = append(result.Subjects, resolved)
		}
	}
	for _, one := range found {
		s, isLeft := discovered[name(one.Name)]
		delete(discovered, name(one.Name))
		if !isLeft {
			continue
		}
		if resolved, err := resolve(s); err != nil {
			result.Refused = append(result.Refused, err)
		} else {
			result.Subjects = append(result.Subjects, resolved)
		}
	}
	return result, nil
}

func parseFound(found Found) (subject, error) {
	parsed, err := parse(fmt.Sprintf("the discovered %.100s", found.Name), found.Content)
	if err != nil {
		return subject{}, err
	}
	if len(parsed.Subjects) != 1 {
		return subject{}, parsed.errorf("want one subject")
	}
	return parsed.Subjects[0], nil
}

// refining returns s, with what it leaves out taken from a found subject.
func (s subject) refining(found subject) subject {
	s.Profile = cmp.Or(s.Profile, found.Profile)
	s.rules = s.over(found.rules)
	if s.Lease.Name == "" && s.Lease.Enabled == nil {
		s.Lease.Enabled = found.Lease.Enabled
		s.Lease.Name = found.Lease.Name
		s.Lease.Namespace = cmp.Or(s.Lease.Namespace, found.Lease.Namespace)
	}
	if s.Workload == (workload{}) {
		s.Workload = found.Workload
	}
	// The entry's own come first, since the first of two spellings of one resource counts.
	s.Resources = slices.Clone(s.Resources)
	for _, r := range found.Resources {
		if i := slices.IndexFunc(s.Resources, func(own resource) bool { return own.Name == r.Name }); i >= 0 {
			s.Resources[i].rules = s.Resources[i].over(r.rules)
		} else {
			s.Resources = append(s.Resources, r)
		}
	}
	return s
}
