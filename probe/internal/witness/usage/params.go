package usage

import (
	"bytes"
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

const (
	admissionGroup = "admissionregistration.k8s.io"
	// maxPolicies caps the admission policies whose kind of parameter is remembered.
	maxPolicies = 1024
)

// An admission policy reads parameters in the API server's name. So whoever writes one must be allowed to
// get every object of its paramKind, and whoever binds it must be allowed to read what paramRef selects.

// policyID tells a validating policy from a mutating one of the same name.
type policyID struct{ family, name string }

// paramsWrite is a write of a policy that has parameters, or of a binding that selects them.
type paramsWrite struct {
	policy    policyID
	isBinding bool
	// kind is the policy's paramKind. It is zero for a binding, and if the write does not show it.
	kind kind
	// refused is true if the API server turned the write down for want of the right to read.
	refused bool
}

// admissionObject has the fields of a policy, and those of a binding, that concern parameters.
type admissionObject struct {
	isBinding bool
	Metadata  struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		ParamKind  *paramKind `json:"paramKind"`
		PolicyName string     `json:"policyName"`
		ParamRef   *struct{}  `json:"paramRef"`
	} `json:"spec"`
}

type paramKind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Unmarshal reads protobuf, in which validating and mutating policies have the same numbers. The API's
// own types would add to the binary for the sake of five fields.
func (o *admissionObject) Unmarshal(message []byte) error {
	const (
		metadataField, specField       = 1, 2
		nameField                      = 1
		paramKindField                 = 1
		apiVersionField, kindField     = 1, 2
		policyNameField, paramRefField = 1, 2
	)
	o.Metadata.Name = string(wire.Field(wire.Field(message, metadataField), nameField))
	spec := wire.Field(message, specField)
	if o.isBinding {
		o.Spec.PolicyName = string(wire.Field(spec, policyNameField))
		if wire.Field(spec, paramRefField) != nil {
			o.Spec.ParamRef = &struct{}{}
		}
	} else if params := wire.Field(spec, paramKindField); params != nil {
		o.Spec.ParamKind = &paramKind{string(wire.Field(params, apiVersionField)), string(wire.Field(params, kindField))}
	}
	return nil
}

// addParams notes a create, update or patch in the admission group.
func (o *observation) addParams(r *requests.Request) {
	family, rest, found := strings.Cut(r.Resource, "admissionpolic")
	if !found {
		return
	}
	object := admissionObject{isBinding: rest == "ybindings"}
	write := &paramsWrite{policy: policyID{family: family}, isBinding: object.isBinding}
	write.refused = r.Refusal != nil && strings.Contains(r.Refusal.Message, "permission on all objects of the referenced paramKind")
	switch {
	case r.ContentType == string(types.JSONPatchType) && !r.BodyLost:
		if !bytes.Contains(r.Body, []byte("param")) && !bytes.Contains(r.Body, []byte("policyName")) {
			return
		}
	case decode(r, &object) != nil:
		if !r.Accepted() {
			return
		}
	case object.isBinding:
		// A patch that names another policy has the paramRef that is there checked again.
		patchesPolicy := r.Verb == "patch" && !isApply(r) && object.Spec.PolicyName != ""
		if object.Spec.ParamRef == nil && !patchesPolicy {
			return
		}
		write.policy.name = object.Spec.PolicyName
	case object.Spec.ParamKind == nil:
		return
	default:
		write.policy.name = cmp.Or(r.Name, object.Metadata.Name)
		write.kind = kind{object.Spec.ParamKind.APIVersion, object.Spec.ParamKind.Kind}
	}
	o.params = write
}

// noteParams returns the rights to read a policy's parameters. A binding's paramRef may name another object
// or namespace tomorrow, so they are recorded for all.
func (usage *accountUsage) noteParams(write paramsWrite) []footprint.Use {
	params := write.kind
	verbs := []string{"get"}
	if write.isBinding {
		params = usage.policies[write.policy]
		verbs = append(verbs, "list")
	}
	known := params.isPlausible() && params.apiVersion != ""
	if known && len(usage.policies) < maxPolicies && len(write.policy.name) <= maxText {
		usage.policies[policyID{strings.Clone(write.policy.family), strings.Clone(write.policy.name)}] = params
	}
	basis := footprint.ReadsParams
	if write.refused {
		basis = footprint.Refused
	}
	var uses []footprint.Use
	for _, verb := range verbs {
		if known {
			uses = append(uses, usage.noteKindUse(kindUse{kind: params, basis: basis, verb: verb})...)
			continue
		}
		anything := footprint.Pair{Group: "*", Resource: "*", Verb: verb}
		uses = append(uses, footprint.Use{Pair: anything, Basis: footprint.ReadsUnknownParams, Namespaces: []string{""}, Count: 1})
	}
	return uses
}
