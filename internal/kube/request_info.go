package kube

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
)

// RequestInfo is what a request asks for, in the terms by which the API server authorizes it.
type RequestInfo struct {
	// Scope has no Resource for a path such as /healthz. A Namespace counts as lying in itself.
	Scope
	Verb, Name, Subresource string
	// WellFormed is true for a resource path that an API server could serve. The text of any other
	// must stay out of metric labels and logs.
	WellFormed bool
}

var verbs = map[string]string{
	http.MethodGet: "get", http.MethodHead: "get", http.MethodPost: "create",
	http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
}

// ParseRequest reads a request as the API server's RequestInfoFactory does, which is too heavy to link.
func ParseRequest(method string, target *url.URL) RequestInfo {
	info := RequestInfo{Verb: verbs[method]}
	parts := strings.Split(strings.Trim(target.Path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		info.Version = parts[1]
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		info.Group, info.Version = parts[1], parts[2]
		parts = parts[3:]
	default:
		return RequestInfo{Verb: strings.ToLower(method)}
	}
	if len(parts) > 1 && (parts[0] == "watch" || parts[0] == "proxy") {
		info.Verb = parts[0]
		parts = parts[1:]
	}
	if len(parts) > 1 && parts[0] == "namespaces" {
		info.Namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			parts = parts[2:]
		}
	}
	parts = append(parts, "", "")
	info.Resource, info.Name = parts[0], parts[1]
	if info.Verb != "proxy" {
		info.Subresource = parts[2]
	}
	info.WellFormed = path.Clean(target.Path) == strings.TrimSuffix(target.Path, "/") &&
		isName(info.Group) && isName(info.Version) && isName(info.Resource) && isName(info.Subresource)
	if info.Name == "" {
		info.readCollection(target.Query())
	} else if info.Verb == "watch" {
		info.FieldSelector = "metadata.name=" + info.Name
	}
	return info
}

// readCollection completes a request whose path names no object.
func (info *RequestInfo) readCollection(query url.Values) {
	info.Selector, info.FieldSelector = query.Get("labelSelector"), query.Get("fieldSelector")
	switch info.Verb {
	case "delete":
		info.Verb = "deletecollection"
	case "get":
		info.Verb = "list"
		if IsTrue(query, "watch") {
			info.Verb = "watch"
		}
		if selector, err := fields.ParseSelector(info.FieldSelector); err == nil {
			info.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
}

// IsTrue reads a boolean parameter as the API server does.
func IsTrue(query url.Values, name string) bool {
	value := query.Get(name)
	return query.Has(name) && value != "0" && !strings.EqualFold(value, "false")
}

func isName(text string) bool {
	return len(text) <= 253 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-.") == ""
}
