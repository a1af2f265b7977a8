package drill

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// editedField is the part of a CRD's schema that the drill changes. It only documents.
const editedField = "externalDocs"

// definitions tells of each installed CRD, by name, whether it is served yet.
func (c *cluster) definitions(ctx context.Context) (map[string]bool, error) {
	type definitionList struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Status   struct{ Conditions []metav1.Condition }
		}
	}
	list, err := kube.JSON[definitionList](ctx, c.client, kube.Request{Path: definitionsPath})
	if err != nil {
		return nil, fmt.Errorf("listing CRDs: %w", err)
	}
	served := map[string]bool{}
	for _, item := range list.Items {
		served[item.Metadata.Name] = slices.ContainsFunc(item.Status.Conditions, func(c metav1.Condition) bool {
			return c.Type == "Established" && c.Status == metav1.ConditionTrue
		})
	}
	return served, nil
}

// editDefinition changes a CRD's spec, as an upgrade of the operator would, but not its meaning.
func (c *cluster) editDefinition(ctx context.Context, name string) error {
	patch := fmt.Sprintf(`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/%s","value":{"description":"Edited by the drill."}}]`, editedField)
	_, err := kube.JSON[struct{}](ctx, c.client, kube.Request{
		Method: http.MethodPatch, Path: definitionsPath + "/" + name, ContentType: "application/json-patch+json", Body: []byte(patch),
	})
	return err
}

// advanceVersions uses up some resource versions.
func (c *cluster) advanceVersions(ctx context.Context, count int) error {
	for n := range count {
		_, err := kube.JSON[struct{}](ctx, c.client, kube.Request{
			Method: http.MethodPost, Path: "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases",
			Body: fmt.Appendf(nil, `{"metadata":{"name":"drill-%d"}}`, n),
		})
		if err != nil {
			return fmt.Errorf("writing to the new cluster: %w", err)
		}
	}
	return nil
}
