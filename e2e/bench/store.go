package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// store writes ConfigMaps of 2 KiB straight into etcd. The API server serves them like any others,
// and its write path does not take up the cores that the contenders are measured on.
type store struct {
	t        rig.T
	etcd     *clientv3.Client
	template *corev1.ConfigMap
	version  string // of the last update
	// ours counts the objects written here; others, those that the cluster had.
	ours, others, writes int
}

func openStore(t rig.T, c *cluster.Cluster) *store {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{c.EtcdURL()}, DialTimeout: rig.Patience})
	rig.Check(t, err)
	t.Cleanup(func() { _ = etcd.Close() })
	s := &store{t: t, etcd: etcd}
	// A dry run has the API server fill in what it would for any object, managed fields included.
	s.template, err = c.Kube.CoreV1().ConfigMaps("default").Create(context.Background(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "template", Labels: map[string]string{"app.kubernetes.io/name": "bench"}},
		Data:       map[string]string{"settings": strings.Repeat("0123456789abcdef", 128), "revision": "0"},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	rig.Check(t, err)
	// The API server makes one of its own, soon after it is ready.
	rig.Eventually(t, "the cluster's own ConfigMaps", func() error {
		list, err := c.Kube.CoreV1().ConfigMaps("").List(context.Background(), metav1.ListOptions{})
		if err != nil || len(list.Items) == 0 {
			return cmp.Or(err, errors.New("there is none"))
		}
		s.others = len(list.Items)
		return nil
	})
	return s
}

// identify names the i-th object. Its key has about 27 bytes.
func identify(i int) (namespace, name string, uid types.UID) {
	return fmt.Sprintf("team-%02d", i%50), fmt.Sprintf("app-config-%08d", i), types.UID(fmt.Sprintf("%08x-7d1c-4b5e-9a30-52f1c6e8d4b7", i))
}

func (s *store) total() int { return s.ours + s.others }

func (s *store) put(i int) clientv3.Op {
	s.writes++
	o := s.template
	o.Namespace, o.Name, o.UID = identify(i)
	o.Data["revision"] = fmt.Sprint(s.writes)
	return clientv3.OpPut("/registry/configmaps/"+o.Namespace+"/"+o.Name, string(load.Envelope("v1", "ConfigMap", o)))
}

// growTo adds objects until there are n of ours.
func (s *store) growTo(n int) {
	for s.ours < n {
		var batch []clientv3.Op
		for ; s.ours < n && len(batch) < 100; s.ours++ {
			batch = append(batch, s.put(s.ours))
		}
		_, err := s.etcd.Txn(context.Background()).Then(batch...).Commit()
		rig.Check(s.t, err)
	}
}

// fill is growTo for many objects. Those of a batch share a version, and a watch that began in the
// middle of one would miss the rest, so it waits until the watch cache has a later write.
func (s *store) fill(c *cluster.Cluster, n int) {
	s.growTo(n)
	s.update(1, 1)
	rig.Eventually(s.t, "the watch cache", func() error {
		_, err := c.Kube.CoreV1().ConfigMaps("default").List(context.Background(), metav1.ListOptions{ResourceVersion: s.version})
		return err
	})
}

// update makes n changes, one at a time and evenly spaced, since a burst would be cheaper for each.
func (s *store) update(n, perSecond int) {
	began := time.Now()
	for i := range n {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		done, err := s.etcd.Do(context.Background(), s.put(s.writes*7919%s.ours))
		rig.Check(s.t, err)
		s.version = fmt.Sprint(done.Put().Header.Revision)
	}
}

// forceRelist restarts the API server with a write in between, so that every watch gets 410.
func (s *store) forceRelist(c *cluster.Cluster) {
	c.Stop()
	s.growTo(s.ours + 1)
	c.Restart()
}
