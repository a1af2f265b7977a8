// Command etcd is a single etcd member for tests. Packaged etcd 3.4 lacks the progress requests that
// streaming lists need, so it is built from the Go module.
package main

import (
	"flag"
	"log"
	"net/url"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	dir := flag.String("dir", "", "data folder")
	client := flag.String("client", "", "address for clients")
	peer := flag.String("peer", "", "address for peers, of which there are none")
	flag.Parse()

	cfg := embed.NewConfig()
	cfg.Dir = *dir
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: *client}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: *peer}}
	cfg.AdvertiseClientUrls, cfg.AdvertisePeerUrls = cfg.ListenClientUrls, cfg.ListenPeerUrls
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.UnsafeNoFsync = true
	cfg.EnableGRPCGateway = true
	cfg.QuotaBackendBytes = 8 << 30
	cfg.WatchProgressNotifyInterval = 5 * time.Second // as kubeadm sets it
	cfg.LogLevel = "error"

	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(<-etcd.Err())
}
