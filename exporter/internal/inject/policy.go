package inject

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Policy is what a namespace demands of the sizes of its pods.
type Policy struct {
	LimitRanges []LimitRange
	Quotas      []Quota
	// Unread says that the webhook could not read the namespace's policy.
	Unread bool
}

// LimitRange is the part of that object which injection reads.
type LimitRange struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Limits []limitItem `json:"limits"`
	} `json:"spec"`
}

type limitItem struct {
	Type  string     `json:"type"`
	Min   quantities `json:"min"`
	Max   quantities `json:"max"`
	Ratio quantities `json:"maxLimitRequestRatio"`
}

// Quota is the part of a ResourceQuota that injection reads.
type Quota struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Scopes   []string `json:"scopes"`
		Selector struct {
			Expressions []quotaScope `json:"matchExpressions"`
		} `json:"scopeSelector"`
	} `json:"spec"`
	Status struct {
		Hard quantities `json:"hard"`
		Used quantities `json:"used"`
	} `json:"status"`
}

type quotaScope struct {
	Name     string   `json:"scopeName"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

// bounds are what LimitRanges allow of one resource. A zero field sets no bound.
type bounds struct {
	min, max amount
	// ratio is the highest that a limit may be, in multiples of the request.
	ratio float64
}

func (p Policy) limitsFor(kind string) []limitItem {
	var items []limitItem
	for _, r := range p.LimitRanges {
		for _, item := range r.Spec.Limits {
			if item.Type == kind {
				items = append(items, item)
			}
		}
	}
	return items
}

func (p Policy) containerBounds(name string) bounds { return tightest(p.limitsFor("Container"), name) }

func tightest(items []limitItem, name string) bounds {
	var b bounds
	for _, item := range items {
		b.min = max(b.min, item.Min.of(name))
		if highest := item.Max.of(name); highest > 0 && (b.max == 0 || highest < b.max) {
			b.max = highest
		}
		if ratio := float64(item.Ratio.of(name)) / 1000; ratio > 0 && (b.ratio == 0 || ratio < b.ratio) {
			b.ratio = ratio
		}
	}
	return b
}

// broken says which bound the size does not meet, or is empty if it meets all.
func (b bounds) broken(size allowance, name string) string {
	switch {
	case size.request < b.min, size.limit > 0 && size.limit < b.min:
		return "at least " + b.min.format(name)
	case b.max > 0 && (size.limit == 0 || size.limit > b.max):
		return "a limit of at most " + b.max.format(name)
	case b.ratio > 0 && (size.limit == 0 || float64(size.limit/size.request) > b.ratio):
		return fmt.Sprintf("a limit of at most %g times the request", b.ratio)
	}
	return ""
}

// check refuses an injection for which the API server would refuse the pod.
func (p Policy) check(before, after podSpec, sidecar container) error {
	for _, name := range []string{cpu, memory, storage} {
		size := sidecar.Resources.of(name)
		if bound := p.containerBounds(name).broken(size, name); bound != "" && size != (allowance{}) {
			return fmt.Errorf("the namespace's LimitRange wants %s of %s in each container: change the sidecar's %s%[2]s- annotations",
				bound, name, prefix)
		}
		ofPods := tightest(p.limitsFor("Pod"), name)
		if bound := ofPods.broken(after.total(name), name); bound != "" && ofPods.broken(before.total(name), name) == "" {
			return fmt.Errorf("the namespace's LimitRange wants %s of %s in each pod, which this one would not meet with the sidecar",
				bound, name)
		}
	}
	for _, q := range p.Quotas {
		if err := q.check(before, after); err != nil {
			return err
		}
	}
	return nil
}

func (q Quota) check(before, after podSpec) error {
	if slices.ContainsFunc(q.scopes(), func(s quotaScope) bool { return !s.matches(after) }) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(q.Status.Hard)) {
		name, countsLimits := strings.CutPrefix(strings.TrimPrefix(key, "requests."), "limits.")
		was, will := before.total(name).request, after.total(name).request
		if countsLimits {
			was, will = before.total(name).limit, after.total(name).limit
		}
		if will > was && q.Status.Used.of(key)+will+after.Overhead.of(name) > q.Status.Hard.of(key) {
			return fmt.Errorf("the ResourceQuota %.63q has no room for %s more of %s: raise it", q.Metadata.Name, (will - was).format(name), key)
		}
	}
	return nil
}

func (q Quota) scopes() []quotaScope {
	scopes := slices.Clone(q.Spec.Selector.Expressions)
	for _, name := range q.Spec.Scopes {
		scopes = append(scopes, quotaScope{Name: name, Operator: "Exists"})
	}
	return scopes
}

// matches assumes that an unknown kind of scope covers the pod. At worst the pod then runs without a sidecar.
func (s quotaScope) matches(pod podSpec) bool {
	switch s.Name {
	case "BestEffort", "NotBestEffort":
		return pod.isBestEffort() == (s.Name == "BestEffort")
	case "Terminating", "NotTerminating":
		return (pod.ActiveDeadline != nil) == (s.Name == "Terminating")
	case "PriorityClass":
		listed := slices.Contains(s.Values, pod.PriorityClass)
		switch s.Operator {
		case "In", "NotIn":
			return listed == (s.Operator == "In")
		default:
			return (pod.PriorityClass != "") == (s.Operator == "Exists")
		}
	}
	return true
}

// dependsOnClass reports whether some quota applies only to pods that are not BestEffort.
func (p Policy) dependsOnClass() bool {
	return slices.ContainsFunc(p.Quotas, func(q Quota) bool {
		return slices.ContainsFunc(q.scopes(), func(s quotaScope) bool { return s.Name == "NotBestEffort" })
	})
}
