package tap_test

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// Widget is stricter than its schema, which takes any spec.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size int `json:"size"`
	} `json:"spec"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

// Nothing here changes an object, so shallow copies do.
func (w *Widget) DeepCopyObject() runtime.Object     { return new(*w) }
func (l *WidgetList) DeepCopyObject() runtime.Object { return new(*l) }

// typedInformer runs a stock informer of Widgets in this process, until stop or the end of the test.
func typedInformer(t *testing.T, as cluster.Access, w *cluster.Objects) (informer cache.SharedInformer, stop func()) {
	t.Helper()
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(w.GroupVersion(), &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme, w.GroupVersion())
	config := as.Config()
	config.APIPath, config.GroupVersion = "/apis", new(w.GroupVersion())
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	rig.Check(t, err)
	informer = cache.NewSharedInformer(cache.NewListWatchFromClient(client, w.Resource, w.Namespace, fields.Everything()), &Widget{}, 0)
	rig.Check(t, informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}))
	ctx, stop := context.WithCancel(t.Context())
	go informer.RunWithContext(ctx)
	return informer, stop
}

func TestIncident10UndecodableObject(t *testing.T) {
	t.Parallel()
	c, in := shared.Get(t), incident.Play(t, "10")
	w := c.Widgets(t)
	w.Create("good")
	w.CreateFrom("bad", `{spec: {size: large}}`)
	s, view := startSidecar(t, c), delivered(w)
	in.Default(incident.Pod{Cluster: c, Watches: w})
	in.Begin()
	informer, _ := typedInformer(t, s.subject, w)
	s.Eventually(sw.Cause(view, "never_synced"))
	in.Stale(s.Stalewatch, view, incident.Expected{Cause: "never_synced"})
	s.Now(sw.Equals("verdict_seconds_total", view.With("verdict", "fresh"), 0))
	if informer.HasSynced() {
		t.Fatal("the informer synced")
	}
	w.Delete("bad")
	s.Eventually(sw.Fresh(view), sw.Equals("cache_objects", view, 1))
}

func TestIncident11ConversionWebhookDown(t *testing.T) {
	t.Parallel()
	c, in := shared.Get(t), incident.Play(t, "11")
	w := c.Widgets(t)
	w.Create("a")
	schema := `{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`
	c.Definitions(t).Patch(w.Name(), fmt.Sprintf(`{spec: {
  versions: [{name: v1, served: true, storage: true, schema: %s}, {name: v2, served: true, storage: false, schema: %[1]s}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://%s"}}}}}`, schema, rig.Address(t)))
	t.Cleanup(func() { c.Definitions(t).Patch(w.Name(), `{spec: {conversion: {strategy: None, webhook: null}}}`) })
	converted := c.Objects(t, w.GroupResource().WithVersion("v2"), w.Kind, w.Namespace)
	s, view := startSidecar(t, c), delivered(w)
	address := rig.Address(t)
	in.Default(incident.Pod{Cluster: c, Watches: converted, URL: "http://" + address})
	in.Begin()
	controller := sample.Start(t, s.subject, sample.Options{Watch: []*cluster.Objects{converted}, Unsynced: true, Address: address})
	in.Controller(controller.URL)
	// The server answers 429 while its watch cache cannot fill, and 500 from etcd.
	s.Eventually(sw.AtLeast("watch_errors_total", resource(w), 3), sw.Verdict(view, "unknown", "stale"))
	in.Noticed("tap", "watch errors counted; never fresh")
	s.Always(limit/2, sw.Equals("verdict_seconds_total", view.With("verdict", "fresh"), 0))
}

func TestIncident12MissingRight(t *testing.T) {
	t.Parallel()
	for name, verbs := range map[string][]string{"list": {"get"}, "watch": {"get", "list"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, in := shared.Get(t), incident.Play(t, "12")
			w := c.Widgets(t)
			w.Create("a")
			account := c.ServiceAccount(t, w.Namespace, "subject", cluster.Rule(w.Group, w.Resource, verbs...))
			s, view := startSidecar(t, c), delivered(w)
			address := rig.Address(t)
			in.Default(incident.Pod{Cluster: c, Watches: w, Verbs: verbs, URL: "http://" + address})
			in.Begin()
			controller := sample.Start(t, s.via(account), sample.Options{Watch: []*cluster.Objects{w}, Unsynced: true, Address: address})
			in.Controller(controller.URL)
			s.Eventually(sw.AtLeast("watch_errors_total", resource(w).With("reason", "forbidden"), 1), sw.Cause(view, "forbidden"))
			in.Found("tap", "`forbidden` counted; never fresh")
			s.Eventually(sw.Stale(view), sw.Cause(view, "forbidden"))
			s.Now(sw.Equals("verdict_seconds_total", view.With("verdict", "fresh"), 0))

			c.Grant(t, account, "", cluster.Rule(w.Group, w.Resource))
			s.Eventually(sw.Fresh(view))
		})
	}
}

func TestAStoppedInformerIsJudgedOnlyIfNamed(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	view := delivered(w)
	named, discovered := startSidecar(t, c, "--resource="+w.Name(), "--namespace="+w.Namespace), startSidecar(t, c)
	for _, s := range []*sidecar{named, discovered} {
		_, stop := typedInformer(t, s.subject, w)
		s.Eventually(sw.Fresh(view))
		stop()
		rig.Eventually(t, "the watch to close", func() error {
			if open := s.faults.Watches(subjectOnly); open > 0 {
				return fmt.Errorf("%d are open", open)
			}
			return nil
		})
	}
	w.Create("a")
	discovered.Never(pastLimit, view, "stale")
	discovered.Eventually(sw.NotVerdict(view, "fresh"))
	named.Eventually(sw.Stale(view), sw.Cause(view, "watch_not_reopened"))
}
