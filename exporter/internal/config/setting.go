package config

import (
	"maps"
	"slices"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// Setting is one row of the table in settings.go. Its flag, its key in the config file, its injection
// annotation and its rows in the docs all follow from that row.
type Setting struct {
	// Key is its place in an entry of the config file, as in "tap.healAfter". A row without a key is a flag that
	// fills a part of the entry's structure, which file.go declares.
	Key string
	// Flag and Annotation, which lacks its prefix, are empty if the setting has none.
	Flag, Annotation string
	// Default is written as a user would write it. If there is none, the flag's help shows Placeholder.
	Default, Placeholder string
	Help                 string
	Form                 Form

	// level is the last of the levels at which the setting may be given.
	level level
	// isPath makes a relative path in the config file start at the file's folder.
	isPath bool
	// set checks one value, and stores it.
	set func(string) error
}

// Form says how a setting takes its value.
type Form int

// The values of Form.
const (
	Single   Form = iota
	Switch        // true or false
	Repeated      // a list, with one item for each use of the flag
	List          // the same, but commas also separate items in the flag
)

// level is a kind of entry in the config file. Each takes fewer settings than the one before it.
type level int

const (
	subjectLevel level = iota
	profileLevel
	defaultsLevel
	resourceLevel
)

// Settings lists the settings of a subject.
func Settings() []Setting { return table(new(draft), new(subject)) }

func findSetting(settings []Setting, key string) (Setting, bool) {
	for _, s := range settings {
		if key != "" && s.Key == key {
			return s, true
		}
	}
	return Setting{}, false
}

func (s Setting) isList() bool { return s.Form == Repeated || s.Form == List }

// MayBeOnUnasked reports whether a switch can be on without its flag, by default or through a profile.
func (s Setting) MayBeOnUnasked() bool {
	return s.Form == Switch && (s.Default == "true" || s.level != subjectLevel)
}

// values holds, by key, the texts that one entry or the flags gave. They have been checked. A list that was
// given empty is present with no texts, and overrides an inherited list.
type values map[string][]string

func (v *values) add(key string, texts ...string) {
	if *v == nil {
		*v = values{}
	}
	(*v)[key] = append((*v)[key], texts...)
}

func (v values) has(key string) bool {
	_, found := v[key]
	return found
}

// over returns v, with what it leaves out taken from base.
func (v values) over(base values) values {
	merged := values{}
	maps.Copy(merged, base)
	maps.Copy(merged, v)
	// Each feature gate is inherited by itself, and its last mention wins.
	merged[featureGatesKey] = slices.Concat(base[featureGatesKey], v[featureGatesKey])
	return merged
}

// draft is what the settings are stored in. It has every part of a subject, whether that is turned on or not.
type draft struct {
	subject  spec.Subject
	resource spec.Resource
	metrics  spec.Metrics
	tap      spec.Tap
	hook     spec.Hook
	canary   spec.Canary

	statusEnabled, canaryEnabled bool
	gates                        featureGates
}

// draft stores the settings that apply at a level, with defaults for those that are left out.
func (v values) draft(at level) (*draft, error) {
	d := new(draft)
	for _, s := range table(d, new(subject)) {
		if s.level < at {
			continue
		}
		texts := v[s.Key]
		if !v.has(s.Key) && s.Default != "" {
			texts = []string{s.Default}
		}
		for _, text := range texts {
			if err := s.set(text); err != nil {
				return nil, err
			}
		}
	}
	return d, nil
}
