package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// metaGenerateName is a field number within ObjectMeta.
const metaGenerateName = 2

// Owner is the object that an owner reference points to.
type Owner struct {
	Group, Kind, Name, UID string
}

// Child is an object whose name the API server makes from a prefix.
type Child struct {
	Owner      Owner
	NamePrefix string
}

// ReadGeneratedChild reads the body of a create. If that leaves the name to the API server and has an owner,
// it returns the child with its controlling owner, or else its first.
func ReadGeneratedChild(body []byte, mediaType string) (Child, bool) {
	meta, ok := generatedMeta(body, mediaType)
	if !ok || meta.Name != "" || len(meta.OwnerReferences) == 0 {
		return Child{}, false
	}
	controlling := slices.IndexFunc(meta.OwnerReferences, func(r metav1.OwnerReference) bool {
		return r.Controller != nil && *r.Controller
	})
	reference := meta.OwnerReferences[max(controlling, 0)]
	if max(len(reference.APIVersion), len(reference.Kind), len(reference.Name), len(reference.UID)) > maxField {
		return Child{}, false
	}
	owner := Owner{Kind: reference.Kind, Name: reference.Name, UID: string(reference.UID)}
	if group, _, hasGroup := strings.Cut(reference.APIVersion, "/"); hasGroup {
		owner.Group = group
	}
	return Child{Owner: owner, NamePrefix: meta.GenerateName}, true
}

// generatedMeta decodes an object's metadata only if it has a generateName, which most objects lack.
func generatedMeta(body []byte, mediaType string) (meta metav1.ObjectMeta, ok bool) {
	if EncodingOf(mediaType) != Protobuf {
		metadata, err := member(bytes.TrimSpace(body), `"metadata"`)
		if err != nil || !bytes.Contains(metadata, []byte(`"generateName"`)) {
			return meta, false
		}
		err = json.Unmarshal(metadata, &meta)
		return meta, err == nil && meta.GenerateName != ""
	}
	object, err := protoContent(body)
	if err != nil {
		return meta, false
	}
	metadata, err := field(object, metadataField)
	if err != nil {
		return meta, false
	}
	if prefix, err := field(metadata, metaGenerateName); err != nil || len(prefix) == 0 {
		return meta, false
	}
	err = meta.Unmarshal(metadata)
	return meta, err == nil
}
