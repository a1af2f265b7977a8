package model

import (
	"fmt"
	"slices"
	"strconv"
)

// effect says how a keyword bears on which values are admitted.
type effect uint8

const (
	neutral    effect = iota // it admits and refuses nothing
	permits                  // a flag that admits more
	restricts                // it refuses some values, and two of its settings cannot be ordered
	upperBound               // it refuses what is above Bound
	lowerBound               // it refuses what is below Bound
	allOf                    // every member must hold
	anyOf                    // one member must hold
	oneValueOf               // like anyOf, but members are plain values, so a new one always admits more
)

// keyword is one constraint or setting of a schema node.
type keyword struct {
	Name      string
	Effect    effect
	Exclusive bool
	Bound     float64
	Members   []string // sorted digests
}

type keywords []keyword

func (k *keywords) flag(name string, e effect, set bool) {
	if set {
		*k = append(*k, keyword{Name: name, Effect: e})
	}
}

func (k *keywords) bound(name string, e effect, bound *float64, exclusive bool) {
	if bound != nil {
		*k = append(*k, keyword{Name: name, Effect: e, Bound: *bound, Exclusive: exclusive})
	}
}

// minimumCount leaves out a count of zero, which refuses nothing.
func (k *keywords) minimumCount(name string, count float64) {
	if count > 0 {
		k.bound(name, lowerBound, &count, false)
	}
}

func (k *keywords) text(name string, e effect, value, implied string) {
	if value != "" && value != implied {
		k.set(name, e, []string{digest(value)})
	}
}

func (k *keywords) set(name string, e effect, digests []string) {
	if len(digests) == 0 {
		return
	}
	slices.Sort(digests)
	if e != restricts { // a branch of oneOf that is given twice can no longer match
		digests = slices.Compact(digests)
	}
	*k = append(*k, keyword{Name: name, Effect: e, Members: digests})
}

func digests[T any](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = digest(value)
	}
	return all
}

func branches(parts ...*schemaJSON) []string {
	var reduced []*Schema
	for _, part := range parts {
		if part != nil {
			reduced = append(reduced, part.reduce())
		}
	}
	return digests(reduced)
}

func (j *schemaJSON) keywords() []keyword {
	var k keywords
	k.bound("maximum", upperBound, j.Maximum, j.ExclusiveMaximum)
	k.bound("minimum", lowerBound, j.Minimum, j.ExclusiveMinimum)
	k.bound("maxLength", upperBound, j.MaxLength, false)
	k.bound("maxItems", upperBound, j.MaxItems, false)
	k.bound("maxProperties", upperBound, j.MaxProperties, false)
	k.minimumCount("minLength", j.MinLength)
	k.minimumCount("minItems", j.MinItems)
	k.minimumCount("minProperties", j.MinProperties)
	k.text("multipleOf", restricts, number(j.MultipleOf), "0")
	k.text("pattern", restricts, j.Pattern, "")
	k.text("format", restricts, j.Format, "")
	k.text("list-type", restricts, j.ListType, "atomic")
	k.text("map-type", neutral, j.MapType, "granular")
	if j.Default != nil {
		k.text("default", neutral, string(*j.Default), "")
	}
	k.flag("nullable", permits, j.Nullable)
	k.flag(keepsUnknown, permits, j.KeepsUnknown)
	k.flag(embedded, restricts, j.Embedded)
	k.flag("uniqueItems", restricts, j.UniqueItems)
	k.flag("additionalProperties: false", restricts, j.AdditionalProperties != nil && j.AdditionalProperties.forbidden)
	k.set("enum", oneValueOf, digests(j.Enum))
	k.set("list-map-keys", oneValueOf, digests(j.ListMapKeys)) // with more keys, fewer items are duplicates
	k.set("CEL validation", allOf, digests(j.Rules))
	k.set("allOf", allOf, branches(j.AllOf...))
	k.set("anyOf", anyOf, branches(j.AnyOf...))
	k.set("oneOf", restricts, branches(j.OneOf...))
	k.set("not", restricts, branches(j.Not))
	return slices.Clip(k)
}

// direction says how a change bears on which values are admitted.
type direction uint8

const (
	notLooser direction = iota
	looser
	// unknownDirection is for a rewritten rule or pattern, which may be stricter or laxer.
	unknownDirection
)

func looserIf(admitsMore bool) direction {
	if admitsMore {
		return looser
	}
	return notLooser
}

// compareKeyword describes the change from old to now, either of which may be nil.
func compareKeyword(old, now *keyword) (what string, d direction) {
	switch {
	case old == nil:
		return now.Name + " added", looserIf(now.Effect == permits)
	case now == nil:
		return old.Name + " removed", looserIf(old.Effect != permits && old.Effect != neutral)
	case old.Effect == upperBound || old.Effect == lowerBound:
		what, loosening := compareBound(old, now)
		return what, looserIf(loosening)
	case slices.Equal(old.Members, now.Members):
		return "", notLooser
	case old.Effect == neutral:
		return old.Name + " changed", notLooser
	case old.Effect == restricts:
		return old.Name + " changed", unknownDirection
	default:
		return compareMembers(old, now)
	}
}

func compareMembers(old, now *keyword) (what string, d direction) {
	removed := len(missing(old.Members, now.Members))
	added := len(missing(now.Members, old.Members))
	what = fmt.Sprintf("%s changed: %d removed, %d added", old.Name, removed, added)
	switch {
	case old.Effect == oneValueOf:
		return what, looserIf(added > 0)
	case removed > 0 && added > 0:
		// A rule that was edited looks like one that went and another that came.
		return what, unknownDirection
	case old.Effect == allOf:
		return what, looserIf(removed > 0)
	default:
		return what, looserIf(added > 0)
	}
}

func compareBound(old, now *keyword) (what string, loosening bool) {
	switch {
	case now.Bound > old.Bound:
		return fmt.Sprintf("%s raised from %s to %s", old.Name, number(old.Bound), number(now.Bound)), old.Effect == upperBound
	case now.Bound < old.Bound:
		return fmt.Sprintf("%s lowered from %s to %s", old.Name, number(old.Bound), number(now.Bound)), old.Effect == lowerBound
	case old.Exclusive == now.Exclusive:
		return "", false
	case now.Exclusive:
		return old.Name + " made exclusive", false
	default:
		return old.Name + " made inclusive", true
	}
}

func number(n float64) string {
	if -1e15 < n && n < 1e15 {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return strconv.FormatFloat(n, 'g', -1, 64)
}
