package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

// section is a mapping of the config file that is being decoded.
type section struct {
	// name is the key that it stands under.
	name   string
	target reflect.Value
	// prefix is empty if the mapping stands for the whole target, and is like "tap." if it stands for a part.
	prefix string
}

func (s section) below(key string) section {
	return section{name: key, target: s.target, prefix: s.prefix + key + "."}
}

// keysIn lists the keys that a section may have.
func (d decoder) keysIn(s section) []string {
	var keys []string
	for _, path := range d.pathsOf(s.target.Type()) {
		rest, isInSection := strings.CutPrefix(path, s.prefix)
		key, _, _ := strings.Cut(rest, ".")
		if isInSection && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// pathsOf lists the dotted keys of a struct: those of its fields, and those of the settings that it takes.
func (d decoder) pathsOf(t reflect.Type) []string {
	paths, isKnown := d.paths[t]
	if isKnown {
		return paths
	}
	for _, field := range reflect.VisibleFields(t) {
		key := field.Tag.Get("key")
		switch {
		case field.Type == reflect.TypeFor[values]():
			_, at := reflect.New(t).Interface().(entry).settings()
			for _, s := range d.settings {
				if s.Key != "" && s.level >= at {
					paths = append(paths, s.Key)
				}
			}
		case key != "" && field.Type.Kind() == reflect.Struct:
			for _, inner := range d.pathsOf(field.Type) {
				paths = append(paths, key+"."+inner)
			}
		case key != "":
			paths = append(paths, key)
		}
	}
	d.paths[t] = paths
	return paths
}

// suggestKey tells what to write for a key that a section does not have.
func (d decoder) suggestKey(key string, s section) string {
	keys := d.keysIn(s)
	if best := Closest(key, keys); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	for _, parent := range keys {
		if slices.Contains(d.keysIn(s.below(parent)), key) {
			return fmt.Sprintf("did you mean to put it under %q?", parent)
		}
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

// Closest returns the candidate that word is likeliest a misspelling of, or "" if none is near.
func Closest(word string, candidates []string) string {
	fold := func(s string) string {
		return strings.ToLower(strings.NewReplacer("-", "", "_", "", ".", "").Replace(s))
	}
	word = fold(word[:min(len(word), 100)])
	best := ""
	least := min(len(word)/3, 3) + 1
	for _, candidate := range candidates {
		if d := edlib.OSADamerauLevenshteinDistance(word, fold(candidate)); d < least {
			best = candidate
			least = d
		}
	}
	return best
}
