package monitoring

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

// notification is the body of Alertmanager's webhook.
type notification struct {
	Receiver, Status string
	Alerts           []struct {
		Status              string
		Labels, Annotations map[string]string
	}
}

// String reads like "on-call: firing StalewatchCacheStale shop".
func (n notification) String() string {
	var alerts []string
	for _, a := range n.Alerts {
		alerts = append(alerts, a.Status+" "+a.Labels["alertname"]+" "+a.Labels["subject"])
	}
	slices.Sort(alerts)
	return n.Receiver + ": " + strings.Join(alerts, ", ")
}

// inbox stands in for all three receivers.
type inbox struct {
	url string

	mu       sync.Mutex
	received []notification
}

func startInbox(t *testing.T) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n notification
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

func (in *inbox) notifications() []notification {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.received)
}

// await returns the receiver's first notification with that status.
func (in *inbox) await(t *testing.T, receiver, status string) (found notification) {
	t.Helper()
	rig.Eventually(t, "a "+status+" notification to "+receiver, func() error {
		all := in.notifications()
		i := slices.IndexFunc(all, func(n notification) bool { return n.Receiver == receiver && n.Status == status })
		if i < 0 {
			return fmt.Errorf("received %v", all)
		}
		found = all[i]
		return nil
	})
	return found
}

// exactly returns a check that these notifications, in any order, are all that has come, apart from
// those to the ignored receiver.
func (in *inbox) exactly(ignored string, want ...string) func() error {
	return func() error {
		var got []string
		for _, n := range in.notifications() {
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
