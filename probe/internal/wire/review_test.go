package wire

import (
	"encoding/json"
	"errors"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func FuzzReadAccessReview(f *testing.F) {
	asked := &authorizationv1.ResourceAttributes{
		Namespace: "shop", Verb: "patch", Group: "apps", Version: "v1", Resource: "deployments", Subresource: "scale", Name: "web",
	}
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
	text, textErr := json.Marshal(review)
	raw, rawErr := review.Marshal()
	envelope, err := (&runtime.Unknown{Raw: raw}).Marshal()
	if err := errors.Join(textErr, rawErr, err); err != nil {
		f.Fatal(err)
	}
	want := Access{Namespace: "shop", Verb: "patch", Group: "apps", Resource: "deployments", Subresource: "scale"}
	for contentType, body := range map[string][]byte{runtime.ContentTypeJSON: text, runtime.ContentTypeProtobuf: append([]byte(magic), envelope...)} {
		if got, err := ReadAccessReview(body, contentType); got != want || err != nil {
			f.Errorf("%s gives %+v, %v", contentType, got, err)
		}
		f.Add(body, contentType)
	}
	f.Fuzz(func(t *testing.T, body []byte, contentType string) {
		if a, _ := ReadAccessReview(body, contentType); len(a.Resource) > 3*len(body) {
			t.Errorf("a resource of %d bytes came from %d", len(a.Resource), len(body))
		}
	})
}
