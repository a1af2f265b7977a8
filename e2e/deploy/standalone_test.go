package deploy

import (
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const standalonePods = "stalewatch.io/component=standalone"

func (s *site) pausedControllerManager(t *testing.T) {
	controllers := s.ownNode(t).Controllers
	p, deployments := s.readyPods(t, s.home, standalonePods, 1)[0], sw.View("deployments", "reconciled")
	p.eventually(t, sw.Fresh(deployments), sw.Equals("shadow_up", nil, 6), sw.Equals("leader_live", nil, 1))
	for _, forbidden := range []authorizationv1.ResourceAttributes{
		{Verb: "list", Resource: "secrets"}, {Verb: "list", Resource: "pods"}, {Verb: "patch", Group: "apps", Resource: "deployments"},
	} {
		s.checkAllowed(t, s.home, release+"-standalone", forbidden, false)
	}
	namespace := s.namespace(t, "baseline")

	controllers.Pause()
	defer controllers.Resume()
	s.kubectl(t, namespace, "create", "deployment", "unseen", "--image="+samplesImage, "--replicas=0")
	p.eventually(t, sw.Stale(deployments))
	controllers.Resume()
	p.eventually(t, sw.Fresh(deployments))
}

// shards gives each scope a number of objects of its own, so that the sums tell who has it.
func (s *site) shards(t *testing.T) {
	home, spaces := s.namespace(t, "restricted"), []string{s.namespace(t, "baseline"), s.namespace(t, "baseline"), s.namespace(t, "baseline")}
	for i, namespace := range spaces {
		var manifest strings.Builder
		for n := range 1 << i {
			fmt.Fprintf(&manifest, `---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: budget-%d}
spec: {maxUnavailable: 1, selector: {}}
`, n)
		}
		s.apply(t, namespace, manifest.String())
	}
	subjects := []string{"a", "b", "c", "d", "e", "f"}
	values := fmt.Sprintf("injector: {enabled: false}\nstandalone:\n  enabled: true\n  shards: 3\n  defaults: {namespaces: [%s]}\n  subjects:\n",
		strings.Join(spaces, ", "))
	for _, subject := range subjects {
		values += fmt.Sprintf("    - {name: %s, resources: [poddisruptionbudgets.policy]}\n", subject)
	}
	s.uninstallAtEnd(t, helm3, home)
	s.upgrade(t, helm3, home, values)
	shards := s.readyPods(t, home, standalonePods, 3)

	rig.Eventually(t, "every scope to be judged exactly once", func() error {
		seen, busy := map[string]int{}, 0
		for _, shard := range shards {
			metrics, err := shard.metrics(t)
			if err != nil {
				return err
			}
			for _, series := range metrics.Select("shadow_objects", nil) {
				subject, scopes := series.Labels["subject"], int(series.Value)
				if err := sw.Fresh(sw.Labels{"subject": subject})(metrics); err != nil {
					return err
				}
				if seen[subject]&scopes != 0 {
					return fmt.Errorf("two shards have a scope of %s: %03b and %03b", subject, seen[subject], scopes)
				}
				seen[subject] |= scopes
			}
			busy += min(len(metrics.Select("shadow_objects", nil)), 1)
		}
		for _, subject := range subjects {
			if seen[subject] != 0b111 {
				return fmt.Errorf("the shards have the scopes %03b of %s", seen[subject], subject)
			}
		}
		if busy < 2 {
			return fmt.Errorf("one shard has all %d scopes", len(subjects)*len(spaces))
		}
		return nil
	})
	s.checkAllowed(t, home, release+"-standalone",
		authorizationv1.ResourceAttributes{Verb: "list", Group: "policy", Resource: "poddisruptionbudgets", Namespace: home}, false)
}
