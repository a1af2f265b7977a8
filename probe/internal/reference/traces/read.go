package traces

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	sampleSize     = "50"
	requestTimeout = 20 * time.Second

	acceptDiscovery    = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// groupList is the part of aggregated discovery that is needed. One request has every group.
type groupList struct {
	Kind  string
	Items []struct {
		Metadata struct{ Name string }
		Versions []struct { // the preferred one first
			Version   string
			Resources []servedResource
		}
	}
}

type servedResource struct {
	Resource, Scope string
	Verbs           []string
	Subresources    []subresource
}

type subresource struct{ Subresource string }

// coveredKinds lists the kinds that the wildcards cover, and that an operator could be the controller of.
func coveredKinds(ctx context.Context, client *kube.Client, wildcards []Wildcard) ([]Kind, error) {
	groups, err := kube.JSON[groupList](ctx, client, kube.Request{Path: "/apis", Accept: acceptDiscovery})
	if err == nil && groups.Kind != "APIGroupDiscoveryList" {
		err = errors.New("the API server has no aggregated discovery, which came with Kubernetes 1.30")
	}
	if err != nil {
		return nil, fmt.Errorf("list the kinds that our wildcard rights cover: %w", err)
	}
	var kinds []Kind
	for _, group := range groups.Items {
		name := group.Metadata.Name
		namespaces, covered := coverage(wildcards, name)
		if !covered || isKubernetes(name) {
			continue
		}
		seen := map[string]bool{}
		for _, version := range group.Versions {
			for _, r := range version.Resources {
				served := kube.APIResource{
					Group: name, Version: version.Version, Name: r.Resource, Namespaced: r.Scope == "Namespaced",
					Watchable: slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch"),
					HasStatus: slices.Contains(r.Subresources, subresource{"status"}),
				}
				if served.Watchable && !seen[r.Resource] && (served.Namespaced || len(namespaces) == 0) {
					kinds = append(kinds, Kind{APIResource: served, Namespaces: namespaces})
				}
				seen[r.Resource] = true
			}
		}
	}
	return kinds, nil
}

// coverage returns the namespaces in which the wildcards cover a group. None means all.
func coverage(wildcards []Wildcard, group string) (namespaces []string, covered bool) {
	for _, w := range wildcards {
		if w.Group != "*" && w.Group != group {
			continue
		}
		if len(w.Namespaces) == 0 {
			return nil, true
		}
		namespaces = append(namespaces, w.Namespaces...)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), len(namespaces) > 0
}

// isKubernetes is true of the API server's own groups. The others under k8s.io, such as
// gateway.networking.k8s.io, have a further label and come as definitions.
func isKubernetes(group string) bool {
	switch group {
	case "rbac.authorization.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io":
		return true
	}
	return !strings.Contains(strings.TrimSuffix(group, ".k8s.io"), ".")
}

// managers are those that one sample shows at work.
type managers struct{ statusWriters, finalizers []string }

func sample(ctx context.Context, client *kube.Client, scope kube.Scope) (managers, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	query := scope.Query()
	query.Set("limit", sampleSize)
	resp, err := client.Do(ctx, kube.Request{Path: scope.Path(), Query: query, Accept: acceptMetadataList})
	if err != nil {
		return managers{}, err
	}
	defer kube.Finish(resp.Body)
	var found managers
	_, err = wire.ReadList(resp.Body, resp.Header.Get("Content-Type"), func(o *wire.Object) error {
		found.add(o.Metadata)
		return nil
	})
	return found, err
}

func (m *managers) add(metadata []byte) {
	for _, entry := range gjson.GetBytes(metadata, "managedFields").Array() {
		name := []string{strings.Clone(entry.Get("manager").Str)}
		switch {
		case entry.Get("subresource").Str == "status":
			m.statusWriters = union(m.statusWriters, name)
		case entry.Get("fieldsV1.f:spec").Exists():
			// It wrote the manifest, which may name the finalizer of another controller.
		case entry.Get("fieldsV1.f:metadata.f:finalizers").Exists():
			m.finalizers = union(m.finalizers, name)
		}
	}
}

// leaseManager returns the field manager that last renewed a Lease, or "" if that cannot be read.
func leaseManager(ctx context.Context, client *kube.Client, key string) string {
	type lease struct {
		Metadata struct {
			ManagedFields []struct {
				Manager  string
				FieldsV1 struct {
					Spec struct {
						RenewTime *struct{} `json:"f:renewTime"`
					} `json:"f:spec"`
				}
			}
		}
	}
	namespace, name := kube.SplitKey(key)
	leases := kube.Scope{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: namespace}
	read, err := kube.JSON[lease](ctx, client, kube.Request{Path: leases.Path() + "/" + name})
	if err != nil {
		return ""
	}
	for _, entry := range read.Metadata.ManagedFields {
		if entry.FieldsV1.Spec.RenewTime != nil {
			return entry.Manager
		}
	}
	return ""
}
