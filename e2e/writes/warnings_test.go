package writes_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// olderDefinition has no spec.colour, and warns of its version in words that must not be kept.
const olderDefinition = `
spec:
  group: GROUP
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
  - {name: v1, served: true, storage: true, schema: &schema {openAPIV3Schema: {type: object, properties: {
      spec: {type: object, properties: {size: {type: integer}, template: {type: object, properties: {metadata: {type: object}}}}}}}}}
  - {name: v1beta1, served: true, storage: false, deprecated: true, deprecationWarning: deprecated for ` + content + `, schema: *schema}
`

func TestAFieldThatTheDefinitionDropsIsCountedAndNamed(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	resource := schema.GroupVersionResource{Group: cluster.Unique("g") + ".example.com", Version: "v1", Resource: "gadgets"}
	c.Definitions(t).CreateFrom(resource.GroupResource().String(), strings.Replace(olderDefinition, "GROUP", resource.Group, 1))
	c.AwaitServed(t, resource)
	gadgets := c.Objects(t, resource, "Gadget", c.Namespace(t))
	gadgets.Create("a")
	s := startSidecar(t, c, "--evidence.object-names", "--log.level=debug")
	s.inform(gadgets)
	patch := func(of *cluster.Objects, body string, dryRun ...string) {
		must(t)(s.client(of).Patch(t.Context(), "a", types.MergePatchType, []byte(body), metav1.PatchOptions{DryRun: dryRun}))
	}
	warns := func() bool {
		check, _, _ := sw.Command(t, "check", "--url="+s.URL)
		return strings.Contains(check, "drops fields")
	}

	patch(gadgets, `{"spec":{"size":1}}`)
	s.Eventually(requests("patch", "ok", 1), kinds("api_warnings_total", nil))

	// None of these loses data.
	patch(gadgets, `{"spec":{"colour":"red"}}`, metav1.DryRunAll)
	must(t)(s.client(gadgets).Patch(t.Context(), "a", types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/spec/template","value":{"metadata":{"creationTimestamp":null}}}]`), metav1.PatchOptions{}))
	resource.Version = "v1beta1"
	patch(c.Objects(t, resource, "Gadget", gadgets.Namespace), `{"spec":{"size":2}}`)
	s.Eventually(requests("patch", "ok", 3), kinds("api_warnings_total", map[string]float64{"deprecated": 1, "other": 2}))
	if warns() {
		t.Error("check warns, and no field was dropped")
	}

	patch(gadgets, `{"spec":{"size":3,"colour":"`+content+`"}}`)
	s.Eventually(sw.Equals("api_warnings_total", sw.Labels{"resource": "gadgets", "kind": "unknown_field"}, 1))
	if !warns() {
		t.Error("check does not warn of the dropped field")
	}
	checkOutputs(s, "spec.colour")
}
