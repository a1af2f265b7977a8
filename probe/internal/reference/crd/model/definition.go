// Package model reduces a CustomResourceDefinition to the parts that decide which objects exist and
// what they may hold, and compares two such reductions. It does no I/O.
package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Definition is the material part of a CRD. It is never changed once it has been handed on.
type Definition struct {
	Resource   view.Resource
	Kind       string
	Namespaced bool
	Versions   []Version // by name
	// Storage names the storage version. In a partial definition it is empty if that version is not served.
	Storage string
	// Partial marks a definition pieced together from discovery and OpenAPI. It has only the served
	// versions, and none of what the API server does not publish.
	Partial bool

	// webhook identifies the conversion webhook, and is empty if there is none.
	webhook      string
	keepsUnknown bool
}

// Version is one API version of a definition.
type Version struct {
	Name          string
	Served        bool
	Schema        *Schema
	Status, Scale bool // the subresources

	deprecated bool
	scalePaths string
	selectable []string
}

// Version returns the version of that name, or nil.
func (d *Definition) Version(name string) *Version {
	at, found := slices.BinarySearchFunc(d.Versions, name, func(v Version, name string) int {
		return cmp.Compare(v.Name, name)
	})
	if !found {
		return nil
	}
	return &d.Versions[at]
}

// Serves reports whether the version of that name is served.
func (d *Definition) Serves(name string) bool {
	v := d.Version(name)
	return v != nil && v.Served
}

// SharedWith returns an equal definition that uses the memory of old wherever their schemas agree,
// so that a history of small edits to a large definition stays small.
func (d *Definition) SharedWith(old *Definition) *Definition {
	shared := *d
	shared.Versions = slices.Clone(d.Versions)
	for i, v := range shared.Versions {
		if was := old.Version(v.Name); was != nil {
			shared.Versions[i].Schema = v.Schema.sharedWith(was.Schema)
		}
	}
	return &shared
}

type crdJSON struct {
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Plural string `json:"plural"`
			Kind   string `json:"kind"`
		} `json:"names"`
		Scope                 string         `json:"scope"`
		Versions              []versionJSON  `json:"versions"`
		Conversion            conversionJSON `json:"conversion"`
		PreserveUnknownFields bool           `json:"preserveUnknownFields"`
	} `json:"spec"`
}

type versionJSON struct {
	Name       string `json:"name"`
	Served     bool   `json:"served"`
	Storage    bool   `json:"storage"`
	Deprecated bool   `json:"deprecated"`
	Schema     struct {
		OpenAPIV3Schema *schemaJSON `json:"openAPIV3Schema"`
	} `json:"schema"`
	Subresources struct {
		Status *struct{} `json:"status"`
		Scale  *struct {
			Spec     string `json:"specReplicasPath"`
			Status   string `json:"statusReplicasPath"`
			Selector string `json:"labelSelectorPath"`
		} `json:"scale"`
	} `json:"subresources"`
	SelectableFields []struct {
		Path string `json:"jsonPath"`
	} `json:"selectableFields"`
}

// conversionJSON leaves out the CA bundle: injectors fill it in and rotate it as a matter of routine.
type conversionJSON struct {
	Strategy string `json:"strategy"`
	Webhook  struct {
		ReviewVersions []string `json:"conversionReviewVersions"`
		ClientConfig   struct {
			URL     string `json:"url"`
			Service struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
				Path      string `json:"path"`
				Port      int    `json:"port"`
			} `json:"service"`
		} `json:"clientConfig"`
	} `json:"webhook"`
}

// Parse reads an apiextensions.k8s.io/v1 CustomResourceDefinition from JSON. A manifest and the API
// server's copy of it, with defaults filled in, give the same result.
func Parse(data []byte) (*Definition, error) {
	crd, err := decode[crdJSON](data)
	if err != nil {
		return nil, err
	}
	spec := crd.Spec
	switch {
	case spec.Group == "" || spec.Names.Plural == "" || spec.Names.Kind == "":
		return nil, errors.New("spec.group, spec.names.plural and spec.names.kind must all be set")
	case spec.Scope != "Namespaced" && spec.Scope != "Cluster":
		return nil, errors.New("spec.scope must be Namespaced or Cluster")
	}
	d := &Definition{
		Resource: view.Resource{Group: spec.Group, Name: spec.Names.Plural},
		Kind:     spec.Names.Kind, Namespaced: spec.Scope == "Namespaced",
		webhook: spec.Conversion.identity(), keepsUnknown: spec.PreserveUnknownFields,
	}
	stored, names := 0, map[string]bool{}
	for _, v := range spec.Versions {
		if v.Name == "" || names[v.Name] {
			return nil, errors.New("every entry of spec.versions needs a name of its own")
		}
		// Only definitions from before v1 lack a schema, and the server marks those as not pruning.
		if v.Schema.OpenAPIV3Schema == nil && !spec.PreserveUnknownFields {
			return nil, fmt.Errorf("version %q has no schema.openAPIV3Schema", v.Name)
		}
		names[v.Name] = true
		if v.Storage {
			d.Storage = v.Name
			stored++
		}
		d.Versions = append(d.Versions, v.reduce())
	}
	if stored != 1 {
		return nil, fmt.Errorf("exactly one entry of spec.versions must have storage: true, not %d", stored)
	}
	slices.SortFunc(d.Versions, func(a, b Version) int { return cmp.Compare(a.Name, b.Name) })
	return d, nil
}

func (v versionJSON) reduce() Version {
	reduced := Version{
		Name: v.Name, Served: v.Served, deprecated: v.Deprecated,
		Schema: v.Schema.OpenAPIV3Schema.reduceRoot(), Status: v.Subresources.Status != nil,
	}
	if scale := v.Subresources.Scale; scale != nil {
		reduced.Scale = true
		reduced.scalePaths = strings.Join([]string{scale.Spec, scale.Status, scale.Selector}, " ")
	}
	for _, field := range v.SelectableFields {
		reduced.selectable = append(reduced.selectable, field.Path)
	}
	slices.Sort(reduced.selectable)
	return reduced
}

func (c conversionJSON) identity() string {
	if c.Strategy != "Webhook" {
		return ""
	}
	webhook := c.Webhook
	webhook.ClientConfig.Service.Port = cmp.Or(webhook.ClientConfig.Service.Port, 443)
	return digest(webhook)
}
