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
	versions, err := servedVersions(ctx, client, resource.Group)
	if err != nil {
		return false, err
	}
	for _, v := range versions {
		list, err := client.Resources(ctx, resource.Group, v.Version)
		if err != nil {
			return false, err
		}
		at := slices.IndexFunc(list, func(r kube.APIResource) bool { return r.Name == resource.Name })
		if at < 0 {
			continue
		}
		// A new CRD reaches OpenAPI a moment later than discovery. Discovery alone can tell a custom resource,
		// because it lists the verbs of every other resource in alphabetical order.
		if create := slices.Index(list[at].Verbs, "create"); create > 0 && list[at].Verbs[create-1] == "patch" {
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

// servedVersions lists the versions of a group. One that does not exist has none.
func servedVersions(ctx context.Context, client *kube.Client, group string) ([]metav1.GroupVersionForDiscovery, error) {
	reply, err := kube.JSON[metav1.APIGroup](ctx, client, kube.Request{Path: "/apis/" + group})
	if err != nil && kube.Code(err) != http.StatusNotFound {
		return nil, fmt.Errorf("read /apis/%s: %w", group, err)
	}
	return reply.Versions, nil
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
