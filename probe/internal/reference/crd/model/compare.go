package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Place names something that can differ between definitions, whichever way it differs.
type Place struct{ Version, Path, Aspect string }

// Difference is one material difference between two definitions.
type Difference struct {
	Place
	Kind      view.ChangeKind
	What      string
	Loosening bool
	// DirectionUnknown marks a rewritten rule or pattern, which may be stricter or laxer.
	DirectionUnknown bool
}

// Compare lists the material differences from old to now, in a fixed order. If either is partial,
// it compares only what both can show.
func Compare(old, now *Definition) []Difference {
	c := comparison{partial: old.Partial || now.Partial}
	c.whole(old, now)
	var names []string
	for _, v := range slices.Concat(old.Versions, now.Versions) {
		names = append(names, v.Name)
	}
	for _, name := range sortedSet(names) {
		c.version = name
		c.oneVersion(old, now)
	}
	return c.found
}

// Loosening reports whether any of the differences admits more.
func Loosening(differences []Difference) bool {
	return slices.ContainsFunc(differences, func(d Difference) bool { return d.Loosening })
}

type comparison struct {
	partial bool
	version string
	found   []Difference
}

func (c *comparison) add(kind view.ChangeKind, path, aspect, what string, loosening bool) {
	c.found = append(c.found, Difference{Place: Place{c.version, path, aspect}, Kind: kind, What: what, Loosening: loosening})
}

func (c *comparison) whole(old, now *Definition) {
	if old.Kind != now.Kind {
		c.add(view.ChangeSchema, "", "kind", fmt.Sprintf("kind changed from %s to %s", old.Kind, now.Kind), false)
	}
	if old.Namespaced != now.Namespaced {
		c.add(view.ChangeSchema, "", "scope", "scope changed to "+either(now.Namespaced, "Namespaced", "Cluster"), false)
	}
	if old.Storage != now.Storage && old.Storage != "" && now.Storage != "" {
		c.add(view.ChangeVersions, "", "storage", fmt.Sprintf("storage version changed from %s to %s", old.Storage, now.Storage), false)
	}
	if c.partial {
		return
	}
	if old.keepsUnknown != now.keepsUnknown {
		c.add(view.ChangeSchema, "", keepsUnknown, "preserveUnknownFields "+addedOrRemoved(now.keepsUnknown), now.keepsUnknown)
	}
	if old.webhook != now.webhook {
		what := either(old.webhook != "" && now.webhook != "", "changed", addedOrRemoved(now.webhook != ""))
		c.add(view.ChangeConversion, "", "conversion", "conversion webhook "+what, false)
	}
}

func (c *comparison) oneVersion(old, now *Definition) {
	wasServed, served := old.Serves(c.version), now.Serves(c.version)
	if wasServed != served {
		c.add(view.ChangeVersions, "", "served", either(served, "version now served", "version no longer served"), false)
	}
	was, is := old.Version(c.version), now.Version(c.version)
	switch {
	case wasServed && served:
		c.settings(was, is)
		c.schema("", was.Schema, is.Schema, true)
	case served:
		c.newEntrance(old, now)
	case !c.partial && was != nil && is != nil && now.Storage == c.version:
		c.schema("", was.Schema, is.Schema, true) // its defaults and pruning apply to every read
	}
}

// newEntrance reports what a newly served version admits beyond the old storage version. Without a
// webhook, objects pass between versions unchanged, so a lax version is a way round a strict one.
func (c *comparison) newEntrance(old, now *Definition) {
	stored := old.Version(old.Storage)
	if stored == nil || now.webhook != "" || (now.Partial && old.webhook != "") {
		return
	}
	against := comparison{partial: c.partial, version: c.version}
	against.schema("", stored.Schema, now.Version(c.version).Schema, true)
	for _, d := range against.found {
		if d.Loosening || d.DirectionUnknown {
			d.Kind = view.ChangeVersions
			d.What += ", compared with " + stored.Name
			c.found = append(c.found, d)
		}
	}
}

func (c *comparison) settings(old, now *Version) {
	if old.Status != now.Status {
		// Without the subresource, whoever may write the object may write its status.
		c.add(view.ChangeVersions, "", "status", "status subresource "+addedOrRemoved(now.Status), !now.Status)
	}
	if old.Scale != now.Scale {
		c.add(view.ChangeVersions, "", "scale", "scale subresource "+addedOrRemoved(now.Scale), false)
	}
	if c.partial {
		return
	}
	if old.Scale && now.Scale && old.scalePaths != now.scalePaths {
		c.add(view.ChangeVersions, "", "scale", "scale subresource changed", false)
	}
	if old.deprecated != now.deprecated {
		c.add(view.ChangeVersions, "", "deprecated", either(now.deprecated, "version deprecated", "version no longer deprecated"), false)
	}
	if !slices.Equal(old.selectable, now.selectable) {
		c.add(view.ChangeVersions, "", "selectable", "selectable fields changed", false)
	}
}

// schema compares two nodes. object says that they describe a whole Kubernetes object.
func (c *comparison) schema(path string, old, now *Schema, object bool) {
	if old == now {
		return
	}
	if old.Type != now.Type {
		what := fmt.Sprintf("type changed from %s to %s", cmp.Or(old.Type, "any"), cmp.Or(now.Type, "any"))
		c.add(view.ChangeSchema, path, "type", what, !narrows(old.Type, now.Type))
	}
	c.keywords(path, old, now)
	for _, name := range missing(old.Required, now.Required) {
		c.add(view.ChangeSchema, join(path, name), "required", "no longer required", true)
	}
	for _, name := range missing(now.Required, old.Required) {
		c.add(view.ChangeSchema, join(path, name), "required", "now required", false)
	}
	c.fields(path, old, now, object || old.keyword(embedded) != nil || now.keyword(embedded) != nil)
	if old.Items != nil && now.Items != nil { // otherwise the type changed
		c.schema(path+"[]", old.Items, now.Items, false)
	}
	switch {
	case old.Values != nil && now.Values != nil:
		c.schema(path+"[*]", old.Values, now.Values, false)
	case old.Values != nil:
		c.add(view.ChangeSchema, path, "values", "additionalProperties removed", now.keyword(keepsUnknown) != nil)
	case now.Values != nil:
		c.add(view.ChangeSchema, path, "values", "additionalProperties added", old.keyword(keepsUnknown) == nil)
	}
}

func (c *comparison) keywords(path string, old, now *Schema) {
	var names []string
	for _, k := range slices.Concat(old.Keywords, now.Keywords) {
		names = append(names, k.Name)
	}
	for _, name := range sortedSet(names) {
		what, d := compareKeyword(old.keyword(name), now.keyword(name))
		if what == "" {
			continue
		}
		c.found = append(c.found, Difference{
			Place: Place{c.version, path, name}, Kind: view.ChangeSchema, What: what,
			Loosening: d == looser, DirectionUnknown: d == unknownDirection,
		})
	}
}

func (c *comparison) fields(path string, old, now *Schema, object bool) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Fields)), maps.Keys(now.Fields))
	for _, name := range sortedSet(names) {
		was, is := old.Fields[name], now.Fields[name]
		if implied, ok := impliedType(name); ok && object {
			if c.partial {
				continue // OpenAPI replaces these with its own
			}
			was, is = cmp.Or(was, &Schema{Type: implied}), cmp.Or(is, &Schema{Type: implied})
		}
		switch {
		case was == nil:
			c.add(view.ChangeSchema, join(path, name), "field", "field added", false)
		case is == nil:
			// A field that is no longer declared is pruned, unless its parent takes any field or is the metadata.
			unchecked := now.keyword(keepsUnknown) != nil || now.Values != nil || path == "metadata"
			c.add(view.ChangeSchema, join(path, name), "field", "field removed", unchecked)
		default:
			c.schema(join(path, name), was, is, false)
		}
	}
}

// narrows reports whether every value of type now is also of type old.
func narrows(old, now string) bool {
	switch old {
	case "number":
		return now == "integer"
	case intOrString:
		return now == "integer" || now == "string"
	}
	return old == ""
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func addedOrRemoved(present bool) string { return either(present, "added", "removed") }

func either(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}
