package wire

import (
	"encoding/json"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Access is the right that a SelfSubjectAccessReview asks about.
type Access struct {
	Namespace, Verb, Group, Resource, Subresource string
}

// ReadAccessReview returns the zero value for a review of anything but a resource.
func ReadAccessReview(body []byte, contentType string) (Access, error) {
	if EncodingOf(contentType) != Protobuf {
		var review struct {
			Spec struct{ ResourceAttributes Access }
		}
		err := json.Unmarshal(body, &review)
		return review.Spec.ResourceAttributes, err
	}
	const reviewSpec, specAttributes = 2, 1
	review, reviewErr := protoContent(body)
	spec, specErr := field(review, reviewSpec)
	attributes, attributesErr := field(spec, specAttributes)
	var a Access
	targets := map[protowire.Number]*string{1: &a.Namespace, 2: &a.Verb, 3: &a.Group, 5: &a.Resource, 6: &a.Subresource}
	err := fields(attributes, func(number protowire.Number, value []byte) {
		if target := targets[number]; target != nil {
			*target = string(value)
		}
	})
	return a, errors.Join(reviewErr, specErr, attributesErr, err)
}
