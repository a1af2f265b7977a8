package discover

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// One discovery sees only what the cluster records now. A controller that has just died, or that has no
// object at the moment, leaves less of a record than it did. So a later discovery starts from the earlier
// one, and gives something up only on evidence.

// shutdownSlack allows for the last writes of a pod whose workload is gone, and for clocks that differ.
const shutdownSlack = time.Minute

// sighting is what one discovery saw, for an earlier one to be held against.
type sighting struct {
	now     time.Time
	around  *surroundings
	samples map[string]*sample
	// exists says whether a kind is installed, and is true where that could not be told.
	exists func(*sample) bool
	// failed has the kinds that could not be read in full, with the error.
	failed map[string]error
}

// isContinuedBy says whether a controller of a later discovery is this one.
func (c *Controller) isContinuedBy(later *Controller) bool {
	if c.Unanswered != later.Unanswered {
		return false
	}
	sharesGroup := slices.ContainsFunc(c.Kinds, func(k Kind) bool {
		return slices.ContainsFunc(later.Kinds, func(other Kind) bool { return k.sample.Group == other.sample.Group })
	})
	sharesManager := slices.ContainsFunc(c.Managers, func(manager string) bool { return slices.Contains(later.Managers, manager) })
	return c.Workload.isSameAs(later.Workload) || sharesGroup && (sharesManager || c.Unanswered)
}

// carryOver returns the controllers that were found, with all that still holds of the earlier ones.
func (s sighting) carryOver(earlier, found []*Controller) []*Controller {
	found = withoutKnownKinds(found, earlier)
	for _, c := range found {
		if i := slices.IndexFunc(earlier, func(old *Controller) bool { return old.isContinuedBy(c) }); i >= 0 {
			s.keepLinks(c, earlier[i])
		}
	}
	found = mergeByWorkload(found)
	all := slices.Clone(found)
	for _, old := range earlier {
		kinds := s.keptKinds(old)
		i := slices.IndexFunc(found, old.isContinuedBy)
		switch {
		case i >= 0:
			found[i].continueFrom(old, kinds, found)
		case len(kinds) > 0 && !s.isUninstalled(old, kinds):
			kept := *old
			kept.Kinds = kinds
			kept.earlierName = old.Name
			all = append(all, &kept)
		}
	}
	for _, c := range all {
		slices.SortFunc(c.Kinds, func(a, b Kind) int { return strings.Compare(a.Resource, b.Resource) })
	}
	return all
}

// withoutKnownKinds leaves a kind whose objects are all unanswered with the controller that used to answer them.
func withoutKnownKinds(found, earlier []*Controller) []*Controller {
	hasOwner := func(k Kind) bool {
		return slices.ContainsFunc(earlier, func(old *Controller) bool {
			i := old.indexOfKind(k.Resource)
			return !old.Unanswered && i >= 0 && old.Kinds[i].Judged
		})
	}
	for _, c := range found {
		if c.Unanswered {
			c.Kinds = slices.DeleteFunc(c.Kinds, hasOwner)
		}
	}
	return slices.DeleteFunc(found, func(c *Controller) bool { return len(c.Kinds) == 0 })
}

func (s sighting) keepLinks(c, old *Controller) {
	// Once a workload is deleted, another with the same account may pass for it, such as its webhook.
	lease, workload := s.around.lease(c.Lease), s.around.workload(c.Workload)
	holdsLease := c.Lease.isSure() && c.Workload.isSure() && lease != nil && workload != nil && lease.isHeldBy(*workload)
	if !holdsLease && !c.Workload.isSameAs(old.Workload) {
		c.Workload = s.keptLink(c, c.Workload, old.Workload)
	}
	if !c.Lease.isSure() {
		c.Lease = s.keptLink(c, c.Lease, old.Lease)
	}
	c.Team = s.around.teamOf(c)
	switch {
	case !c.Workload.isSameAs(old.Workload):
	case s.around.workload(c.Workload) == nil:
		c.Team = cmp.Or(old.Team, c.Team) // the workload's own label has gone with it
	case s.around.teamsUnread:
		c.Team = cmp.Or(c.Team, old.Team)
	}
}

// keptLink keeps a link that is no longer found until the controller has worked without it. So a controller
// whose workload was deleted is judged on that, and not taken for one that is merely idle.
func (s sighting) keptLink(c *Controller, found, old *Link) *Link {
	if !old.isSure() {
		return found
	}
	kept := *old
	switch {
	case s.around.isPartial():
	case kept.lost.IsZero():
		kept.lost = s.now
	case c.wroteAfter(kept.lost.Add(shutdownSlack)):
		return found
	}
	return &kept
}

// keptKinds leaves out the kinds that were uninstalled, or whose objects all belong to others now.
func (s sighting) keptKinds(old *Controller) []Kind {
	var kept []Kind
	for _, k := range old.Kinds {
		now := s.samples[k.Resource]
		switch {
		case !s.exists(k.sample):
		case now == nil || s.failed[k.Resource] != nil:
			kept = append(kept, k)
		case old.Unanswered: // if it still were, it would have been found again
		case now.objects == 0:
			kept = append(kept, k)
		case len(now.writers) == 0 || slices.ContainsFunc(old.Managers, now.hasWriter):
			k.sample = now
			kept = append(kept, k)
		case now.partial:
			k.sample = now
			k.Shared = true
			kept = append(kept, k)
		}
	}
	return kept
}

// isUninstalled is true of a controller that has neither objects nor anything that runs it. Helm, for one,
// leaves the definitions behind.
func (s sighting) isUninstalled(old *Controller, kinds []Kind) bool {
	mayHaveObjects := slices.ContainsFunc(kinds, func(k Kind) bool {
		now := s.samples[k.Resource]
		return now == nil || now.objects > 0 || s.failed[k.Resource] != nil
	})
	switch {
	case mayHaveObjects || s.around.isPartial():
		return false
	case old.Workload.isSure():
		return s.around.workload(old.Workload) == nil
	case old.Lease.isSure():
		return s.around.lease(old.Lease) == nil
	}
	return false
}

func (c *Controller) continueFrom(old *Controller, kinds []Kind, found []*Controller) {
	hasMoved := c.Workload.isSure() && !c.Workload.isSameAs(old.Workload)
	if !hasMoved {
		c.earlierName = cmp.Or(c.earlierName, old.Name)
	}
	c.Profile = cmp.Or(c.Profile, old.Profile)
	c.profile = cmp.Or(c.profile, old.profile)
	// One controller may have become several, and what went to another is not kept here.
	others := slices.DeleteFunc(slices.Clone(found), func(other *Controller) bool { return other == c || !old.isContinuedBy(other) })
	for _, manager := range old.Managers {
		if !slices.ContainsFunc(others, func(other *Controller) bool { return slices.Contains(other.Managers, manager) }) {
			c.addManagers([]string{manager})
		}
	}
	for _, k := range kinds {
		if !slices.ContainsFunc(others, func(other *Controller) bool { return other.indexOfKind(k.Resource) >= 0 }) {
			c.addKind(k)
		}
	}
}

// keptHoldings adds the kinds on which a controller has answered deletions before, since finalizers come
// and go with the objects. That of a manager which is no controller stays only while it cannot be read.
func (s sighting) keptHoldings(earlier, found []holding, controllers []*Controller) []holding {
	for _, h := range earlier {
		name := h.sample.name()
		keep := s.failed[name] != nil
		if h.controller != nil {
			i := slices.IndexFunc(controllers, h.controller.isContinuedBy)
			if i < 0 {
				continue
			}
			h.controller = controllers[i]
			keep = !slices.ContainsFunc(h.controller.judged(), func(k Kind) bool { return k.Resource == name })
		}
		isFound := slices.ContainsFunc(found, func(other holding) bool {
			return other.controller == h.controller && other.manager == h.manager && other.sample.name() == name
		})
		if keep && !isFound && s.exists(h.sample) {
			found = append(found, h)
		}
	}
	slices.SortStableFunc(found, func(a, b holding) int { return strings.Compare(a.sample.name(), b.sample.name()) })
	return found
}
