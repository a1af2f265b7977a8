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

func urlFlag(target *[]url.URL, name string) {
	flag.Func(name, "one URL", func(text string) error {
		parsed, err := url.Parse(text)
		if err == nil {
			*target = []url.URL{*parsed}
		}
		return err
	})
}

func main() {
	// These are the flags of etcd itself, so that the drill can start either.
	cfg := embed.NewConfig()
	flag.StringVar(&cfg.Dir, "data-dir", "", "data folder")
	flag.BoolVar(&cfg.UnsafeNoFsync, "unsafe-no-fsync", false, "do not wait for the disk")
	urlFlag(&cfg.ListenClientUrls, "listen-client-urls")
	urlFlag(&cfg.AdvertiseClientUrls, "advertise-client-urls")
	urlFlag(&cfg.ListenPeerUrls, "listen-peer-urls")
	flag.Parse()

	cfg.AdvertisePeerUrls = cfg.ListenPeerUrls
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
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
