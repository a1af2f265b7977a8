package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

type (
	plainLists  spec.PlainLists
	bareWatches spec.BareWatches
)

func (v *plainLists) Set(s string) error {
	return setOneOf((*spec.PlainLists)(v), s, spec.PlainListsRead, spec.PlainListsRefill, spec.PlainListsStart)
}

func (v *bareWatches) Set(s string) error {
	return setOneOf((*spec.BareWatches)(v), s, spec.BareWatchesKeep, spec.BareWatchesClear)
}

func setOneOf[T ~string](v *T, s string, choices ...T) error {
	choice := T(strings.ToLower(strings.TrimSpace(s)))
	if !slices.Contains(choices, choice) {
		return fmt.Errorf("%q is not one of %s: see docs/clients.md", s, strings.Join(view.Strings(choices), ", "))
	}
	*v = choice
	return nil
}

// optionalToggle is a switch whose absence differs from false.
func optionalToggle(target **boolean) flagValue {
	v := optional(target)
	v.toggle = true
	return v
}

// isSet reports whether any setting needs a tap. Turning a part of it off does not.
func (t tap) isSet() bool {
	if t.RelistResumed != nil && !*t.RelistResumed {
		t.RelistResumed = nil
	}
	return t != tap{}
}
