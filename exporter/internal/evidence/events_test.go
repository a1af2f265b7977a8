package evidence

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestEventsAreBoundedAndNameNoObject(t *testing.T) {
	posted := make(chan kubeEvent, 1000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event kubeEvent
		if err := json.NewDecoder(r.Body).Decode(&event); err != nil || r.URL.Path != "/api/v1/namespaces/ops/events" {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		posted <- event
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	events := NewEvents(client, Pod{Namespace: "ops", Name: "ctl-0"}, slog.New(slog.DiscardHandler))
	id := secrets
	id.Subject = "ctl\n\x1b[2J"
	events.Event(view.Event{Kind: view.Healed, ID: id})
	for range 1000 {
		events.Event(view.Event{Kind: view.EpisodeStarted, Time: time.Now(), ID: id, Episode: &view.Episode{
			Cause: view.CauseWatchSilent, Objects: []view.Object{{Key: "ops/root-password"}},
		}})
	}
	first := <-posted
	events.Close()
	if len(posted) > 2*postBurst {
		t.Errorf("%d Events were posted", len(posted))
	}
	if first.Type != "Warning" || first.Object.Name != "ctl-0" || !strings.Contains(first.Message, "watch_silent") ||
		strings.Contains(first.Message, "root-password") || strings.ContainsAny(first.Message, "\n\x1b") {
		t.Errorf("the Event is %+v", first)
	}
}
