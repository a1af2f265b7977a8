package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// callEtcd posts to etcd's JSON gateway, and returns the store's revision.
func (c *Cluster) callEtcd(path, body string) string {
	t := c.t
	t.Helper()
	resp, err := http.Post(c.plane.EtcdURL+path, "application/json", strings.NewReader(body))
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
func (c *Cluster) EtcdURL() string { return c.plane.EtcdURL }

// Compact discards etcd's history. The watch cache keeps a history of its own until Restart.
func (c *Cluster) Compact() {
	c.t.Helper()
	revision := c.callEtcd("/v3/kv/range", `{"key":"AA=="}`)
	c.callEtcd("/v3/kv/compaction", fmt.Sprintf(`{"revision":%q,"physical":true}`, revision))
}

// Backup copies etcd's data folder, and returns the copy for Restore.
func (c *Cluster) Backup() string {
	c.t.Helper()
	backup := filepath.Join(c.t.TempDir(), "backup")
	// Frozen, the folder is as a crash would leave it, which etcd recovers from.
	c.etcd.Pause()
	defer c.etcd.Resume()
	rig.Check(c.t, os.CopyFS(backup, os.DirFS(c.plane.EtcdDir)))
	return backup
}

// Restore puts a backup back and restarts both servers, so resource versions move backwards.
func (c *Cluster) Restore(backup string) {
	c.t.Helper()
	c.Stop()
	c.etcd.Kill()
	rig.Check(c.t, os.RemoveAll(c.plane.EtcdDir))
	rig.Check(c.t, os.CopyFS(c.plane.EtcdDir, os.DirFS(backup)))
	c.etcd.Restart()
	rig.Check(c.t, c.plane.AwaitEtcd(context.Background()))
	c.Restart()
}
