package core

import (
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// The product's parser is tested against a table, which this test takes from the API server's own.
func TestRequestTableIsTheAPIServers(t *testing.T) {
	t.Parallel()
	factory := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var table strings.Builder
	for range 400 {
		target := pick("/api/v1", "/api/v1", "/apis/apps/v1", "/apis/apps/v1", "/apis", "/openapi/v3") +
			pick("", "", "", "", "/watch", "/proxy") +
			pick("/pods", "/namespaces", "/namespaces/x", "/namespaces/x/pods") +
			pick("", "", "", "/", "/p", "/p/status", "/status", "/finalize", "/p/proxy/a/b") +
			pick("", "?watch", "?watch=False", "?watch=1&fieldSelector=metadata.name%3D%3Dp",
				"?fieldSelector=a%3Db,metadata.name%3Dp", "?fieldSelector=metadata.name!%3Dp", "?labelSelector=a")
		method := pick("GET", "GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
		info, err := factory.NewRequestInfo(httptest.NewRequest(method, target, nil))
		rig.Check(t, err)
		fmt.Fprintln(&table, method, target,
			strings.Join([]string{info.Verb, info.APIGroup, info.APIVersion, info.Resource, info.Namespace, info.Name, info.Subresource}, ","))
	}
	path := filepath.Join(rig.Root(t), "internal", "kube", "testdata", "requests.txt")
	if os.Getenv("UPDATE_GOLDEN") != "" {
		rig.Check(t, os.WriteFile(path, []byte(table.String()), 0o644))
	}
	stored, err := os.ReadFile(path)
	rig.Check(t, err)
	if string(stored) != table.String() {
		t.Errorf("%s is not what the API server makes of these requests: run this test with UPDATE_GOLDEN=1", path)
	}
}
