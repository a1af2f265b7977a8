package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var threads = pflag.String("gomaxprocs", "", "GOMAXPROCS for stalewatch alone, instead of its default")

const ksmVersion = "2.20.0"

// Injection gives a sidecar a container of containerMiB, and injectedLimit as its GOMEMLIMIT.
const containerMiB, injectedLimit = 128, "104MiB"

// The contenders.
const (
	ksm      = "kube-state-metrics"
	informer = "metadata informer"
	shadow   = "stalewatch, shadow alone"
	tap      = "stalewatch with the tap"
	hook     = "stalewatch with the hook"
)

// contender is a running program that follows every ConfigMap.
type contender struct {
	*rig.Process
	name, url string
	// holds checks that it has taken in n objects.
	holds func(n int) error
}

func (c *contender) await(t rig.T, n int) { await(t, c.Process, func() error { return c.holds(n) }) }

// installKSM builds the peer outside this module, so that its dependencies are none of ours.
func (b *bench) installKSM(t rig.T) string {
	dir := filepath.Join(rig.ToolsDir(), "kube-state-metrics-"+ksmVersion, "bin")
	path := filepath.Join(dir, "kube-state-metrics")
	if _, err := os.Stat(path); err != nil {
		b.progress("building kube-state-metrics %s, which takes a few minutes, once", ksmVersion)
		install := exec.Command("go", "install", "k8s.io/kube-state-metrics/v2@v"+ksmVersion)
		install.Env, install.Stderr = append(os.Environ(), "GOBIN="+dir), os.Stderr
		rig.Check(t, install.Run())
	}
	return path
}

func startKSM(t rig.T, path string, as cluster.Access) *contender {
	port := strconv.Itoa(rig.Port(t))
	c := &contender{name: ksm, url: "http://" + net.JoinHostPort("127.0.0.1", port)}
	c.Process = rig.Start(t, rig.Command{Path: path, Args: []string{
		"--kubeconfig=" + as.Kubeconfig(t), "--resources=configmaps", "--host=127.0.0.1", "--port=" + port,
		"--telemetry-host=127.0.0.1", fmt.Sprint("--telemetry-port=", rig.Port(t)),
	}})
	c.holds = func(n int) error {
		// Its scrapes are dear, and must not be charged to it while it works.
		awaitRest(c.Process)
		page, err := rig.Page(nil, c.url+"/metrics")
		if got := strings.Count(page, "\nkube_configmap_info{"); err == nil && got != n {
			return fmt.Errorf("it has %d of %d objects", got, n)
		}
		return err
	}
	return c
}

func awaitRest(p *rig.Process) {
	for before := time.Duration(-1); before != p.CPUTime(); time.Sleep(300 * time.Millisecond) {
		before = p.CPUTime()
	}
}

func startInformer(t rig.T, path string, as cluster.Access) *contender {
	address := rig.Address(t)
	c := &contender{name: informer}
	c.Process = rig.Start(t, rig.Command{Path: path, Args: []string{"--kubeconfig=" + as.Kubeconfig(t), "--listen=" + address}})
	c.holds = func(n int) error {
		page, err := rig.Page(nil, "http://"+address)
		if err == nil && page != strconv.Itoa(n) {
			return fmt.Errorf("it has %s of %d objects", page, n)
		}
		return err
	}
	return c
}

var configMaps = sw.Resource("configmaps")

// startStalewatch runs it with default settings. With a stage, that view must be fresh and complete
// too. Unlike sw.Start it does not wait, since the start is being timed.
func startStalewatch(t rig.T, name, stage string, as cluster.Access, flags ...string) *contender {
	address := rig.Address(t)
	c := &contender{name: name, url: "http://" + address}
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--config.file=") }) {
		flags = append(flags, "--subject=bench")
	}
	c.Process = rig.Start(t, rig.Command{
		Path: rig.Stalewatch(t),
		Env:  []string{"GOMAXPROCS=" + *threads, "GOMEMLIMIT=" + injectedLimit},
		Args: append([]string{"run", "--kubeconfig=" + as.Kubeconfig(t), "--web.listen-address=" + address}, flags...),
	})
	c.holds = func(n int) error {
		conditions := []sw.Condition{sw.Equals("shadow_up", configMaps, 1), sw.Equals("shadow_objects", configMaps, float64(n))}
		if view := sw.View("configmaps", stage); stage != "" {
			conditions = append(conditions, sw.Fresh(view), sw.Equals("cache_objects", view, float64(n)))
		}
		return shows(c.url, conditions...)()
	}
	return c
}

// startTap also returns the way through it, once that is open.
func startTap(t rig.T, as cluster.Access, flags ...string) (*contender, cluster.Access) {
	address, dir := rig.Address(t), t.TempDir()
	c := startStalewatch(t, tap, "delivered", as, append(flags, "--tap.listen-address="+address, "--tap.dir="+dir)...)
	await(t, c.Process, rig.Answers(nil, c.url+"/-/ready"))
	return c, as.Via("https://"+address, filepath.Join(dir, "ca.crt"))
}
