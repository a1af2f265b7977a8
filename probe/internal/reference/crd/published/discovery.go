package published

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Native reports whether the API server serves the resource without a CRD: it is built in, or comes
// from an aggregated server. It is false for a resource that is not served.
func Native(ctx context.Context, client *kube.Client, resource view.Resource) (bool, error) {
	group, err := discover[metav1.APIGroup](ctx, client, "/apis/"+resource.Group)
	if err != nil {
		return false, err
	}
	for _, v := range group.Versions {
		list, err := discoverVersion(ctx, client, resource.Group, v.Version)
		if err != nil {
			return false, err
		}
		served := list.find(resource.Name)
		if served == nil {
			continue
		}
		// OpenAPI trails discovery by a moment after a CRD is made. Discovery gives it away by the order
		// of the verbs, which is alphabetical for every other resource.
		if create := slices.Index(served.Verbs, "create"); create > 0 && served.Verbs[create-1] == "patch" {
			return false, nil
		}
		doc, err := fetchDocument(ctx, client, resource.Group, v.Version, nil)
		if err != nil && kube.Code(err) != http.StatusForbidden {
			return false, err
		}
		return !doc.custom, nil
	}
	return false, nil
}

// discover reads a discovery document. One that does not exist is empty.
func discover[T any](ctx context.Context, client *kube.Client, path string) (T, error) {
	reply, err := kube.JSON[T](ctx, client, kube.Request{Path: path})
	if err != nil && kube.Code(err) != http.StatusNotFound {
		return reply, fmt.Errorf("read %s: %w", path, err)
	}
	return reply, nil
}

type resourceList []metav1.APIResource

func discoverVersion(ctx context.Context, client *kube.Client, group, version string) (resourceList, error) {
	list, err := discover[metav1.APIResourceList](ctx, client, "/apis/"+group+"/"+version)
	return list.APIResources, err
}

func (l resourceList) find(name string) *metav1.APIResource {
	if at := slices.IndexFunc(l, func(r metav1.APIResource) bool { return r.Name == name }); at >= 0 {
		return &l[at]
	}
	return nil
}

// storageHash is what discovery publishes of a kind that is stored at the given version.
func storageHash(group, version, kind string) string {
	sum := sha256.Sum256([]byte(group + "/" + version + "/" + kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

// index is the list of OpenAPI documents. Each address ends in a hash of the document.
type index struct {
	Paths map[string]struct {
		Address string `json:"serverRelativeURL"`
	} `json:"paths"`
}

// addresses returns the address of each version of a group.
func (i index) addresses(group string) map[string]string {
	addresses := map[string]string{}
	for path, entry := range i.Paths {
		if version, ok := strings.CutPrefix(path, "apis/"+group+"/"); ok && !strings.Contains(version, "/") {
			addresses[version] = entry.Address
		}
	}
	return addresses
}
