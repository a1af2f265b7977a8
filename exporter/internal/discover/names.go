package discover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A sidecar is named after its workload. Discovery gives a controller the same name wherever it is sure
// of the workload, so that the alerts and the evidence of both speak of one subject.

// isSure is false of a missing link too.
func (l *Link) isSure() bool { return l != nil && !l.Guess }

func (l *Link) isSameAs(other *Link) bool {
	return l.isSure() && other.isSure() && l.Kind == other.Kind && l.Namespace == other.Namespace && l.Name == other.Name
}

// mergeByWorkload makes one controller of those that run in one workload. A subject has one profile, so
// those with different profiles stay apart.
func mergeByWorkload(controllers []*Controller) []*Controller {
	merged := []*Controller{}
	for _, c := range controllers {
		i := slices.IndexFunc(merged, func(other *Controller) bool {
			profilesFit := c.Profile == other.Profile || c.Profile == "" || other.Profile == ""
			return c.Workload.isSameAs(other.Workload) && c.Unanswered == other.Unanswered && profilesFit
		})
		if i < 0 {
			merged = append(merged, c)
		} else {
			merged[i].absorb(c)
		}
	}
	return merged
}

func (c *Controller) absorb(other *Controller) {
	c.addManagers(other.Managers)
	for _, k := range other.Kinds {
		c.addKind(k)
	}
	c.Profile = cmp.Or(c.Profile, other.Profile)
	c.profile = cmp.Or(c.profile, other.profile)
	if c.Lease == nil || !c.Lease.isSure() && other.Lease.isSure() {
		c.Lease = other.Lease
	}
}

func (c *Controller) addManagers(managers []string) {
	c.Managers = append(c.Managers, managers...)
	slices.Sort(c.Managers)
	c.Managers = slices.Compact(c.Managers)
}

// addKind keeps each kind once, and prefers the entry on which it is judged.
func (c *Controller) addKind(k Kind) {
	switch i := c.indexOfKind(k.Resource); {
	case i < 0:
		c.Kinds = append(c.Kinds, k)
	case k.Judged && !c.Kinds[i].Judged:
		c.Kinds[i] = k
	}
}

func (c *Controller) indexOfKind(resource string) int {
	return slices.IndexFunc(c.Kinds, func(k Kind) bool { return k.Resource == resource })
}

// giveNames gives each controller a name of its own. Those that keep an earlier name choose first, then
// those with a workload, and then the rest.
func (s *surroundings) giveNames(controllers []*Controller) {
	for _, c := range controllers {
		if w := s.workload(c.Workload); w != nil && c.Workload.isSure() && !strings.Contains(c.earlierName, w.subject) {
			c.earlierName = "" // its sidecar has been given another name
		}
	}
	rank := func(c *Controller) int {
		switch {
		case c.earlierName != "":
			return 0
		case c.Workload.isSure() && !c.Unanswered:
			return 1
		case c.Workload.isSure():
			return 2
		}
		return 3
	}
	ordered := slices.Clone(controllers)
	slices.SortStableFunc(ordered, func(a, b *Controller) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
	taken := map[string]bool{}
	for _, c := range ordered {
		wanted := cmp.Or(c.earlierName, s.workloadsName(c, controllers), c.Name)
		name := wanted
		if taken[name] && len(c.Kinds) > 0 {
			name = wanted + "/" + cmp.Or(c.Kinds[0].sample.Group, "core")
		}
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s/%d", wanted, n)
		}
		taken[name] = true
		c.Name = name
	}
}

// workloadsName is empty if the workload is not known for sure. It starts with the namespace if another
// controller's workload would give the same name.
func (s *surroundings) workloadsName(c *Controller, all []*Controller) string {
	nameOf := func(link *Link) string {
		if w := s.workload(link); w != nil && w.subject != "" {
			return w.subject
		}
		return link.Name
	}
	if !c.Workload.isSure() {
		return ""
	}
	name := nameOf(c.Workload)
	for _, other := range all {
		if other.Workload.isSure() && other.Workload.Namespace != c.Workload.Namespace && nameOf(other.Workload) == name {
			return c.Workload.Namespace + "/" + name
		}
	}
	return name
}
