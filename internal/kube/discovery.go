package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Catalog is the API server's list of resources at one moment. It reads a group version only when
// a look-up needs it. Make a new one to see later changes. It is for one goroutine at a time.
type Catalog struct {
	client   *Client
	groups   []metav1.APIGroup // in the server's order of priority, core first
	versions map[metav1.GroupVersion]*servedVersion
}

type servedVersion struct {
	resources []APIResource
	err       error
}

// APIResource is one resource at one version.
type APIResource struct {
	Group, Version, Name, Kind string
	Namespaced                 bool
	Watchable                  bool // it supports both list and watch
	HasStatus, HasScale        bool // the subresources
	Verbs                      []string
	StorageHash                string
	aliases                    []string
}

// Scope covers the whole resource.
func (r APIResource) Scope() Scope {
	return Scope{Group: r.Group, Version: r.Version, Resource: r.Name}
}

// ErrNotServed is the error for a name that matches no resource.
var ErrNotServed = errors.New("the cluster serves no such resource")

// Discover reads the list of API groups.
func (c *Client) Discover(ctx context.Context) (*Catalog, error) {
	list, err := JSON[metav1.APIGroupList](ctx, c, Request{Path: "/apis"})
	if err != nil {
		return nil, fmt.Errorf("discover API groups: %w", err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	return &Catalog{
		client: c, groups: append([]metav1.APIGroup{core}, list.Groups...), versions: map[metav1.GroupVersion]*servedVersion{},
	}, nil
}

// Resolve finds the resource that a spelling means, as kubectl would: where several match, the
// first group in the server's order wins, at its preferred version.
func (c *Catalog) Resolve(ctx context.Context, spelling string) (APIResource, error) {
	readings, err := ParseSpelling(spelling)
	if err != nil {
		return APIResource{}, err
	}
	failure := ErrNotServed
	for _, reading := range readings {
		candidates := c.candidates(reading)
		for batch := range slices.Chunk(candidates, 8) {
			c.load(ctx, batch)
			for _, gv := range batch {
				served := c.versions[gv]
				if served.err != nil {
					failure = served.err
				}
				for _, resource := range served.resources {
					if slices.Contains(resource.aliases, reading.Name) {
						return resource, nil
					}
				}
			}
		}
	}
	return APIResource{}, fmt.Errorf("resource %q: %w", spelling, failure)
}

func (c *Catalog) candidates(reading Spelling) []metav1.GroupVersion {
	var exact, prefixed []metav1.GroupVersion
	for _, group := range c.groups {
		var versions []metav1.GroupVersion
		for _, v := range group.Versions {
			if reading.Version != "" && reading.Version != v.Version {
				continue
			}
			at := len(versions)
			if v.Version == group.PreferredVersion.Version {
				at = 0
			}
			versions = slices.Insert(versions, at, metav1.GroupVersion{Group: group.Name, Version: v.Version})
		}
		switch {
		case reading.AnyGroup || group.Name == reading.Group:
			exact = append(exact, versions...)
		case reading.Group != "" && strings.HasPrefix(group.Name, reading.Group+"."):
			prefixed = append(prefixed, versions...) // "ingresses.networking"
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return prefixed
}

// load reads, side by side, the group versions that have not been read yet.
func (c *Catalog) load(ctx context.Context, batch []metav1.GroupVersion) {
	var reads sync.WaitGroup
	for _, gv := range batch {
		if c.versions[gv] == nil {
			served := &servedVersion{}
			c.versions[gv] = served
			reads.Go(func() { served.resources, served.err = c.client.Resources(ctx, gv.Group, gv.Version) })
		}
	}
	reads.Wait()
}

// Resources lists the resources of one group version. One that is not served has none.
func (c *Client) Resources(ctx context.Context, group, version string) ([]APIResource, error) {
	path := groupVersionPath(group, version)
	list, err := JSON[metav1.APIResourceList](ctx, c, Request{Path: path})
	if err != nil && Code(err) != http.StatusNotFound {
		return nil, fmt.Errorf("discover %s: %w", path, err)
	}
	has := func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	var resources []APIResource
	for _, r := range list.APIResources {
		if strings.Contains(r.Name, "/") {
			continue
		}
		resources = append(resources, APIResource{
			Group: group, Version: version, Name: r.Name, Kind: r.Kind, Namespaced: r.Namespaced,
			Watchable: slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch"),
			HasStatus: has(r.Name + "/status"), HasScale: has(r.Name + "/scale"), Verbs: r.Verbs, StorageHash: r.StorageVersionHash,
			aliases: append([]string{r.Name, r.SingularName, strings.ToLower(r.Kind)}, r.ShortNames...),
		})
	}
	return resources, nil
}
