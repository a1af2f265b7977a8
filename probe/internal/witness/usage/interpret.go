package usage

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// maxText is the longest resource, verb, group or URL that is kept.
const maxText = 512

// observation is what one request says about rights.
type observation struct {
	uses     []footprint.Use
	kindUses []kindUse
	params   *paramsWrite
	grant    *grant
	// lease is set for a request about one Lease that the API server carried out.
	lease *leaseRequest
	// own is true if the API server checked the rights of the request's sender.
	own bool
	// provesAll is true if the request could not have succeeded without the rights that it implies.
	provesAll bool
	// lost is true if the request may have needed rights that are not in uses.
	lost bool
}

type leaseRequest struct{ name, verb string }

func (o *observation) add(basis footprint.Basis, pair footprint.Pair, namespace string) {
	if max(len(pair.Group), len(pair.Resource), len(pair.Verb)) > maxText {
		return
	}
	o.uses = append(o.uses, footprint.Use{Pair: pair, Basis: basis, Namespaces: []string{namespace}, Count: 1})
}

// interpret works out which rights a request used, lacked or implied.
func interpret(r *requests.Request) observation {
	var o observation
	pair, servable := pairOf(r)
	refused, refusedIn, isRefusal := refusalOf(r)
	switch {
	case r.Code == http.StatusUnauthorized:
	case r.Impersonated && isRefusal && refused.Verb == "impersonate":
		o.own = true
		o.add(footprint.Refused, refused, refusedIn)
	case r.Impersonated:
		o.addImpersonation(r.Header)
		o.provesAll = r.Accepted()
	case !servable:
	case isRefusal && refused == pair:
		o.own = true
		o.add(footprint.Refused, pair, r.Namespace)
	case footprint.GrantedToEveryone(pair):
		o.addAccessReview(r)
	default:
		o.own = true
		o.addAllowed(r, pair)
		if isRefusal && refused == pair.With("create") {
			o.add(footprint.Refused, refused, r.Namespace) // an apply of an object that is missing
		}
	}
	return o
}

// addAllowed records a request that authorization did not refuse.
func (o *observation) addAllowed(r *requests.Request, pair footprint.Pair) {
	// A 403 here is from a quota or admission. The other codes can come before authorization has been checked.
	if r.Code == 0 || r.Code == http.StatusForbidden || r.Code == http.StatusTooManyRequests || r.Code >= http.StatusInternalServerError {
		o.add(footprint.Attempted, pair, r.Namespace)
	} else {
		o.add(footprint.Requested, pair, r.Namespace)
	}
	if pair.Group == "coordination.k8s.io" && pair.Resource == "leases" && r.Accepted() {
		o.lease = &leaseRequest{name: r.Name, verb: r.Verb}
	}
	hasContent := r.Verb == "create" || r.Verb == "update" || r.Verb == "patch"
	if r.Subresource != "" || !hasContent {
		return
	}
	createdByUpdate := r.Verb == "update" && r.Code == http.StatusCreated
	if isApply(r) || createdByUpdate {
		o.add(footprint.Applied, pair.With("create"), r.Namespace)
	}
	o.provesAll = r.Code == http.StatusCreated
	o.addContent(r, pair)
}

func isApply(r *requests.Request) bool {
	return r.ContentType == string(types.ApplyYAMLPatchType) || r.ContentType == string(types.ApplyCBORPatchType)
}

// pairOf also reports whether an API server could serve the request. One for the resource "*" must
// not pass for the use of a wildcard.
func pairOf(r *requests.Request) (footprint.Pair, bool) {
	if r.Resource == "" {
		pair := footprint.Pair{Resource: r.Path, Verb: r.Verb}
		return pair, pair.IsURL() && !pair.IsWildcard()
	}
	pair := footprint.Pair{Group: r.Group, Resource: r.Resource, Verb: r.Verb}
	if r.Subresource != "" {
		pair.Resource += "/" + r.Subresource
	}
	return pair, r.WellFormed && r.Verb != ""
}

// authorizerRefusal matches how the API server words a refusal by its authorizer. It is tied to the start
// of the message, since a webhook's denial can quote one.
var authorizerRefusal = regexp.MustCompile(`^(?:\S+ (?:"(?:[^"\\]|\\.)*" )?is )?forbidden: User "(?:[^"\\]|\\.)*" cannot (\S+) ` +
	`(?:path "([^"]*)"|resource "([^"]*)" in API group "([^"]*)" (?:in the namespace "([^"]*)"|at the cluster scope))`)

// refusalOf reads which right the authorizer refused, if it did.
func refusalOf(r *requests.Request) (pair footprint.Pair, namespace string, found bool) {
	if r.Code != http.StatusForbidden || r.Refusal == nil {
		return pair, "", false
	}
	match := authorizerRefusal.FindStringSubmatch(r.Refusal.Message)
	if match == nil {
		return pair, "", false
	}
	return footprint.Pair{Group: match[4], Resource: match[2] + match[3], Verb: match[1]}, match[5], true
}

// addImpersonation records the right to impersonate. The request itself is checked against the other user's rights.
func (o *observation) addImpersonation(header http.Header) {
	o.own = true
	impersonate := func(group, resource, namespace string) {
		o.add(footprint.Impersonated, footprint.Pair{Group: group, Resource: resource, Verb: "impersonate"}, namespace)
	}
	if user := header.Get("Impersonate-User"); strings.HasPrefix(user, accountPrefix) {
		impersonate("", "serviceaccounts", credential{account: user}.namespace())
	} else {
		impersonate("", "users", "")
	}
	for name := range header {
		extra, isExtra := strings.CutPrefix(name, "Impersonate-Extra-")
		switch {
		case name == "Impersonate-Group":
			impersonate("", "groups", "")
		case name == "Impersonate-Uid":
			impersonate("authentication.k8s.io", "uids", "")
		case isExtra:
			if key, err := url.PathUnescape(strings.ToLower(extra)); err == nil {
				impersonate("authentication.k8s.io", "userextras/"+key, "")
			}
		}
	}
}

func isNamespace(name string) bool { return name == "" || len(validation.IsDNS1123Label(name)) == 0 }
