package alerting

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Notification is the body of Alertmanager's webhook.
type Notification struct {
	Receiver, Status string
	Alerts           []struct {
		Status              string
		Labels, Annotations map[string]string
	}
}

// String reads like "on-call: firing StalewatchCacheStale shop".
func (n Notification) String() string {
	var alerts []string
	for _, a := range n.Alerts {
		alerts = append(alerts, a.Status+" "+a.Labels["alertname"]+" "+a.Labels["subject"])
	}
	slices.Sort(alerts)
	return n.Receiver + ": " + strings.Join(alerts, ", ")
}

// Inbox stands in for all receivers.
type Inbox struct {
	url string

	mu       sync.Mutex
	received []Notification
}

func startInbox(t *testing.T) *Inbox {
	in := &Inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n Notification
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Errorf("read a notification: %v", err)
			return
		}
		t.Log(n)
		in.mu.Lock()
		defer in.mu.Unlock()
		in.received = append(in.received, n)
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

// Notifications returns all that have come.
func (in *Inbox) Notifications() []Notification {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.received)
}

// Await returns the receiver's first notification with that status.
func (in *Inbox) Await(t *testing.T, receiver, status string) (found Notification) {
	t.Helper()
	rig.Eventually(t, "a "+status+" notification to "+receiver, func() error {
		all := in.Notifications()
		i := slices.IndexFunc(all, func(n Notification) bool { return n.Receiver == receiver && n.Status == status })
		if i < 0 {
			return fmt.Errorf("received %v", all)
		}
		found = all[i]
		return nil
	})
	return found
}

// Exactly returns a check that these notifications, in any order, are all that has come, apart from
// those to the ignored receiver.
func (in *Inbox) Exactly(ignored string, want ...string) func() error {
	return func() error {
		var got []string
		for _, n := range in.Notifications() {
			if n.Receiver != ignored {
				got = append(got, n.String())
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("received %q, want %q", got, want)
		}
		return nil
	}
}
