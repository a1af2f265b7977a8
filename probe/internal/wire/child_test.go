package wire

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAGeneratedChildNamesItsOwner(t *testing.T) {
	plain := metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: "front", UID: "1"}
	controlling := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "2", Controller: new(true)}
	both := []metav1.OwnerReference{plain, controlling}
	for name, c := range map[string]struct {
		meta metav1.ObjectMeta
		want Owner
	}{
		"a controller":  {metav1.ObjectMeta{GenerateName: "a-", OwnerReferences: both}, Owner{"apps", "ReplicaSet", "web", "2"}},
		"a plain owner": {metav1.ObjectMeta{GenerateName: "a-", OwnerReferences: both[:1]}, Owner{"", "Service", "front", "1"}},
		"no owner":      {meta: metav1.ObjectMeta{GenerateName: "a-"}},
		"a fixed name":  {meta: metav1.ObjectMeta{Name: "a", OwnerReferences: both}},
		"both names":    {meta: metav1.ObjectMeta{Name: "a-0", GenerateName: "a-", OwnerReferences: both}},
	} {
		object := &metav1.PartialObjectMetadata{ObjectMeta: c.meta}
		asJSON, _ := json.Marshal(object)
		raw, _ := object.Marshal()
		envelope, _ := (&runtime.Unknown{Raw: raw}).Marshal()
		for mediaType, body := range map[string][]byte{runtime.ContentTypeJSON: asJSON, runtime.ContentTypeProtobuf: append([]byte(magic), envelope...)} {
			if got, ok := ReadGeneratedChild(body, mediaType); got.Owner != c.want || ok != (c.want != Owner{}) || ok && got.NamePrefix != "a-" {
				t.Errorf("%s in %s: got %+v, %t", name, mediaType, got, ok)
			}
			for cut := range len(body) {
				if got, ok := ReadGeneratedChild(body[:cut], mediaType); ok && got.Owner != c.want {
					t.Errorf("%s in %s, cut at %d: got %+v", name, mediaType, cut, got)
				}
			}
		}
	}
}
