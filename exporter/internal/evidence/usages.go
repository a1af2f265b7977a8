package evidence

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
)

// Validate refuses a usage record that a reader could not add up.
func (u *Usage) Validate() error {
	switch {
	case u == nil:
		return errors.New("it lacks its usage")
	case u.Part < 0 || u.Part >= max(u.Parts, 1):
		return errors.New("its part is not among its parts")
	case slices.ContainsFunc(u.Watched, func(p footprint.Period) bool { return p.From.IsZero() || p.To.Before(p.From) }):
		return errors.New("its usage covers no plausible time")
	case slices.ContainsFunc(u.Uses, func(use footprint.Use) bool { return use.Resource == "" || use.Verb == "" || len(use.Namespaces) == 0 }):
		return errors.New("a use lacks its resource, verb or namespaces")
	default:
		return nil
	}
}

// Usages adds up usage records, given in any order and any number of times. The zero value is empty.
type Usages struct {
	sources map[usageSource]*usageOfSource
}

type usageSource struct {
	subjectID
	run     string
	started int64
}

type subjectID struct{ cluster, subject string }

// usageOfSource is the last whole usage of one process, and the parts of any later ones.
type usageOfSource struct {
	at      time.Time
	whole   *footprint.Usage
	pending map[int64]map[int]*Usage // by time and part
}

// Add takes a valid record of the type TypeUsage, and keeps it.
func (all *Usages) Add(r *Record) {
	if all.sources == nil {
		all.sources = map[usageSource]*usageOfSource{}
	}
	key := usageSource{subjectID{r.Cluster, r.Subject}, r.Run, r.Usage.started()}
	if all.sources[key] == nil {
		all.sources[key] = &usageOfSource{pending: map[int64]map[int]*Usage{}}
	}
	source := all.sources[key]
	if !r.Time.After(source.at) {
		return
	}
	at := r.Time.UnixMilli()
	if source.pending[at] == nil {
		source.pending[at] = map[int]*Usage{}
	}
	parts := source.pending[at]
	parts[r.Usage.Part] = r.Usage
	for i := range max(r.Usage.Parts, 1, len(parts)) {
		if parts[i] == nil {
			return
		}
	}
	source.at = r.Time
	source.whole = joinParts(parts)
	maps.DeleteFunc(source.pending, func(other int64, _ map[int]*Usage) bool { return other <= at })
}

// Incomplete counts the processes whose last usage lacks a part. An earlier one counts in its place.
func (all *Usages) Incomplete() int {
	count := 0
	for _, source := range all.sources {
		if len(source.pending) > 0 {
			count++
		}
	}
	return count
}

// SubjectUsage is the sum over all processes that watched one subject.
type SubjectUsage struct {
	Cluster, Subject string
	*footprint.Usage
}

// Subjects lists the sums, by cluster and subject.
func (all *Usages) Subjects() []SubjectUsage {
	// In order of time, so that the sum does not depend on the order of the input.
	keys := slices.SortedFunc(maps.Keys(all.sources), func(a, b usageSource) int {
		return cmp.Or(all.sources[a].at.Compare(all.sources[b].at), cmp.Compare(a.run, b.run))
	})
	bySubject := map[subjectID][]*footprint.Usage{}
	for _, key := range keys {
		if whole := all.sources[key].whole; whole != nil {
			bySubject[key.subjectID] = append(bySubject[key.subjectID], whole)
		}
	}
	var subjects []SubjectUsage
	for id, usages := range bySubject {
		subjects = append(subjects, SubjectUsage{id.cluster, id.subject, footprint.Merge(usages...)})
	}
	slices.SortFunc(subjects, func(a, b SubjectUsage) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Subject, b.Subject))
	})
	return subjects
}
