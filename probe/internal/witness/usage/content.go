package usage

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// protobufMagic begins every body in Kubernetes' protobuf encoding.
var protobufMagic = []byte("k8s\x00")

// grant is a write of a role or of a binding. RBAC lets nobody hand out rights that they lack.
type grant struct {
	// object is what was written; for a binding, role is what it binds.
	object, role rbacObject
	namespace    string
	// partial is true for a patch that does not show the role's rules, or the binding's role.
	partial bool
}

type rbacObject struct{ resource, namespace, name string }

func (o rbacObject) isBinding() bool { return strings.HasSuffix(o.resource, "bindings") }

// addContent records the rights that admission checks, by what a create, update or patch holds.
func (o *observation) addContent(r *requests.Request, pair footprint.Pair) {
	if pair.Group == rbacv1.GroupName {
		o.addGrant(r)
		o.addRefusedGrant(r)
	}
	if pair.Group == admissionGroup {
		o.addParams(r)
	}
	owners, mentioned, err := ownersIn(r)
	if err != nil {
		// The API server refuses a body that does not parse, unless the fault was ours.
		o.lost = r.BodyLost || r.Accepted()
		return
	}
	message := ""
	if r.Refusal != nil {
		message = r.Refusal.Message
	}
	if strings.Contains(message, "cannot set an ownerRef on a resource you can't delete") {
		o.add(footprint.Refused, pair.With("delete"), r.Namespace)
	} else if mentioned && r.Verb != "create" {
		o.add(footprint.ChangesOwners, pair.With("delete"), r.Namespace)
	}
	basis := footprint.BlocksOwner
	// With several owners, the refusal does not say which one it is about.
	if strings.Contains(message, "refers to a resource you can't set finalizers on") && len(owners) == 1 {
		basis = footprint.Refused
	}
	for _, ref := range owners {
		owner := kind{ref.APIVersion, ref.Kind}
		if ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion && owner.isPlausible() {
			o.kindUses = append(o.kindUses, kindUse{kind: owner, basis: basis, verb: "update", subresource: "/finalizers", namespace: r.Namespace})
		}
	}
}

// ownersIn also reports whether the body says anything about owners, as a patch that removes them does.
func ownersIn(r *requests.Request) (owners []metav1.OwnerReference, mentioned bool, err error) {
	isProtobuf := bytes.HasPrefix(r.Body, protobufMagic)
	if !isProtobuf && !r.BodyLost && !bytes.Contains(r.Body, []byte("ownerReferences")) {
		return nil, false, nil
	}
	if r.ContentType != string(types.JSONPatchType) || r.BodyLost {
		var object metav1.PartialObjectMetadata
		err = decode(r, &object)
		patches := r.Verb == "patch" && !isApply(r)
		return object.OwnerReferences, len(object.OwnerReferences) > 0 || patches, err
	}
	for _, operation := range gjson.ParseBytes(r.Body).Array() {
		value := operation.Get("value")
		switch path := operation.Get("path").Str; {
		case path == "/metadata":
			value = value.Get("ownerReferences")
		case !strings.HasPrefix(path, "/metadata/ownerReferences"):
			continue
		}
		for _, element := range value.Array() {
			var ref metav1.OwnerReference
			if json.Unmarshal([]byte(element.Raw), &ref) == nil {
				owners = append(owners, ref)
			}
		}
	}
	return owners, true, nil
}

func (o *observation) addGrant(r *requests.Request) {
	g := &grant{object: rbacObject{r.Resource, r.Namespace, r.Name}, namespace: r.Namespace}
	o.grant = g
	// The namespaced kinds have the same fields as these, under the same protobuf numbers.
	var role rbacv1.ClusterRole
	var binding rbacv1.ClusterRoleBinding
	if g.object.isBinding() {
		g.partial = decode(r, &binding) != nil || binding.RoleRef.Name == ""
		g.role = rbacObject{"clusterroles", "", binding.RoleRef.Name}
		if binding.RoleRef.Kind == "Role" {
			g.role = rbacObject{"roles", r.Namespace, binding.RoleRef.Name}
		}
	} else {
		isUnreadable := decode(r, &role) != nil
		patchHidesRules := r.Verb == "patch" && role.Rules == nil
		// An aggregated role takes every right there is.
		g.partial = isUnreadable || patchHidesRules || role.AggregationRule != nil
	}
	if g.object.name == "" {
		g.object.name = role.Name + binding.Name
	}
	for _, rule := range role.Rules {
		o.addDelegated(footprint.Rule{Groups: rule.APIGroups, Resources: rule.Resources, Verbs: rule.Verbs}, r.Namespace)
		for _, address := range rule.NonResourceURLs {
			if address == "*" {
				address = footprint.AnyURL
			}
			o.addDelegated(footprint.Rule{Groups: []string{""}, Resources: []string{address}, Verbs: rule.Verbs}, "")
		}
	}
}

func (o *observation) addDelegated(rule footprint.Rule, namespace string) {
	for pair := range rule.Pairs() {
		if len(o.uses) >= footprint.MaxUses/2 {
			o.grant.partial = true
			return
		}
		o.add(footprint.Delegated, pair, namespace)
	}
}

// addAccessReview records a right that the subject asks about: some controllers turn a feature off without it.
func (o *observation) addAccessReview(r *requests.Request) {
	if r.Resource != "selfsubjectaccessreviews" {
		return
	}
	asked, err := wire.ReadAccessReview(r.Body, r.ContentType)
	if err != nil || asked.Resource == "" {
		return
	}
	pair := footprint.Pair{Group: asked.Group, Resource: strings.TrimSuffix(asked.Resource+"/"+asked.Subresource, "/"), Verb: asked.Verb}
	o.add(footprint.Checked, pair, asked.Namespace)
}

// decode reads a body in protobuf, JSON or YAML.
func decode(r *requests.Request, into interface{ Unmarshal([]byte) error }) error {
	envelope, isProtobuf := bytes.CutPrefix(r.Body, protobufMagic)
	switch {
	case r.BodyLost:
		return errors.New("the body was not copied")
	case isProtobuf:
		var unknown runtime.Unknown
		if err := unknown.Unmarshal(envelope); err != nil {
			return err
		}
		return into.Unmarshal(unknown.Raw)
	case json.Valid(r.Body):
		return json.Unmarshal(r.Body, into)
	default:
		return yaml.Unmarshal(r.Body, into)
	}
}
