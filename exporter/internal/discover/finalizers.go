package discover

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// A controller can be judged on a kind that has no observed generation, if it puts a finalizer on it: each
// deletion is then a change that it has to answer.

// noteFinalizers records the managers that have added a finalizer to an object.
func (s *sample) noteFinalizers(metadata gjson.Result) {
	for _, name := range metadata.Get("finalizers").Array() {
		if spec.WaitsByDesign(name.Str) {
			continue
		}
		path := "fieldsV1.f:metadata.f:finalizers." + gjson.Escape("v:"+strconv.Quote(name.Str))
		for _, entry := range metadata.Get("managedFields").Array() {
			manager := entry.Get("manager").Str
			if !entry.Get(path).Exists() || isTool(manager) {
				continue
			}
			// The author of a manifest may name the finalizer of a controller that is not its own.
			wroteContent := entry.Get("fieldsV1.f:spec").Exists() || entry.Get("fieldsV1.f:data").Exists()
			if wroteContent && !entry.Get("fieldsV1.f:status").Exists() && !s.hasWriter(manager) {
				continue
			}
			if s.holders == nil {
				s.holders = map[string]bool{}
			}
			s.holders[strings.Clone(manager)] = s.holders[manager] || metadata.Get("deletionTimestamp").Str != ""
		}
	}
}

func (s *sample) hasWriter(manager string) bool {
	_, writes := s.writers[manager]
	return writes
}

// sampleFinalizers reads the metadata of the kinds that sampleAll leaves out, such as ConfigMaps, and returns
// those that have finalizers. Few accounts may list them all, so a refusal is no warning.
func (r *reader) sampleFinalizers(ctx context.Context, served []kube.APIResource) []*sample {
	var samples []*sample
	var lists errgroup.Group
	lists.SetLimit(parallelLists)
	for _, resource := range served {
		kind := resource.Scope().GroupResource()
		if resource.HasStatus || !isBuiltIn(resource.Group) || kind.IsRoutine() || kind.String() == "secrets" {
			continue
		}
		s := &sample{APIResource: resource}
		samples = append(samples, s)
		lists.Go(func() error {
			r.sampleMetadata(ctx, s)
			return nil
		})
	}
	_ = lists.Wait() // none fails
	return slices.DeleteFunc(samples, func(s *sample) bool { return len(s.holders) == 0 })
}

func (r *reader) sampleMetadata(ctx context.Context, s *sample) {
	namespaces := r.Namespaces
	if len(namespaces) == 0 || !s.Namespaced {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		limit := s.objects + maxSample
		l := listing{scope: s.Scope(), accept: acceptMetadata, enough: func() bool { return s.objects >= limit }}
		l.scope.Namespace = namespace
		_, err := list(ctx, r, l, func(object json.RawMessage) {
			s.objects++
			s.noteFinalizers(gjson.GetBytes(object, "metadata"))
		})
		if err == nil {
			s.namespaces = append(s.namespaces, namespace)
		} else {
			r.noteFailure(s, err)
		}
	}
}

// holding is a kind on which one manager answers deletions.
type holding struct {
	manager string
	sample  *sample
	// controller is nil if the manager is none of those that are judged.
	controller *Controller
}

// findHoldings leaves out the kinds on which a holder is judged anyway. Of a manager that is judged on nothing
// else, it keeps only the kinds with an object that it holds now: that it has no deletion to answer would be too
// little to call it fresh.
func findHoldings(controllers []*Controller, samples []*sample) []holding {
	var all []holding
	// A controller whose life can be seen is worth judging even if none of its kinds reports a generation.
	for _, c := range controllers {
		if len(c.judged()) > 0 || !c.showsLife() {
			continue
		}
		for _, k := range c.Kinds {
			if !isBuiltIn(k.sample.Group) {
				all = append(all, holding{sample: k.sample, controller: c})
			}
		}
	}
	for _, s := range samples {
		for _, manager := range slices.Sorted(maps.Keys(s.holders)) {
			h := holding{manager: manager, sample: s, controller: holderAmong(controllers, manager, s)}
			isThisKind := func(k Kind) bool { return k.sample == s }
			switch {
			case len(s.namespaces) == 0:
			case h.controller == nil && !s.holders[manager]:
			case h.controller != nil && slices.ContainsFunc(h.controller.judged(), isThisKind):
			default:
				all = append(all, h)
			}
		}
	}
	return all
}

// holderAmong finds the judged controller that a manager stands for. Every operator that was built with
// kubebuilder is called "manager", so of several with the name it has to be the one with the kind's group.
func holderAmong(controllers []*Controller, manager string, s *sample) *Controller {
	named := slices.DeleteFunc(slices.Clone(controllers), func(c *Controller) bool { return !slices.Contains(c.Managers, manager) })
	if len(named) > 1 || manager == "manager" {
		named = slices.DeleteFunc(named, func(c *Controller) bool {
			return !slices.ContainsFunc(c.Kinds, func(k Kind) bool { return k.sample.Group == s.Group })
		})
	}
	if len(named) != 1 || len(named[0].judged()) == 0 && !named[0].showsLife() {
		return nil
	}
	return named[0]
}

// heldResources are the further kinds on which a judged controller answers deletions.
func (c *Cluster) heldResources(controller *Controller) []resource {
	var resources []resource
	for _, h := range c.holdings {
		if h.controller == controller {
			resources = c.addHeld(resources, h)
		}
	}
	return resources
}

func (c *Cluster) addHeld(resources []resource, h holding) []resource {
	r := c.resource(h.controller, newKind(h.sample))
	r.Status.OnlyDeletions = true
	if len(resources) == config.MaxResources || slices.ContainsFunc(resources, func(other resource) bool { return other.Name == r.Name }) {
		return resources
	}
	return append(resources, r)
}

// holdersAsSubjects has a subject for each other manager that holds a deleted object now. They are no part of
// a printed config, which outlives that object.
func (c *Cluster) holdersAsSubjects(others []subject) []subject {
	byManager := map[string][]resource{}
	for _, h := range c.holdings {
		if h.controller == nil {
			byManager[h.manager] = c.addHeld(byManager[h.manager], h)
		}
	}
	var subjects []subject
	for _, manager := range slices.Sorted(maps.Keys(byManager)) {
		s := subject{Name: manager, Namespaces: c.namespaces, Status: statusRule{FieldManager: manager}, Resources: byManager[manager]}
		if slices.ContainsFunc(others, func(other subject) bool { return other.Name == s.Name }) {
			s.Name += "/finalizers"
		}
		subjects = append(subjects, s)
	}
	return subjects
}
