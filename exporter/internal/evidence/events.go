package evidence

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// One stalled connection turns dozens of views stale at once, and then nothing for a long time.
	postEvery, postBurst = 10 * time.Second, 25
	postTimeout          = 10 * time.Second
)

// Pod is the pod that Events are about. Name defaults to the host name. Without the UID,
// `kubectl describe` does not list them, though `kubectl events` does.
type Pod struct{ Namespace, Name, UID string }

// Events is a view.Observer that posts the start and end of each episode as a Kubernetes Event. It
// is a courtesy, not evidence: it names no object, and retries nothing.
type Events struct {
	view.Observers // none: it ignores all but Event

	client  *kube.Client
	pod     Pod
	logger  *slog.Logger
	limiter *rate.Limiter
	queue   chan kubeEvent
	closing chan struct{}
	done    chan struct{}
	cancel  context.CancelFunc
}

// kubeEvent is the part of a core Event that we fill in. The real type would link the whole group.
type kubeEvent struct {
	Metadata struct {
		GenerateName string `json:"generateName"`
	} `json:"metadata"`
	Object struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Namespace  string `json:"namespace"`
		Name       string `json:"name"`
		UID        string `json:"uid,omitempty"`
	} `json:"involvedObject"`
	Source struct {
		Component string `json:"component"`
	} `json:"source"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int       `json:"count"`
	First   time.Time `json:"firstTimestamp"`
	Last    time.Time `json:"lastTimestamp"`
}

// NewEvents starts posting.
func NewEvents(client *kube.Client, pod Pod, logger *slog.Logger) *Events {
	pod.Name = orHostname(pod.Name)
	ctx, cancel := context.WithCancel(context.Background())
	e := &Events{
		client: client, pod: pod, logger: logger, cancel: cancel,
		limiter: rate.NewLimiter(rate.Every(postEvery), postBurst),
		queue:   make(chan kubeEvent, postBurst), closing: make(chan struct{}), done: make(chan struct{}),
	}
	client.Expect(kube.Scope{Resource: "events", Namespace: pod.Namespace}, "create")
	go e.run(ctx)
	return e
}

// Event implements view.Observer.
func (e *Events) Event(event view.Event) {
	if event.Episode == nil || !e.limiter.Allow() {
		return
	}
	select {
	case e.queue <- e.describe(event):
	default:
	}
}

// Close waits a short while for the Events that are queued. Call it once.
func (e *Events) Close() {
	close(e.closing)
	defer time.AfterFunc(closeTimeout, e.cancel).Stop()
	<-e.done
	e.cancel()
}

func (e *Events) describe(event view.Event) kubeEvent {
	at, episode := event.Time.UTC().Truncate(time.Second), event.Episode
	k := kubeEvent{Count: 1, First: at, Last: at}
	k.Metadata.GenerateName = "stalewatch-"
	k.Source.Component = "stalewatch"
	k.Object.APIVersion, k.Object.Kind = "v1", "Pod"
	k.Object.Namespace, k.Object.Name, k.Object.UID = e.pod.Namespace, e.pod.Name, e.pod.UID
	// Quoted, because kubectl prints a message as it is.
	what := fmt.Sprintf("%+q of %+q at stage %s (witness %s)", clip(event.Resource.String()), clip(event.Subject), event.Stage, event.Witness)
	peak := episode.Peak.Round(time.Second)
	switch {
	case event.Kind == view.EpisodeStarted:
		k.Type, k.Reason = "Warning", "Stale"
		k.Message = fmt.Sprintf("%s: %s behind, over the limit of %s; cause: %s", what, peak, episode.Limit, episode.Cause)
	case episode.Outcome == view.Fresh:
		k.Type, k.Reason = "Normal", "FreshAgain"
		k.Message = fmt.Sprintf("%s: caught up, after being %s behind at worst", what, peak)
	default:
		k.Type, k.Reason = "Normal", "StaleEnded"
		k.Message = fmt.Sprintf("%s: now %s, after being %s behind at worst", what, episode.Outcome, peak)
	}
	return k
}

func (e *Events) run(ctx context.Context) {
	defer close(e.done)
	warning := rate.Sometimes{Interval: 10 * time.Minute}
	for {
		select {
		case event := <-e.queue:
			if err := e.post(ctx, event); err != nil && ctx.Err() == nil {
				warning.Do(func() {
					e.logger.Warn("Cannot post an Event; --events.enabled needs the right to create events",
						"namespace", e.pod.Namespace, "err", err)
				})
			}
		case <-e.closing:
			if len(e.queue) == 0 {
				return
			}
		}
	}
}

func (e *Events) post(ctx context.Context, event kubeEvent) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	events := kube.Scope{Version: "v1", Resource: "events", Namespace: e.pod.Namespace}
	_, err = kube.JSON[struct{}](ctx, e.client, kube.Request{Method: http.MethodPost, Path: events.Path(), Body: body})
	return err
}
