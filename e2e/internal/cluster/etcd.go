package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

type etcd struct {
	*rig.Process
	url, dir string
}

func startEtcd(t rig.T) *etcd {
	t.Helper()
	address := rig.Address(t)
	e := &etcd{url: "http://" + address, dir: filepath.Join(t.TempDir(), "data")}
	e.Process = rig.Start(t, rig.Command{
		Path: rig.Helper(t, "etcd"),
		Args: []string{"-dir", e.dir, "-client", address, "-peer", rig.Address(t)},
	})
	e.awaitReady()
	return e
}

func (e *etcd) awaitReady() { e.Await("to be ready", rig.Answers(nil, e.url+"/health")) }

// call posts to etcd's JSON gateway, and returns the store's revision.
func (e *etcd) call(t rig.T, path, body string) string {
	t.Helper()
	resp, err := http.Post(e.url+path, "application/json", strings.NewReader(body))
	rig.Check(t, err)
	defer resp.Body.Close()
	var answer struct {
		Header  struct{ Revision string }
		Message string
	}
	rig.Check(t, json.NewDecoder(resp.Body).Decode(&answer))
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("etcd %s: %s: %s", path, resp.Status, answer.Message)
	}
	return answer.Header.Revision
}

// EtcdURL is where etcd listens. The real API server keeps its objects under /registry.
func (c *Cluster) EtcdURL() string { return c.etcd.url }

// Compact discards etcd's history. The watch cache keeps a history of its own until Restart.
func (c *Cluster) Compact() {
	c.t.Helper()
	revision := c.etcd.call(c.t, "/v3/kv/range", `{"key":"AA=="}`)
	c.etcd.call(c.t, "/v3/kv/compaction", fmt.Sprintf(`{"revision":%q,"physical":true}`, revision))
}

// Backup copies etcd's data folder, and returns the copy for Restore.
func (c *Cluster) Backup() string {
	c.t.Helper()
	backup := filepath.Join(c.t.TempDir(), "backup")
	// Frozen, the folder is as a crash would leave it, which etcd recovers from.
	c.etcd.Pause()
	defer c.etcd.Resume()
	rig.Check(c.t, os.CopyFS(backup, os.DirFS(c.etcd.dir)))
	return backup
}

// Restore puts a backup back and restarts both servers, so resource versions move backwards.
func (c *Cluster) Restore(backup string) {
	c.t.Helper()
	c.Stop()
	c.etcd.Kill()
	rig.Check(c.t, os.RemoveAll(c.etcd.dir))
	rig.Check(c.t, os.CopyFS(c.etcd.dir, os.DirFS(backup)))
	c.etcd.Restart()
	c.etcd.awaitReady()
	c.Restart()
}
