package canary

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	ownerLabel      = "stalewatch.io/canary"
	stampAnnotation = "stalewatch.io/written"
	// A write is never cancelled half way: shutdown could not know whether to remove its result.
	writeTimeout = 3 * time.Second
)

// object is the canary in the cluster. Its name depends on the subject alone, so replicas share it
// and a crash leaves behind at most the one that the next start reuses.
type object struct {
	client  *kube.Client
	scope   kube.Scope
	name    string
	initial []byte
	written bool
}

func nameOf(subject string) string {
	name := "stalewatch-canary-" + subject
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = fmt.Sprintf("stalewatch-canary-%.5x", sha256.Sum256([]byte(subject)))
	}
	return name
}

func resolve(ctx context.Context, options Options) (*object, error) {
	catalog, err := options.Client.Discover(ctx)
	if err != nil {
		return nil, err
	}
	resource, err := catalog.Resolve(ctx, options.Resource)
	if err != nil {
		return nil, err
	}
	o := &object{client: options.Client, scope: resource.Scope(), name: nameOf(options.Subject)}
	if resource.Namespaced {
		o.scope.Namespace = options.Namespace
	}
	o.client.Expect(o.scope, "get", "create", "patch", "delete")
	var initial unstructured.Unstructured
	if len(options.Template) > 0 {
		if err := json.Unmarshal(options.Template, &initial.Object); err != nil {
			return nil, fmt.Errorf("the template is not a JSON object: %w", err)
		}
	}
	delete(initial.Object, "metadata")
	initial.SetGroupVersionKind(schema.GroupVersionKind{Group: resource.Group, Version: resource.Version, Kind: resource.Kind})
	initial.SetName(o.name)
	initial.SetLabels(labels.Merge(options.Labels, labels.Set{ownerLabel: "true"}))
	initial.SetAnnotations(map[string]string{stampAnnotation: "0"})
	o.initial, err = json.Marshal(initial.Object)
	return o, err
}

func (o *object) call(method, path, contentType string, body []byte) (metav1.PartialObjectMetadata, error) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	return kube.JSON[metav1.PartialObjectMetadata](ctx, o.client,
		kube.Request{Method: method, Path: o.scope.Path() + path, ContentType: contentType, Body: body})
}

// write returns the new version, and when the request that made it was sent.
func (o *object) write() (version string, began time.Time, err error) {
	began = time.Now()
	// The test keeps us from ever changing an object that merely has our name.
	patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/labels/stalewatch.io~1canary","value":"true"},`+
		`{"op":"add","path":"/metadata/annotations/stalewatch.io~1written","value":%q}]`, began.UTC().Format(time.RFC3339Nano))
	reply, err := o.call(http.MethodPatch, "/"+o.name, string(types.JSONPatchType), []byte(patch))
	switch kube.Code(err) {
	case http.StatusNotFound:
		began = time.Now()
		reply, err = o.call(http.MethodPost, "", "", o.initial)
		if kube.Code(err) == http.StatusUnprocessableEntity {
			err = fmt.Errorf("%w: the kind requires fields that the canary's template must give", err)
		}
	case http.StatusUnprocessableEntity:
		err = fmt.Errorf("%w: an object without the label %s has the canary's name", err, ownerLabel)
	}
	o.written = o.written || kube.Code(err) == 0
	return reply.ResourceVersion, began, err
}

func (o *object) remove() error {
	if !o.written {
		return nil
	}
	// Another replica may have made it anew, so ask which one it is now.
	current, err := o.call(http.MethodGet, "/"+o.name, "", nil)
	if err == nil && current.Labels[ownerLabel] == "true" {
		_, err = o.call(http.MethodDelete, "/"+o.name, "", fmt.Appendf(nil, `{"preconditions":{"uid":%q}}`, current.UID))
	}
	if code := kube.Code(err); code == http.StatusNotFound || code == http.StatusConflict {
		return nil
	}
	return err
}
