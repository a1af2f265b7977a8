package wire

import "google.golang.org/protobuf/encoding/protowire"

// Field numbers within ObjectMeta, ManagedFieldsEntry and FieldsV1.
const (
	metaManagedFields = 17
	managerName       = 1
	managerFields     = 7
	fieldsRaw         = 1
)

// Ownership is one entry of managedFields. Both parts may alias the object that they came from.
type Ownership struct {
	Manager []byte
	// Fields is the JSON of fieldsV1.
	Fields []byte
}

// AppendOwners appends the object's managedFields. Like Raw, they are valid until the next object is read.
func (o *Object) AppendOwners(owners []Ownership) ([]Ownership, error) {
	if o.Raw != nil {
		return appendJSONOwners(owners, o.Metadata)
	}
	var entryErr error
	err := fields(o.Metadata, func(number protowire.Number, entry []byte) {
		if number == metaManagedFields && entryErr == nil {
			var owner Ownership
			owner, entryErr = protoOwnership(entry)
			owners = append(owners, owner)
		}
	})
	if err != nil {
		return owners, err
	}
	return owners, entryErr
}

func protoOwnership(entry []byte) (owner Ownership, err error) {
	var wrapped []byte
	err = fields(entry, func(number protowire.Number, value []byte) {
		switch number {
		case managerName:
			owner.Manager = value
		case managerFields:
			wrapped = value
		}
	})
	if err == nil {
		owner.Fields, err = field(wrapped, fieldsRaw)
	}
	return owner, err
}

func appendJSONOwners(owners []Ownership, metadata []byte) ([]Ownership, error) {
	list, err := member(metadata, `"managedFields"`)
	if err != nil || list == nil {
		return owners, err
	}
	// Each round starts at the bracket or comma before an entry.
	for rest := list; len(rest) > 0 && (rest[0] == '[' || rest[0] == ','); {
		var entry []byte
		entry, rest = cutValue(rest[1:])
		if entry == nil {
			break
		}
		var owner Ownership
		err := members(entry, func(key, value []byte) bool {
			switch string(key) {
			case `"manager"`:
				owner.Manager = value
			case `"fieldsV1"`:
				owner.Fields = value
			}
			return true
		})
		if err != nil || unquote(&owner.Manager) != nil {
			return owners, ErrMalformed
		}
		owners = append(owners, owner)
	}
	return owners, nil
}
