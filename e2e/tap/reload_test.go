package tap_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// reloadable is a sidecar whose subject is in a config file.
type reloadable struct {
	*sidecar
	t    *testing.T
	file string
}

func startReloadable(t *testing.T, as cluster.Access, settings string) *reloadable {
	r := &reloadable{t: t, sidecar: &sidecar{address: rig.Address(t), dir: t.TempDir()}, file: rig.File(t, "config.yaml", "")}
	r.subject = r.via(as)
	r.write(settings, "")
	r.Stalewatch = sw.Start(t, as, "--config.file="+r.file)
	return r
}

func (r *reloadable) write(settings, tap string) {
	content := fmt.Sprintf("version: 1\ndefaults: {maxStaleness: 10s, %s}\nsubjects: [{name: subject, tap: {listenAddress: %q, dir: %q, %s}}]\n",
		settings, r.address, r.dir, tap)
	rig.Check(r.t, os.WriteFile(r.file+".new", []byte(content), 0o600))
	rig.Check(r.t, os.Rename(r.file+".new", r.file))
}

func (r *reloadable) reload(settings, tap string) {
	before := strings.Count(r.Stderr(), "Reloaded")
	r.write(settings, tap)
	r.Signal(syscall.SIGHUP)
	r.AwaitLogged("Reloaded", before+1)
}

func TestAReloadCutsNothing(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	faults := fault.Start(t, c)
	s := startReloadable(t, faults.For(c.Admin), "")
	controller := s.controller(t, maps, sample.Options{})
	requests := len(faults.Requests(subjectOnly))

	s.dir = t.TempDir()
	s.Now(sw.AtLeast("requests_total", resource(maps), 1))
	s.reload("featureGates: {Writes: false}", fmt.Sprintf("healAfter: 10s, stateDir: %q", t.TempDir()))
	s.Eventually(sw.Absent("requests_total", nil))
	maps.Create("a")
	controller.AwaitCurrent(maps)
	s.Now(sw.Fresh(delivered(maps)))
	if now := faults.Requests(subjectOnly); len(now) != requests {
		t.Errorf("after the reload the controller asked for %v", now[requests:])
	}
	if got := fetch(t, s.via(c.Admin), "/version"); !strings.HasPrefix(got, "200") {
		t.Errorf("a client with the new directory's ca.crt got %s", got)
	}

	faults.Stall(subjectOnly)
	maps.Create("b")
	s.Eventually(sw.AtLeast("heals_total", resource(maps), 1))
}

func TestAScopeThatDoesNotFitIsShedAndTakenBack(t *testing.T) {
	t.Parallel()
	const objects = 300_000
	c := shared.Get(t)
	secrets := c.Secrets(t, c.Namespace(t))
	stream := load.StartStreamBefore(t, c, objects)
	s := startReloadable(t, stream.Access, "memoryLimit: 48Mi")
	s.controller(t, secrets, sample.Options{})
	client := load.NewClient(t, s.subject.Config())
	client.Follow()
	maps := sw.View("configmaps", "delivered")
	s.Eventually(sw.Cause(maps, "memory_limit"), sw.Fresh(delivered(secrets)))
	if peak := s.PeakMiB(); peak > 48+16 && !rig.UnderRaceDetector() { // the program's own pages can be given back
		t.Errorf("the sidecar took %.0f MiB", peak)
	}
	var enough []string
	s.Await("to name a limit", func() error {
		_, report := s.Get("/api/v1/report")
		enough = regexp.MustCompile(`300000 objects do not fit in a memory limit of 48 MiB; (\d+) MiB would do`).FindStringSubmatch(report)
		if enough == nil {
			return fmt.Errorf("the report is %s", report)
		}
		return nil
	})
	received := client.Bytes.Load()
	stream.Change(1)
	s.Await("to pass a change", func() error {
		if client.Bytes.Load() == received {
			return errors.New("the client got nothing")
		}
		return nil
	})

	s.reload("memoryLimit: "+enough[1]+"Mi", "")
	s.Eventually(sw.Fresh(maps), sw.Equals("cache_objects", maps, objects), sw.Fresh(delivered(secrets)), sw.NoEpisode(maps))
}
