package discover

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	// maxSample bounds the objects read of one kind in one namespace, or in all.
	maxSample = 4 * pageSize
	// parallelLists is how many kinds are read at once.
	parallelLists = 8
)

// sample is what some objects of one kind say about who writes their status. It keeps no content.
type sample struct {
	kube.APIResource
	kind    string
	objects int
	partial bool
	// namespaces are those that could be read.
	namespaces []string
	// writers has each manager that writes the status, and whether it writes an observed generation.
	writers map[string]bool
	// written is when each of them last did.
	written map[string]time.Time
	// answered is true if some object has a real observed generation, whoever wrote it.
	answered bool
	promise  promise
	// holders has each manager that adds a finalizer, and whether it holds an object that was deleted.
	holders map[string]bool
}

func (s *sample) name() string { return s.Scope().GroupResource().String() }

// isBuiltIn is true of the groups that belong to Kubernetes, and so say nothing about an operator.
func isBuiltIn(group string) bool {
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}

// canReport is false where an observed generation would prove nothing. Without the status subresource
// each write of the status raises the generation, and Pods and Services show one only in some states.
func canReport(r kube.APIResource) bool {
	switch r.Group {
	case "", "batch", "policy", "autoscaling", "apiextensions.k8s.io":
		return r.Name == "replicationcontrollers" || r.Name == "poddisruptionbudgets"
	}
	return r.HasStatus
}

// sampleAll leaves out Kubernetes' own kinds that have no status, and so never asks for a Secret.
func (r *reader) sampleAll(ctx context.Context, served []kube.APIResource) []*sample {
	served = slices.DeleteFunc(served, func(r kube.APIResource) bool { return !r.HasStatus && isBuiltIn(r.Group) })
	fmt.Fprintf(r.Progress, "Sampling %d kinds\n", len(served))
	samples := make([]*sample, len(served))
	var lists errgroup.Group
	lists.SetLimit(parallelLists)
	for i, resource := range served {
		lists.Go(func() error {
			s := &sample{APIResource: resource, writers: map[string]bool{}}
			r.sample(ctx, s)
			if s.isUnanswered() && s.promise == noPromise {
				r.readPromise(ctx, s)
			}
			if len(s.namespaces) > 0 {
				samples[i] = s
			}
			return nil
		})
	}
	_ = lists.Wait() // failures have become warnings
	return slices.DeleteFunc(samples, func(s *sample) bool { return s == nil })
}

func (r *reader) sample(ctx context.Context, s *sample) {
	l := listing{scope: s.Scope()}
	if !canReport(s.APIResource) {
		l.accept = acceptMetadata
	}
	namespaces := r.Namespaces
	if len(namespaces) == 0 || !s.Namespaced {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		limit := s.objects + maxSample
		known := 0
		l.scope.Namespace = namespace
		// It reads on until it has found a writer, and then until a page brings no other.
		l.enough = func() bool {
			settled := known > 0 && known == len(s.writers)
			known = len(s.writers)
			return settled || s.objects >= limit
		}
		partial, err := list(ctx, r, l, s.add)
		if err != nil {
			r.noteFailure(s, err)
		}
		switch {
		case err == nil:
			s.namespaces = append(s.namespaces, namespace)
			s.partial = s.partial || partial
		case r.Earlier != nil && kube.Code(err) == http.StatusForbidden:
			// It becomes a subject's gap if it could be judged, and is otherwise no loss.
		case len(namespaces) > 1:
			r.couldNotSee(s.name()+" in "+namespace, err)
		default:
			r.couldNotSee(s.name(), err)
		}
	}
}

func (s *sample) add(object json.RawMessage) {
	s.objects++
	if s.kind == "" {
		s.kind = strings.Clone(gjson.GetBytes(object, "kind").Str)
	}
	s.noteGeneration(object)
	metadata := gjson.GetBytes(object, "metadata")
	for _, entry := range metadata.Get("managedFields").Array() {
		manager := entry.Get("manager").Str
		owned := entry.Get("fieldsV1.f:status")
		if !owned.Exists() || s.HasStatus && entry.Get("subresource").Str != "status" || isTool(manager) {
			continue
		}
		s.noteWrite(manager, entry.Get("time").Time())
		if !s.writers[manager] {
			s.writers[strings.Clone(manager)] = canReport(s.APIResource) && reportsGeneration(object, owned, metadata.Get("generation").Int())
		}
	}
	s.noteFinalizers(metadata)
}

func (s *sample) noteWrite(manager string, at time.Time) {
	if s.written == nil {
		s.written = map[string]time.Time{}
	}
	if at.After(s.written[manager]) {
		s.written[strings.Clone(manager)] = at
	}
}

// isTool is true of managers that write a status for a person, or copy one from a backup.
func isTool(manager string) bool {
	return manager == "" || strings.HasPrefix(manager, "kubectl") ||
		slices.Contains([]string{"helm", "k9s", "curl", "Mozilla", "velero-server", "before-first-apply"}, manager)
}

// reportsGeneration says whether the part of a status that a manager owns has a plausible observed generation.
func reportsGeneration(object []byte, owned gjson.Result, generation int64) bool {
	status := gjson.GetBytes(object, "status")
	var values []gjson.Result
	if owned.Get("f:observedGeneration").Exists() {
		values = append(values, status.Get("observedGeneration"))
	}
	// A list that is replaced as a whole is owned without its fields being named.
	if conditions := owned.Get("f:conditions").Raw; conditions == "{}" || strings.Contains(conditions, `"f:observedGeneration"`) {
		values = append(values, status.Get("conditions.#.observedGeneration").Array()...)
	}
	return slices.ContainsFunc(values, func(value gjson.Result) bool { return value.Int() > 0 && value.Int() <= generation })
}
