// Command demo shows the real stalewatch binary catching what a controller's own health check misses.
// It needs only Go: the API server is built from Go modules.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
)

func main() {
	stay := flag.Bool("stay", false, "keep everything running until Ctrl-C")
	flag.Parse()
	rig.Main("demo", func(t rig.T) {
		building("stalewatch", func() { rig.Stalewatch(t) })
		building("a sample controller", func() { rig.Helper(t, sample.ClientGo) })
		building("etcd", func() { rig.Helper(t, "etcd") })
		building("a Kubernetes API server (the longest step, the first time)", func() { rig.Helper(t, "apiserver") })

		d := setUp(t, os.Stdout)
		d.play()
		if !*stay {
			fmt.Println("\nDone. `make demo STAY=1` keeps it all running, to look around.")
			return
		}
		fmt.Printf("\nStill running; Ctrl-C ends it.\n  status page  %s/\n  metrics      %[1]s/metrics\n  report       %[1]s/api/v1/report\n", d.stalewatch.URL)
		fmt.Printf("  the cluster  kubectl --kubeconfig %s get widgets -A\n", d.cluster.Admin.Kubeconfig(t))
		select {} // rig.Main ends the program on a signal
	})
}

// building says that it is still at work while a cold build takes its minutes.
func building(what string, build func()) {
	fmt.Printf("Building %s\n", what)
	start, done := time.Now(), make(chan struct{})
	defer close(done)
	go func() {
		for tick := time.Tick(20 * time.Second); ; {
			select {
			case <-tick:
				fmt.Printf("  still compiling (%s); Go caches the result\n", time.Since(start).Round(time.Second))
			case <-done:
				return
			}
		}
	}()
	build()
}
