package tap

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

func TestWritesOfTheTapsAddressAreFound(t *testing.T) {
	encoded := func(host, port string, args ...string) (asJSON, asProtobuf string) {
		container := corev1.Container{Args: args, Env: []corev1.EnvVar{
			{Name: "KUBERNETES_SERVICE_HOST", Value: host}, {Name: "KUBERNETES_SERVICE_PORT", Value: port},
		}}
		text, err := json.Marshal(container)
		check(t, err)
		binary, err := container.Marshal()
		check(t, err)
		return string(text), string(binary)
	}
	copied, copiedProtobuf := encoded("127.0.0.1", "9977")
	otherPort, otherPortProtobuf := encoded("127.0.0.1", "6443")
	otherHost, _ := encoded("127.0.0.10", "9977")
	injected, _ := encoded("127.0.0.1", "9977", "--tap.listen-address=127.0.0.1:9977")
	kubeconfig := base64.StdEncoding.EncodeToString([]byte("server: https://127.0.0.1:9977\n"))

	for name, tc := range map[string]struct {
		resource, subresource, body string
		want                        uint64
	}{
		"variables in JSON":        {resource: "pods", body: copied, want: 1},
		"variables in protobuf":    {resource: "pods", body: copiedProtobuf, want: 1},
		"a URL":                    {resource: "configmaps", body: `{"data":{"server":"https://127.0.0.1:9977"}}`, want: 1},
		"two keys of a file":       {resource: "configmaps", body: `{"data":{"f":"port: 9977\nhost: 127.0.0.1\n"}}`, want: 1},
		"a kubeconfig in a Secret": {resource: "secrets", body: `{"data":{"config":"` + kubeconfig + `"}}`, want: 1},
		"another port":             {resource: "pods", body: otherPort + otherPortProtobuf},
		"a longer port":            {resource: "pods", body: `"127.0.0.1:99770"`},
		"another host":             {resource: "pods", body: otherHost},
		"a version far away":       {resource: "pods", body: `"9977"` + strings.Repeat(" ", 2*addressSpan) + `"127.0.0.1"`},
		"a pod with its own tap":   {resource: "pods", body: injected},
		"an event":                 {resource: "events", body: copied},
		"a status":                 {resource: "pods", subresource: "status", body: copied},
		"a quoted error": {
			resource: "configmaps",
			body:     `Get "https://127.0.0.1:9977/api/v1/pods": dial tcp 127.0.0.1:9977: refused; read tcp 127.0.0.1:40000-\u003e127.0.0.1:9977: reset`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			writes := newAddressWrites(netip.MustParseAddrPort("127.0.0.1:9977"), quiet)
			info := kube.RequestInfo{WellFormed: true}
			info.Verb, info.Resource, info.Subresource, info.Namespace, info.Name = "update", tc.resource, tc.subresource, "ns", "a"
			for _, code := range []int{http.StatusOK, http.StatusForbidden} {
				writes.Finished(&requests.Request{RequestInfo: info, Code: code, Body: []byte(tc.body)})
			}
			got := writes.current()
			if got.Total() != tc.want || tc.want > 0 && got.Examples[0].String() != "update ns/a; "+tc.resource {
				t.Errorf("got %+v", got)
			}
		})
	}
}
