package published

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// indexLag is how far the index of documents can trail the documents: the API server rebuilds it
// once a second.
const indexLag = 1500 * time.Millisecond

var errNoSchema = errors.New("the resource is served, but OpenAPI does not show its schema")

// group is what was last read of one API group.
type group struct {
	name     string
	versions map[string]*version
}

type version struct {
	resources map[string]kube.APIResource // only those that are followed
	address   string                      // of the document, with its hash
	document  document
	asOf      time.Time
}

// read brings the group up to date for the given resources. Discovery says what is served, because
// OpenAPI goes on showing a version that no longer is.
func (g *group) read(ctx context.Context, client *kube.Client, addresses map[string]string, wanted []string, afresh bool, began time.Time) error {
	names := slices.Collect(maps.Keys(addresses))
	if afresh { // a version that has only just appeared is not in the index yet
		served, err := servedVersions(ctx, client, g.name)
		if err != nil {
			return err
		}
		for _, v := range served {
			names = append(names, v.Version)
		}
	}
	for _, name := range names {
		if g.versions[name] == nil {
			g.versions[name] = &version{}
		}
	}
	for name, v := range g.versions {
		all, err := client.Resources(ctx, g.name, name)
		if err != nil {
			return err
		}
		var kinds []string
		v.resources = map[string]kube.APIResource{}
		for _, r := range all {
			if slices.Contains(wanted, r.Name) {
				v.resources[r.Name] = r
				kinds = append(kinds, r.Kind)
			}
		}
		address, listed := addresses[name]
		lacking := slices.ContainsFunc(kinds, func(kind string) bool { return v.document.schemas[kind] == nil })
		// A document can be newer than the index. If that change is undone at once, the index never moves.
		changed := address != v.address || !strings.HasSuffix(address, v.document.hash)
		switch {
		case len(kinds) == 0 && !listed:
			delete(g.versions, name)
		case len(kinds) == 0:
			*v = version{}
		case afresh || lacking || !listed || changed:
			if v.document, err = fetchDocument(ctx, client, g.name, name, kinds); err != nil {
				return err
			}
			v.address, v.asOf = address, began
		default:
			maps.DeleteFunc(v.document.schemas, func(kind string, _ *model.Schema) bool { return !slices.Contains(kinds, kind) })
			if trailing := began.Add(-indexLag); trailing.After(v.asOf) {
				v.asOf = trailing
			}
		}
	}
	return nil
}

// reading pieces one resource's definition together.
func (g *group) reading(plural string, began time.Time) Reading {
	d := &model.Definition{Resource: view.Resource{Group: g.name, Name: plural}, Partial: true}
	reading := Reading{AsOf: began}
	for _, name := range slices.Sorted(maps.Keys(g.versions)) {
		v := g.versions[name]
		r, served := v.resources[plural]
		if !served {
			continue
		}
		schema := v.document.schemas[r.Kind]
		if schema == nil {
			return Reading{Err: errNoSchema}
		}
		d.Kind, d.Namespaced = r.Kind, r.Namespaced
		if r.StorageHash == storageHash(g.name, name, r.Kind) {
			d.Storage = name
		}
		d.Versions = append(d.Versions, model.Version{Name: name, Served: true, Schema: schema, Status: r.HasStatus, Scale: r.HasScale})
		reading.Definition = d
		if v.asOf.Before(reading.AsOf) {
			reading.AsOf = v.asOf
		}
		if v.document.modified.After(reading.Modified) {
			reading.Modified = v.document.modified
		}
	}
	return reading
}
