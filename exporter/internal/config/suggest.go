package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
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
	best, least := "", min(len(word)/3, 3)+1
	for _, candidate := range candidates {
		if d := editDistance(word, fold(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			replace := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			d[i][j] = min(d[i-1][j]+1, d[i][j-1]+1, replace)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
