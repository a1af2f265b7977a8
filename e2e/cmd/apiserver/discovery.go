package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/version"
)

// discoveryShim serves /api and /apis, which in a whole cluster are the aggregator's job.
type discoveryShim struct {
	server *apiserver.CustomResourceDefinitions
	next   http.Handler
}

func (d *discoveryShim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimSuffix(r.URL.Path, "/")
	aggregated := strings.Contains(r.Header.Get("Accept"), "APIGroupDiscoveryList")
	switch {
	case path == "/api" && aggregated:
		d.server.GenericAPIServer.AggregatedLegacyDiscoveryGroupManager.ServeHTTP(w, r)
	case path == "/apis" && aggregated:
		d.server.GenericAPIServer.AggregatedDiscoveryGroupManager.ServeHTTP(w, r)
	case path == "/api":
		writeJSON(w, metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{}})
	case path == "/apis":
		writeJSON(w, d.groups())
	default:
		d.next.ServeHTTP(w, r)
	}
}

func (d *discoveryShim) groups() metav1.APIGroupList {
	served := map[string][]string{"apiextensions.k8s.io": {"v1"}}
	crds, _ := d.server.Informers.Apiextensions().V1().CustomResourceDefinitions().Lister().List(labels.Everything()) // cannot fail
	for _, crd := range crds {
		for _, v := range crd.Spec.Versions {
			if v.Served && !slices.Contains(served[crd.Spec.Group], v.Name) {
				served[crd.Spec.Group] = append(served[crd.Spec.Group], v.Name)
			}
		}
	}
	list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}}
	for _, name := range slices.Sorted(maps.Keys(served)) {
		group := metav1.APIGroup{Name: name}
		slices.SortFunc(served[name], func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
		for _, v := range served[name] {
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: name + "/" + v, Version: v})
		}
		group.PreferredVersion = group.Versions[0]
		list.Groups = append(list.Groups, group)
	}
	return list
}

func writeJSON(w http.ResponseWriter, document any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document) // fails only if the client has left
}
