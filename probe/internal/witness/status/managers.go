package status

import (
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// owner is a field manager that wrote some of an object's status.
type owner struct {
	manager string
	written time.Time
	// fields is the part of its fieldsV1 that lies below the place being looked at.
	fields gjson.Result
}

// managedFields is what an object's managedFields say about its spec and its status.
type managedFields struct {
	statusOwners []owner
	// specWritten is the last write by a manager that owns some of the spec, and otherWritten the last
	// write of anything but the status.
	specWritten, otherWritten time.Time
	// scaled is true if the spec may be newer than that. The API server records no time for a write to
	// the scale subresource.
	scaled bool
}

func readManagedFields(metadata gjson.Result) managedFields {
	var m managedFields
	for _, entry := range metadata.Get("managedFields").Array() {
		written := entry.Get("time").Time()
		subresource := entry.Get("subresource").Str
		if subresource == "status" {
			// The name is kept for long, and must not keep the whole of the metadata with it.
			manager := unique.Make(entry.Get("manager").Str).Value()
			m.statusOwners = append(m.statusOwners, owner{manager: manager, written: written, fields: entry.Get("fieldsV1")})
			continue
		}
		m.scaled = m.scaled || subresource == "scale"
		m.otherWritten = pace.Later(m.otherWritten, written)
		if entry.Get("fieldsV1.f:spec").Exists() {
			m.specWritten = pace.Later(m.specWritten, written)
		}
	}
	return m
}

// ownedValue is a value in an object, with the managers that own it.
type ownedValue struct {
	gjson.Result
	owners []owner
	// inAtomicList is true if it lies in a list that is owned as a whole, by whoever last changed any of it.
	inAtomicList bool
}

// find returns the values at a path below v.
func (v ownedValue) find(steps []string) []ownedValue {
	if !v.Exists() {
		return nil
	}
	if len(steps) == 0 {
		return []ownedValue{v}
	}
	name, isList := strings.CutSuffix(steps[0], "[]")
	member := v.member(name)
	if !isList {
		return member.find(steps[1:])
	}
	var found []ownedValue
	for _, element := range member.Array() {
		found = append(found, member.element(element).find(steps[1:])...)
	}
	return found
}

func (v ownedValue) member(name string) ownedValue {
	member := ownedValue{Result: v.Get(gjson.Escape(name)), inAtomicList: v.inAtomicList}
	if v.inAtomicList {
		member.owners = v.owners
		return member
	}
	for _, o := range v.owners {
		o.fields = o.fields.Get("f:" + gjson.Escape(name))
		if o.fields.Exists() {
			member.owners = append(member.owners, o)
		}
	}
	return member
}

func (v ownedValue) element(value gjson.Result) ownedValue {
	element := ownedValue{Result: value}
	keyed := false
	for _, o := range v.owners {
		o.fields.ForEach(func(name, fields gjson.Result) bool {
			key, isKey := strings.CutPrefix(name.Str, "k:")
			keyed = keyed || isKey
			if isKey && hasKey(value, key) {
				element.owners = append(element.owners, owner{manager: o.manager, written: o.written, fields: fields})
			}
			return true
		})
	}
	if !keyed || v.inAtomicList {
		return ownedValue{Result: value, owners: v.owners, inAtomicList: true}
	}
	return element
}

// hasKey reports whether a list's element is the one that a key such as {"type":"Ready"} stands for.
func hasKey(element gjson.Result, key string) bool {
	for name, value := range gjson.Parse(key).Map() {
		if element.Get(gjson.Escape(name)).String() != value.String() {
			return false
		}
	}
	return true
}

// isForeign reports whether the value has owners, and none of them counts as the subject.
func (v ownedValue) isForeign(countsAsSubject func(manager string) bool) bool {
	return len(v.owners) > 0 && !slices.ContainsFunc(v.owners, func(o owner) bool { return countsAsSubject(o.manager) })
}

// IsVariantOf reports whether a manager's name is a program's, or is made from it, as "shop-status" is from
// "shop" and "gotk-kustomize-controller" from "kustomize-controller". A single word at the end does not
// do, since many names end in "controller" or "manager".
func IsVariantOf(manager, program string) bool {
	if program == "" {
		return false
	}
	if rest, found := strings.CutPrefix(manager, program); found {
		return rest == "" || strings.ContainsAny(rest[:1], "-./_")
	}
	return strings.Contains(program, "-") && strings.HasSuffix(manager, "-"+program)
}
