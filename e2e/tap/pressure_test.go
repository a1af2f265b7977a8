package tap_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// The limit that injection gives a sidecar, and the flag that stands in for its container.
const (
	containerMiB = 128
	inContainer  = "--memory-limit=128Mi"
)

func (s *sidecar) requireWithinLimit(t *testing.T) {
	t.Helper()
	peak := s.PeakMiB()
	t.Logf("peak memory: %.0f MiB", peak)
	if peak > containerMiB && !rig.UnderRaceDetector() {
		t.Errorf("the sidecar took %.0f MiB", peak)
	}
}

func httpClient(t *testing.T, as cluster.Access) *http.Client {
	client, err := rest.HTTPClientFor(as.Config())
	rig.Check(t, err)
	return client
}

func pathOf(of *cluster.Objects) string {
	return "/api/v1/namespaces/" + of.Namespace + "/" + of.Resource
}

// The next three keep the API server so busy that they must not run beside other tests.

func TestAFrozenControllerCostsNoMemory(t *testing.T) {
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	maps.CreateFrom("large", "{data: {a: "+strings.Repeat("x", 20_000)+"}}")
	s := startSidecarAs(t, c.Admin, inContainer)
	// To the tap, a wire that has stopped is a process that has.
	wire := fault.StartWire(t, s.subject, 0)
	load.NewClient(t, wire.For(s.subject).Config()).Watch(40, pathOf(maps)+load.StreamingList)
	s.Eventually(sw.Fresh(delivered(maps)))
	defer wire.Freeze()()
	for range 250 {
		maps.Update("large")
	}
	s.Eventually(sw.NotVerdict(delivered(maps), "fresh"))
	s.requireWithinLimit(t)
}

func TestManyListsOfLargeSecretsAtOnce(t *testing.T) {
	c := shared.Get(t)
	secrets := c.Secrets(t, c.Namespace(t))
	for _, name := range names("large", 10) {
		secrets.CreateFrom(name, "{stringData: {a: "+strings.Repeat("x", 1_000_000)+"}}")
	}
	s := startSidecarAs(t, c.Admin, inContainer)
	load.NewClient(t, s.subject.Config()).Watch(25, pathOf(secrets)+load.StreamingList+"&labelSelector=!informer-%d")
	s.Eventually(sw.Fresh(delivered(secrets)), sw.Equals("cache_objects", delivered(secrets), 250))
	s.requireWithinLimit(t)
}

func TestThousandsOfIdleWatchesCostLittle(t *testing.T) {
	c := shared.Get(t)
	secrets := c.Secrets(t, c.Namespace(t))
	s := startSidecarAs(t, c.Admin, inContainer)
	load.NewClient(t, s.subject.Config()).Watch(2000, pathOf(secrets)+load.StreamingList+"&fieldSelector=metadata.name=secret-%d")
	s.Eventually(sw.Equals("scopes_dropped", nil, 1900))
	const span = 5 * time.Second
	before := s.CPUTime()
	time.Sleep(span)
	used := s.CPUTime() - before
	t.Logf("%d millicores", 1000*used/span)
	if used > span/5 && !rig.UnderRaceDetector() {
		t.Errorf("the idle sidecar used %s of processor time in %s", used, span)
	}
	s.requireWithinLimit(t)
}

func TestIdleCallersOfTheWebPortCostLittle(t *testing.T) {
	t.Parallel()
	s := startSidecarAs(t, shared.Get(t).Admin, inContainer)
	for range 5000 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		rig.Check(t, err)
		t.Cleanup(func() { conn.Close() })
	}
	s.Now(sw.Between("process_open_fds", nil, 1, 100))
	s.requireWithinLimit(t)
}

func TestALogThatNobodyReadsHoldsUpNothing(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	wire := fault.StartWire(t, c.Admin, 0)
	s := &sidecar{address: rig.Address(t), dir: t.TempDir()}
	web := rig.Address(t)
	p := rig.Start(t, rig.Command{Path: "/bin/sh", Args: []string{
		"-c", `exec "$@" >"$0" 2>&1`, fullPipe(t), rig.Stalewatch(t), "run", "--kubeconfig=" + wire.For(c.Admin).Kubeconfig(t),
		"--web.listen-address=" + web, "--tap.listen-address=" + s.address, "--tap.dir=" + s.dir, "--max-staleness=10s",
	}})
	p.Await("to be ready", rig.Answers(nil, "http://"+web+"/-/ready"))
	output := python("stream")(t, s.via(c.Admin), maps)
	maps.Create("a")
	awaitText(t, "ADDED a\n", output)

	wire.Reset()
	p.Await("to pass a request", rig.Answers(httpClient(t, s.via(c.Admin)), "https://"+s.address+"/version"))
	sample.Start(t, s.via(c.Admin), sample.Options{Watch: []*cluster.Objects{c.Secrets(t, maps.Namespace)}})
	p.Await("to judge", func() error {
		m, err := sw.Scrape(nil, "http://"+web+"/metrics")
		if err != nil {
			return err
		}
		return sw.Fresh(sw.View("secrets", "delivered"))(m)
	})
	if code := p.Interrupt(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

// fullPipe returns the path of a pipe that has a reader, and no room.
func fullPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "log")
	rig.Check(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	rig.Check(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	rig.Check(t, pipe.SetWriteDeadline(time.Now().Add(time.Second)))
	if _, err := pipe.Write(make([]byte, 2<<20)); !os.IsTimeout(err) {
		t.Fatalf("filling the pipe: %v", err)
	}
	return path
}

func TestTheTapStartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecarAs(t, c.Admin)
	controller := s.controller(t, maps, sample.Options{})
	s.Kill()
	// ca.crt is out of date too, so that there is something to write.
	bundle, err := os.ReadFile(s.subject.CAFile)
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(s.subject.CAFile, append(bundle, '\n'), 0o644))
	// A limit of 0 on the size of files fails every write as a full disk does, for root too.
	p := rig.Start(t, rig.Command{Path: "/bin/sh", Args: []string{
		"-c", `ulimit -f 0; trap "" XFSZ; exec "$@"`, "sh", rig.Stalewatch(t), "run", "--kubeconfig=" + c.Admin.Kubeconfig(t),
		"--web.listen-address=" + rig.Address(t), "--tap.listen-address=" + s.address, "--tap.dir=" + s.dir,
	}})
	p.Await("to pass a request", rig.Answers(httpClient(t, s.subject), s.subject.Server+"/version"))
	maps.Create("new")
	controller.AwaitCurrent(maps)
	if now, _ := os.ReadFile(s.subject.CAFile); len(now) != len(bundle)+1 {
		t.Error("the disk took a write")
	}
}
