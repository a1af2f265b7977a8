package discover

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// A controller that has never started has written nothing, so managedFields do not name it. Its kinds
// still say that they expect one.

// promise is how surely a kind is meant to report an observed generation.
type promise int

const (
	noPromise promise = iota
	// inConditions is true of every kind with standard conditions, even if nothing is meant to write them.
	inConditions
	inStatus
)

// noteGeneration records whether an object has an observed generation, be it the schema's default of -1.
func (s *sample) noteGeneration(object []byte) {
	status := gjson.GetBytes(object, "status")
	own := status.Get("observedGeneration")
	if own.Exists() {
		s.promise = inStatus
	}
	values := append(status.Get("conditions.#.observedGeneration").Array(), own)
	s.answered = s.answered || slices.ContainsFunc(values, func(value gjson.Result) bool { return value.Int() > 0 })
}

// isUnanswered is true of a custom kind with objects, none of which shows the work of any controller.
func (s *sample) isUnanswered() bool {
	return s.objects > 0 && len(s.writers) == 0 && !s.answered && canReport(s.APIResource) && strings.Contains(s.Group, ".")
}

// readPromise looks in a kind's definition for an observed generation.
func (r *reader) readPromise(ctx context.Context, s *sample) {
	var definition json.RawMessage
	request := kube.Request{Path: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + s.name()}
	err := r.get(ctx, request, func(response *http.Response) error { return json.NewDecoder(response.Body).Decode(&definition) })
	if err != nil && kube.Code(err) != http.StatusNotFound {
		r.couldNotSee("the definition of "+s.name(), err)
	}
	for _, version := range gjson.GetBytes(definition, "spec.versions").Array() {
		if version.Get("name").Str != s.Version {
			continue
		}
		fields := version.Get("schema.openAPIV3Schema.properties.status.properties")
		switch {
		case fields.Get("observedGeneration").Exists():
			s.promise = inStatus
		case fields.Get("conditions.items.properties.observedGeneration").Exists():
			s.promise = inConditions
		}
	}
}

// absentControllers makes a controller for the unanswered kinds of each profile or API group that no
// other controller is judged on.
func absentControllers(found []*Controller, samples []*sample, profiles []spec.Subject) []*Controller {
	var absent []*Controller
	for _, s := range samples {
		judged := slices.ContainsFunc(found, func(c *Controller) bool {
			return slices.ContainsFunc(c.judged(), func(k Kind) bool { return k.sample == s })
		})
		if judged || !s.isUnanswered() {
			continue
		}
		c := newAbsentController(s, profiles)
		if c.profile == nil && s.promise == noPromise {
			continue
		}
		if slices.ContainsFunc(found, func(other *Controller) bool { return other.Name == c.Name }) {
			c.Name += "/unanswered"
		}
		i := slices.IndexFunc(absent, func(other *Controller) bool { return other.Name == c.Name })
		if i < 0 {
			absent = append(absent, c)
		} else {
			absent[i].Kinds = append(absent[i].Kinds, c.Kinds...)
		}
	}
	return absent
}

// newAbsentController takes the narrowest profile that has the kind.
func newAbsentController(s *sample, profiles []spec.Subject) *Controller {
	kind := newKind(s)
	kind.Judged = true
	product, _, _ := strings.Cut(s.Group, ".")
	c := &Controller{Name: s.Group, Managers: []string{}, Kinds: []Kind{kind}, Unanswered: true, product: product}
	for i := range profiles {
		profile := &profiles[i]
		hasKind := slices.ContainsFunc(profile.Resources, func(r spec.Resource) bool { return r.Name == s.name() })
		if hasKind && (c.profile == nil || len(profile.Resources) < len(c.profile.Resources)) {
			c.profile = profile
			c.Profile = profile.Name
			c.Name = profile.Name
		}
	}
	return c
}

// isImagined is true of an absent controller that only standard conditions speak for. Such a kind is often
// plain configuration, so it takes a workload that is down to make it a case.
func (s *surroundings) isImagined(c *Controller) bool {
	if !c.Unanswered || c.profile != nil || slices.ContainsFunc(c.Kinds, func(k Kind) bool { return k.sample.promise == inStatus }) {
		return false
	}
	w := s.workload(c.Workload)
	return w == nil || w.ready > 0
}
