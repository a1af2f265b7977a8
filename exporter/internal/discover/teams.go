package discover

import (
	"context"

	"github.com/stalewatch/stalewatch/internal/kube"
)

// readTeams notes the team that each namespace is labelled with.
func (r *reader) readTeams(ctx context.Context, s *surroundings) {
	if r.TeamLabel == "" {
		return
	}
	type namespace struct {
		Metadata struct {
			Name   string
			Labels map[string]string
		}
	}
	s.teams = map[string]string{}
	labelled := listing{scope: kube.Scope{Version: "v1", Resource: "namespaces", Selector: r.TeamLabel}, accept: acceptMetadata}
	_, err := list(ctx, r, labelled, func(n namespace) { s.teams[n.Metadata.Name] = n.Metadata.Labels[r.TeamLabel] })
	if err != nil {
		r.couldNotSee("namespaces", err)
		s.teamsUnread = true
	}
}

// teamOf goes by a workload that is no guess, since a wrong team would be paged.
func (s *surroundings) teamOf(c *Controller) string {
	if !c.Workload.isSure() {
		return ""
	}
	if w := s.workload(c.Workload); w != nil && w.team != "" {
		return w.team
	}
	return s.teams[c.Workload.Namespace]
}
