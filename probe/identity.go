package probe

import (
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// identity names only a workload and a Lease that the user gave, that are our pod's, or that were found.
func (s *subject) identity(r *round) view.Identity {
	id := view.Identity{Team: s.spec.Team}
	if found := r.result.Workload; found != nil {
		s.foundWorkload = found.Key
	}
	switch w := s.spec.Workload; {
	case w != nil && (!w.Guessed || s.spec.Pod != nil):
		id.WorkloadNamespace, id.Workload = w.Namespace, w.Name
	case s.spec.Pod != nil:
		id.WorkloadNamespace = s.spec.Pod.Namespace
	case w != nil:
		// An alert whose labels change starts afresh, so a workload that cannot be read for a while stays.
		if namespace, name := kube.SplitKey(s.foundWorkload); name == w.Name {
			id.WorkloadNamespace, id.Workload = namespace, name
		}
	}
	if leader := r.result.Leader; leader != nil && leader.Known {
		id.LeaseNamespace, id.Lease = kube.SplitKey(leader.Lease)
	}
	return id
}
