package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestUsageShowsRightsToLoopbackOnly(t *testing.T) {
	usage := &footprint.Usage{Uses: []footprint.Use{
		{Pair: footprint.Pair{Resource: "pods", Verb: "get"}, Basis: footprint.Requested, Namespaces: []string{"payroll"}, Count: 1},
	}}
	log := evidence.NewLog(io.Discard, evidence.Options{Instance: "payroll/pod"})
	defer log.Close()
	o := Options{Usage: log.UsageRecords, Snapshot: func() *view.Snapshot {
		return &view.Snapshot{Subjects: []view.Subject{{Name: "shop", Usage: usage}}}
	}}
	// Loopback comes last, to show that hiding leaves the snapshot as it was.
	for _, peer := range []string{"192.0.2.1:1", "127.0.0.1:1"} {
		request := httptest.NewRequest(http.MethodGet, "http://localhost"+UsagePath, nil)
		request.RemoteAddr = peer
		reply := httptest.NewRecorder()
		o.serveUsage(reply, request)
		body, sees := reply.Body.String(), peer == "127.0.0.1:1"
		if !strings.Contains(body, "shop") || strings.Contains(body, "pods") != sees || strings.Contains(body, "payroll") != sees {
			t.Errorf("%s got %s", peer, body)
		}
	}
}
