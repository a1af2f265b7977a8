package kube

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestResolveTakesEverySpelling(t *testing.T) {
	pages := map[string]string{
		"/apis": `{"groups":[{"name":"apps","versions":[{"version":"v1"}]},{"name":"broken.io","versions":[{"version":"v1"}]},
			{"name":"toys.example.com","versions":[{"version":"v1beta1"},{"version":"v1"}],"preferredVersion":{"version":"v1"}}]}`,
		"/api/v1":                        `{"resources":[{"name":"configmaps","singularName":"configmap","kind":"ConfigMap","shortNames":["cm"]}]}`,
		"/apis/apps/v1":                  `{"resources":[{"name":"deployments","kind":"Deployment","shortNames":["deploy"]}]}`,
		"/apis/toys.example.com/v1":      `{"resources":[{"name":"widgets","kind":"Widget"}]}`,
		"/apis/toys.example.com/v1beta1": `{"resources":[{"name":"widgets","kind":"Widget"}]}`,
	}
	catalog, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if pages[r.URL.Path] == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, pages[r.URL.Path])
	}).Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for want, spellings := range map[string]string{
		"v1/configmaps":                    "cm ConfigMap configmaps v1/ConfigMap core/v1/configmaps /v1/configmaps configmaps.v1. configmaps.v1 configmaps.",
		"apps/v1/deployments":              "deploy Deployment deployments.apps deploy.v1.apps apps/v1/Deployment apps/deployments",
		"toys.example.com/v1/widgets":      "widgets Widget.toys.example.com widgets.toys",
		"toys.example.com/v1beta1/widgets": "widgets.v1beta1.toys.example.com toys.example.com/v1beta1/Widget",
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			if got, err := catalog.Resolve(t.Context(), spelling); err != nil || got.Scope().String() != want {
				t.Errorf("%s: got %v, %v; want %s", spelling, got.Scope(), err, want)
			}
		}
	}
	if _, err := catalog.Resolve(t.Context(), "gadgets.apps"); !errors.Is(err, ErrNotServed) {
		t.Errorf("a resource that is absent: %v", err)
	}
	if _, err := catalog.Resolve(t.Context(), "gadgets.broken.io"); Code(err) != http.StatusServiceUnavailable {
		t.Errorf("a group that cannot be read must not pass for absent: %v", err)
	}
	for _, bad := range []string{"", "*", "a b", "a/b/c/d", "../secrets", "pods\n.x"} {
		if _, err := ParseSpelling(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestErrorsQuoteNoObject(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, `{"message":"cannot decode marker"}`)
	})
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		_, err := JSON[struct{}](t.Context(), client, Request{Method: method, Path: "/api/v1/secrets/marker"})
		if err == nil || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: %v", method, err)
		}
	}
}
