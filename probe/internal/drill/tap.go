package drill

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe"
)

// startTap puts stalewatch itself between the controller and the fault proxy, to judge the controller's
// writes as it would in production. It returns the controller's way in.
func (c *cluster) startTap(proxyURL string) (*probe.Probe, access, error) {
	config := c.plane.AdminConfig()
	config.Host = proxyURL
	client, err := kube.New(config)
	if err != nil {
		return nil, access{}, err
	}
	dir := filepath.Join(c.dir, "tap")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, access{}, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, access{}, err
	}
	judge := probe.New(probe.Options{
		Client: client,
		Logger: slog.New(slog.DiscardHandler),
		Listen: func(string, string) (net.Listener, error) { return listener, nil },
	})
	c.onClose(judge.Close)

	// There is next to no grace period, since the clean runs tell which races are normal.
	limits := spec.Limits{Grace: time.Millisecond, MaxStaleness: time.Hour, MaxReconcileLag: time.Hour}
	err = judge.Apply([]spec.Subject{{
		Name:        string(byController),
		Defaults:    spec.Resource{Limits: limits, Status: spec.Status{Disabled: true}},
		MaxScopes:   200,
		ChurnWindow: time.Hour,
		Features:    spec.Features{Writes: true},
		Tap:         &spec.Tap{ListenAddress: listener.Addr().String(), Dir: dir},
		Definitions: spec.Definitions{Disabled: true},
	}})
	if err != nil {
		return nil, access{}, fmt.Errorf("starting the tap: %w", err)
	}
	through := c.access(byController, "https://"+listener.Addr().String())
	through.caFile = filepath.Join(dir, "ca.crt")
	return judge, through, nil
}

// markStaleWrites gives each write the kind that stalewatch found for it.
func markStaleWrites(writes []write, snapshot *view.Snapshot) {
	for _, subject := range snapshot.Subjects {
		for _, finding := range subject.AllFindings() {
			if finding.Kind != view.FindingStaleWrites {
				continue
			}
			for _, example := range finding.Examples {
				markStaleWrite(writes, finding.Resource, example)
			}
		}
	}
}

func markStaleWrite(writes []write, resource view.Resource, example view.Example) {
	kind := view.WriteKind(example.Kind)
	if kind == view.WriteRefused || kind == view.WriteWhileStale {
		return
	}
	// The tap sees a request just before the proxy does.
	for i := range writes {
		w := &writes[i]
		after := w.began.Sub(example.Time)
		if w.actor == byController && w.resource == resource && w.key == example.Key && after >= 0 && after < time.Second {
			w.staleKind = kind
			return
		}
	}
}
