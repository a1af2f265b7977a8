package kube

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"
)

func TestUnreachableFollowsTheLatestRequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:]) // the test asks only for numbers
		w.WriteHeader(code)
	}))
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	expect := func(path string, want bool) {
		t.Helper()
		resp, err := client.Do(t.Context(), Request{Path: path})
		if err == nil {
			resp.Body.Close()
		}
		if err == nil || client.Unreachable() != want {
			t.Errorf("%s: unreachable is %t, after the error %v", path, client.Unreachable(), err)
		}
	}
	expect("/502", true)
	expect("/403", false)
	expect("/503", false) // an aggregated API is down, and the API server says so
	server.Close()
	expect("/403", true)
}
