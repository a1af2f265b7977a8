// Package webhook injects the sidecar into pods as they are created.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/inject"
	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

const (
	// maxReview is above the API server's own limit on a request.
	maxReview = 4 << 20
	// maxReviews bounds the reviews in memory at once. Further ones wait until the API server gives up.
	maxReviews = 8
	// maxWarning is the length from which the API server may cut a warning.
	maxWarning = 256
	// componentLabel marks the chart's own pods.
	componentLabel = "stalewatch.io/component"
)

// review has the fields of an AdmissionReview that we use. The API's own types would cost every sidecar memory.
type review struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *request  `json:"request,omitempty"`
	Response   *response `json:"response,omitempty"`
}

type request struct {
	UID      string `json:"uid"`
	Resource struct {
		Group    string `json:"group"`
		Resource string `json:"resource"`
	} `json:"resource"`
	SubResource string          `json:"subResource"`
	Namespace   string          `json:"namespace"`
	Operation   string          `json:"operation"`
	DryRun      bool            `json:"dryRun"`
	Object      json.RawMessage `json:"object"`
}

type response struct {
	UID       string   `json:"uid"`
	Allowed   bool     `json:"allowed"`
	PatchType string   `json:"patchType,omitempty"`
	Patch     []byte   `json:"patch,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// admitter answers admission reviews. It never denies one.
type admitter struct {
	options inject.Options
	logger  *slog.Logger
	results *prometheus.CounterVec
	slots   chan struct{}
	// policy reads what a namespace demands of its pods. If it is nil, no namespace demands anything.
	policy func(ctx context.Context, namespace string) inject.Policy
}

func newAdmitter(options inject.Options, logger *slog.Logger) *admitter {
	options.Admitted = true
	a := &admitter{options: options, logger: logger, slots: make(chan struct{}, maxReviews)}
	a.results = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "stalewatch_injections_total",
		Help: "Pods that the webhook saw: injected, skipped as needing nothing, or refused with a warning.",
	}, []string{"result"})
	for _, result := range []string{"injected", "skipped", "refused"} {
		a.results.WithLabelValues(result)
	}
	return a
}

func (a *admitter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case a.slots <- struct{}{}:
		defer func() { <-a.slots }()
	case <-r.Context().Done():
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxReview))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("a review has at most %d MiB", maxReview>>20), http.StatusRequestEntityTooLarge)
		return
	}
	var asked review
	if err != nil || json.Unmarshal(body, &asked) != nil || asked.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	answer := a.admit(r.Context(), asked.Request)
	w.Header().Set("Content-Type", "application/json")
	// If the API server has hung up, it admits the pod without us.
	_, _ = w.Write(splice.Encode(review{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview", Response: answer}))
}

func (a *admitter) admit(ctx context.Context, r *request) *response {
	answer := &response{UID: r.UID, Allowed: true}
	result := "skipped"
	injection, err := a.plan(ctx, r)
	if err != nil {
		result = "refused"
		answer.Warnings = []string{warning("stalewatch was not injected: " + err.Error())}
		// The warning reaches whoever made the pod, which is seldom a person.
		a.logger.Warn("admitted a pod without the sidecar", "workload_namespace", r.Namespace, "err", err)
	} else if injection != nil {
		result = "injected"
		answer.PatchType = "JSONPatch"
		answer.Patch = splice.JSONPatch(injection.Edits(nil))
		for _, note := range injection.Notes {
			answer.Warnings = append(answer.Warnings, warning("stalewatch: "+note))
			a.logger.Warn("injected a pod, but "+note, "workload_namespace", r.Namespace)
		}
	}
	if !r.DryRun {
		a.results.WithLabelValues(result).Inc()
	}
	return answer
}

func (a *admitter) plan(ctx context.Context, r *request) (*inject.Injection, error) {
	isPod := r.Resource.Group == "" && r.Resource.Resource == "pods" && r.SubResource == ""
	if r.Operation != "CREATE" || !isPod {
		return nil, nil
	}
	pod, err := inject.DecodePod(r.Object)
	if err != nil || !asksForSidecar(&pod) {
		return nil, err
	}
	if _, isMirror := pod.Metadata.Annotations["kubernetes.io/config.mirror"]; isMirror && !pod.HasSidecar() {
		return nil, errors.New("a static pod runs from its file on the node: watch it in standalone mode")
	}
	pod.Metadata.Namespace = r.Namespace
	options := a.options
	options.RequestID = r.UID
	if a.policy != nil && !pod.HasSidecar() {
		options.Policy = a.policy(ctx, r.Namespace)
	}
	return inject.Plan(&pod, options)
}

// asksForSidecar repeats the configuration's selector, in case that was widened.
func asksForSidecar(pod *inject.Pod) bool {
	_, ours := pod.Metadata.Labels[componentLabel]
	return pod.Metadata.Labels[inject.OptInLabel] == "true" && !ours
}

// warning is one short line of printable text, as the API server drops any other.
func warning(message string) string {
	text := []rune(message)
	for i, r := range text {
		if !strconv.IsPrint(r) {
			text[i] = ' '
		}
	}
	return string(text[:min(len(text), maxWarning)])
}
