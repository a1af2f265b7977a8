package leader

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/reference/named"
)

func TestFollowersShareOneListOrElseReadTheirOwnLease(t *testing.T) {
	const one = `{"metadata":{"namespace":"shop","name":"till"},"spec":{"holderIdentity":"a"}}`
	for name, c := range map[string]struct {
		status   int
		list     string
		wantGets int64
		fails    bool
	}{
		"listed":      {status: http.StatusOK, list: `{"items":[` + one + `]}`},
		"too many":    {status: http.StatusOK, list: `{"metadata":{"continue":"more"},"items":[]}`, wantGets: 3},
		"refused":     {status: http.StatusForbidden, wantGets: 3},
		"unavailable": {status: http.StatusServiceUnavailable, fails: true},
	} {
		var lists, gets atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("limit") {
				lists.Add(1)
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.list)
				return
			}
			gets.Add(1)
			fmt.Fprint(w, one)
		}))
		t.Cleanup(server.Close)
		client, err := kube.New(&rest.Config{Host: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		directory := NewDirectory()
		scope := kube.Scope{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: "shop"}
		for range 3 {
			f := &Follower{lease: spec.Lease{Name: "till"}, directory: directory, object: named.Object{Scope: scope, Name: "till"}}
			if r, _, err := f.readShared(t.Context(), client, time.Hour); (err != nil) != c.fails || (r.Holder == "a") == c.fails {
				t.Errorf("%s: read %+v, %v", name, r, err)
			}
		}
		if lists.Load() != 1 || gets.Load() != c.wantGets {
			t.Errorf("%s: %d lists and %d gets", name, lists.Load(), gets.Load())
		}
		// Only a whole list proves that a Lease does not exist.
		_, _, err = directory.get(t.Context(), client, "shop/other", time.Hour)
		if isAbsent := kube.Code(err) == http.StatusNotFound; isAbsent != (name == "listed") || errors.Is(err, errNoDirectory) != (c.wantGets > 0) {
			t.Errorf("%s: another Lease gives %v", name, err)
		}
	}
}
