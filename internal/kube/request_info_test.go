package kube

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
)

// The end-to-end tests take the table from the API server's RequestInfoFactory.
func TestRequestsAreParsedAsByTheAPIServer(t *testing.T) {
	table, err := os.ReadFile("testdata/requests.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(table)) {
		columns := strings.Fields(line)
		r := httptest.NewRequest(columns[0], columns[1], nil)
		info := ParseRequest(r.Method, r.URL)
		got := strings.Join([]string{info.Verb, info.Group, info.Version, info.Resource, info.Namespace, info.Name, info.Subresource}, ",")
		if got != columns[2] {
			t.Errorf("got %s for %s", got, line)
		}
	}
}

func TestOnlyServablePathsAreWellFormed(t *testing.T) {
	for path, want := range map[string]bool{
		"/api/v1/pods": true, "/apis/apps/v1/namespaces/x/deployments/Any:Name/scale/": true,
		"/healthz": false, "/apis/apps/v1": false, "/api/v1/<script>": false, "/api/v1/pods/p/a<b": false,
		"/api/v1/namespaces/../pods": false, "/api/v1/namespaces//pods": false, "/api//pods": false,
	} {
		if got := ParseRequest(http.MethodGet, &url.URL{Path: path}).WellFormed; got != want {
			t.Errorf("%s: %v", path, got)
		}
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add("/apis/apps/v1/namespaces/x/deployments/", "fieldSelector=metadata.name%3Dp")
	f.Add("/api/v1/watch/namespaces/x/pods/p", "watch")
	f.Fuzz(func(t *testing.T, path, query string) {
		info := ParseRequest(http.MethodGet, &url.URL{Path: path, RawQuery: query})
		if !info.WellFormed || info.Verb != "list" {
			return
		}
		again := ParseRequest(http.MethodGet, &url.URL{Path: info.Path(), RawQuery: query})
		if again != info {
			t.Errorf("%q gives %+v, whose path gives %+v", path, info, again)
		}
	})
}
