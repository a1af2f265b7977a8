package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

// suggestKey tells what to write for a key that the struct t does not have.
func suggestKey(key string, t reflect.Type) string {
	keys := keysOf(t)
	if best := Closest(key, keys); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	for _, field := range reflect.VisibleFields(t) {
		parent := field.Tag.Get("key")
		if parent != "" && field.Type.Kind() == reflect.Struct && slices.Contains(keysOf(field.Type), key) {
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
