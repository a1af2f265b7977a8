package wire

import "google.golang.org/protobuf/encoding/protowire"

// metaLabels is a field number within ObjectMeta.
const metaLabels = 11

// Setting is one part of what is wanted of an object: a label, an annotation, or a member of a top-level field
// such as spec. It is content, and is valid only as long as the object's Raw.
type Setting struct {
	// Parent is a path such as "metadata.labels" or "spec".
	Parent     string
	Key, Value []byte
}

// EachSetting visits an object's labels and annotations. If the object is whole, it also visits the members of
// every other top-level field but the status.
func (o *Object) EachSetting(visit func(Setting)) error {
	if o.Raw == nil {
		return eachProtoSetting(o.Metadata, visit)
	}
	err := eachNestedMember(o.Metadata, "metadata.", visit, func(name string) bool {
		return name == "labels" || name == "annotations"
	})
	if err != nil {
		return err
	}
	return eachNestedMember(o.Raw, "", visit, func(name string) bool {
		return name != "metadata" && name != "status"
	})
}

// eachNestedMember visits the members of the wanted members of a JSON object.
func eachNestedMember(object []byte, prefix string, visit func(Setting), isWanted func(name string) bool) error {
	var nestedErr error
	err := members(object, func(name, nested []byte) bool {
		if len(nested) == 0 || nested[0] != '{' || unquote(&name) != nil || !isWanted(string(name)) {
			return true
		}
		parent := prefix + string(name)
		nestedErr = members(nested, func(key, value []byte) bool {
			if unquote(&key) == nil {
				visit(Setting{Parent: parent, Key: key, Value: value})
			}
			return true
		})
		return nestedErr == nil
	})
	if err != nil {
		return err
	}
	return nestedErr
}

func eachProtoSetting(metadata []byte, visit func(Setting)) error {
	return fields(metadata, func(number protowire.Number, entry []byte) {
		var setting Setting
		switch number {
		case metaLabels:
			setting.Parent = "metadata.labels"
		case metaAnnotations:
			setting.Parent = "metadata.annotations"
		default:
			return
		}
		var keyErr, valueErr error
		setting.Key, keyErr = field(entry, entryKey)
		setting.Value, valueErr = field(entry, entryValue)
		if keyErr == nil && valueErr == nil {
			visit(setting)
		}
	})
}
