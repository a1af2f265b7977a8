package deploy

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// stoppable is the connection of a process that can be stopped.
type stoppable struct {
	net.Conn
	stopped *atomic.Bool
	ended   <-chan struct{}
}

func (c stoppable) Read(p []byte) (int, error) {
	if c.stopped.Load() {
		<-c.ended
	}
	return c.Conn.Read(p)
}

// underPressure does all at once that has made a sidecar pass its limit. The budget has to come from
// the container, since no flag gives one.
func (s *site) underPressure(t *testing.T) {
	n := s.ownNode(t)
	stream := load.StartStreamBefore(t, n.Cluster, 1_200_000)
	c := controller{Namespace: s.namespace(t, "restricted"), Labelled: true, Settings: tapMode.settings(), ServerHost: node.IP}
	c.ServerPort = n.Expose(t, strings.TrimPrefix(stream.Access.Server, "https://"))
	p := s.run(t, c)
	if limit := sidecarOf(p.Pod).Resources.Limits.Memory().String(); limit != "128Mi" {
		t.Fatalf("the sidecar's limit is %s", limit)
	}
	s.kubectl(t, c.Namespace, "create", "role", "reader", "--verb=get,list,watch", "--resource=secrets,serviceaccounts")
	s.kubectl(t, c.Namespace, "create", "rolebinding", "reader", "--role=reader", "--serviceaccount="+c.Namespace+":widgets")
	secrets, maps := n.Secrets(t, c.Namespace), n.ConfigMaps(t, c.Namespace)
	for i := range 10 {
		secrets.CreateFrom(fmt.Sprint("large-", i), "{stringData: {a: "+strings.Repeat("x", 1_000_000)+"}}")
	}
	maps.CreateFrom("busy", "{data: {a: "+strings.Repeat("x", 20_000)+"}}")
	dial := n.DialerIn(t, p.status(t, "stalewatch"))
	var stopped atomic.Bool
	inPod := func(stopped *atomic.Bool) *load.Client {
		return load.NewClient(t, &rest.Config{
			Host: "https://127.0.0.1:9977", BearerToken: n.Admin.Token, TLSClientConfig: rest.TLSClientConfig{Insecure: true},
			Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				return stoppable{conn, stopped, t.Context().Done()}, err
			},
		})
	}
	client := inPod(new(atomic.Bool))
	path := "/api/v1/namespaces/" + c.Namespace

	inPod(&stopped).Watch(40, path+"/configmaps"+load.StreamingList)
	stopped.Store(true)
	client.Follow() // before the others fill the cap on scopes, beyond which no list is kept
	client.Watch(2000, path+"/serviceaccounts"+load.StreamingList+"&fieldSelector=metadata.name=account-%d")
	client.Watch(25, path+"/secrets"+load.StreamingList)
	for i := range 5000 {
		conn, err := dial(t.Context(), "tcp", "127.0.0.1:9976")
		rig.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		if i%500 == 0 {
			fmt.Fprint(conn, strings.Repeat("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n", 500)) // and never read
		}
		if i%25 == 0 {
			maps.Update("busy")
		}
	}
	rig.Within(t, 2*rig.Patience, "the ConfigMaps to be shed", func() error {
		if log := s.kubectl(t, c.Namespace, "logs", p.Name, "--container=stalewatch"); !strings.Contains(log, "limit_mib=128") {
			return fmt.Errorf("the log is\n%s", log)
		}
		return nil
	})
	stream.Expire()
	p.works(t)
	rig.Check(t, client.Ping())
	p.eventually(t, sw.Between("process_resident_memory_bytes", nil, 1, 128<<20))
	if status := p.status(t, "stalewatch"); status.RestartCount > 0 {
		t.Errorf("the sidecar was killed: %+v", status.LastTerminationState.Terminated)
	}
}
