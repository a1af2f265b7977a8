package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// managedObject returns one object in both encodings.
func managedObject(t testing.TB) (asJSON, asProto []byte) {
	object := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a", ManagedFields: []metav1.ManagedFieldsEntry{
		{Manager: `say "hi"`, Operation: "Apply", Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:size":{}}}`)},
		{Manager: "idle", Subresource: "status"},
	}}}
	asJSON, err := json.MarshalIndent(object, "", "")
	if err != nil {
		t.Fatal(err)
	}
	asProto, err = object.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return asJSON, asProto
}

func ownersOf(encoded []byte, isJSON bool) ([]Ownership, error) {
	var o Object
	read := protoObject
	if isJSON {
		read = jsonObject
	}
	if err := read(encoded, &o); err != nil {
		return nil, err
	}
	return o.AppendOwners(nil)
}

func TestOwnersAreTheSameInBothEncodings(t *testing.T) {
	asJSON, asProto := managedObject(t)
	for isJSON, encoded := range map[bool][]byte{true: asJSON, false: asProto} {
		owners, err := ownersOf(encoded, isJSON)
		got := bytes.ReplaceAll(bytes.ReplaceAll(fmt.Appendf(nil, "%s", owners), []byte("\n"), nil), []byte(": "), []byte(":"))
		if want := `[{say "hi" {"f:spec":{"f:size":{}}}} {idle }]`; err != nil || string(got) != want {
			t.Errorf("JSON %v: got %s, %v", isJSON, got, err)
		}
	}
}

func FuzzOwners(f *testing.F) {
	asJSON, asProto := managedObject(f)
	f.Add(asJSON, true)
	f.Add(asProto, false)
	f.Add([]byte(`{"metadata":{"managedFields":[ ]}}`), true)
	f.Fuzz(func(t *testing.T, encoded []byte, isJSON bool) {
		owners, _ := ownersOf(encoded, isJSON)
		for _, owner := range owners {
			if !bytes.Contains(encoded, owner.Fields) {
				t.Errorf("fields %q are not in the input", owner.Fields)
			}
		}
	})
}
