package deploy

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// discoveredValues installs what discover prints, for kube-controller-manager and an operator in a pod.
func (s *site) discoveredValues(t *testing.T) {
	// Other tests run a workload named widgets, and a name that is shared would get the namespace in front.
	const name = "widget-operator"
	home := s.namespace(t, "restricted")
	widgets := s.ownNode(t).WidgetsIn(t, "discovered.example.com", home)
	widgets.CreateFrom("one", "spec: {size: 1}")
	s.apply(t, home, strings.NewReplacer(
		"--resource=configmaps.v1.", "--resource=widgets.v1.discovered.example.com, --write-status",
		`[""], resources: [configmaps], verbs: [`, "[discovered.example.com], resources: [widgets, widgets/status], verbs: [patch, ",
	).Replace(controller{Namespace: home, Name: name}.manifest(t)))
	s.readyPods(t, home, "app="+name, 1)

	var values string
	rig.Eventually(t, "the operator to be discovered", func() error {
		values = node.Output(t, rig.Command{Path: rig.Stalewatch(t), Args: []string{"discover", "--output=values", "--kubeconfig=" + s.kubeconfig}})
		if !strings.Contains(values, widgets.Name()) {
			return errors.New(values)
		}
		return nil
	})
	s.uninstallAtEnd(t, helm4, home)
	s.upgrade(t, helm4, home, values)
	p := s.readyPods(t, home, standalonePods, 1)[0]
	p.eventually(t,
		sw.Fresh(sw.View("widgets", "reconciled").With("subject", name)),
		sw.Fresh(sw.View("deployments", "reconciled").With("subject", "kube-controller-manager")),
		sw.Equals("leader_live", sw.Labels{"subject": "kube-controller-manager"}, 1))

	page, err := rig.Page(s.http, p.url(9976, "/metrics"))
	rig.Check(t, err)
	if requests := `rest_client_requests_total{code="%d"`; !strings.Contains(page, fmt.Sprintf(requests, 200)) || strings.Contains(page, fmt.Sprintf(requests, 403)) {
		t.Errorf("want requests, and none refused, with the values\n%s\n%s", values, s.kubectl(t, home, "logs", p.Name))
	}
	s.checkAllowed(t, home, release+"-standalone", authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"}, false)
}
