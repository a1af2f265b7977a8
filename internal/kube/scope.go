package kube

import (
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Scope is what one list or watch covers.
type Scope struct {
	Group, Version, Resource string
	Namespace                string // "" is all, or a cluster-scoped resource
	Selector, FieldSelector  string
}

// Canonical respells the selectors, so that scopes that differ only in spelling are equal. A
// selector that does not parse stays as it is, for the API server to refuse.
func (s Scope) Canonical() Scope {
	if parsed, err := labels.Parse(s.Selector); err == nil {
		s.Selector = parsed.String()
	}
	if parsed, err := fields.ParseSelector(s.FieldSelector); err == nil {
		s.FieldSelector = parsed.String()
	}
	return s
}

// GroupResource drops the version and the filters.
func (s Scope) GroupResource() view.Resource {
	return view.Resource{Group: s.Group, Name: s.Resource}
}

// Path is the URL path of the collection.
func (s Scope) Path() string {
	path := groupVersionPath(s.Group, s.Version)
	if s.Namespace != "" {
		path += "/namespaces/" + s.Namespace
	}
	return path + "/" + s.Resource
}

// Query returns a new query that holds the selectors.
func (s Scope) Query() url.Values {
	query := url.Values{}
	if s.Selector != "" {
		query.Set("labelSelector", s.Selector)
	}
	if s.FieldSelector != "" {
		query.Set("fieldSelector", s.FieldSelector)
	}
	return query
}

func (s Scope) String() string {
	text := strings.TrimPrefix(s.Group+"/"+s.Version+"/"+s.Resource, "/")
	if s.Namespace != "" {
		text += " namespace=" + s.Namespace
	}
	if s.Selector != "" {
		text += " selector=" + s.Selector
	}
	if s.FieldSelector != "" {
		text += " field-selector=" + s.FieldSelector
	}
	return text
}

func groupVersionPath(group, version string) string {
	if group == "" {
		return "/api/" + version
	}
	return "/apis/" + group + "/" + version
}

// Key names an object within a resource, as client-go's stores do.
func Key(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

// SplitKey undoes Key.
func SplitKey(key string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(key, "/"); ok {
		return namespace, name
	}
	return "", key
}
