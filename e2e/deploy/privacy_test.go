package deploy

import (
	"encoding/json"
	"net"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// whoSeesNames asks a real container runtime's port-forward, which arrives on loopback in both kinds of pod.
func (s *site) whoSeesNames(t *testing.T) {
	namespace := s.namespace(t, "privileged")
	for name, hostNetwork := range map[string]bool{"own-network": false, "host-network": true} {
		const sidecarPort = "19010"
		settings := tapMode.settings()
		settings["port"] = sidecarPort
		p := s.run(t, controller{Namespace: namespace, Name: name, Port: 9980, Labelled: true, HostNetwork: hostNetwork, Settings: settings})
		p.eventually(t)
		address := rig.Address(t)
		_, port, err := net.SplitHostPort(address)
		rig.Check(t, err)
		rig.Start(t, s.kubectlCommand(t, namespace, "port-forward", p.Name, port+":"+sidecarPort))

		var report struct{ ObjectNames bool }
		rig.Eventually(t, "the report through port-forward", func() error {
			page, err := rig.Page(nil, "http://"+address+"/api/v1/report")
			if err != nil {
				return err
			}
			return json.Unmarshal([]byte(page), &report)
		})
		if report.ObjectNames == hostNetwork {
			t.Errorf("%s: the caller sees names: %t", name, report.ObjectNames)
		}
	}
}
