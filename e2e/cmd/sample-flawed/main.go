// Command sample-flawed runs one of the controllers whose bugs the drill has to find.
package main

import (
	"flag"
	"log"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/stalewatch/stalewatch/e2e/internal/sample/flawed"
)

func main() {
	corrected := flag.Bool("corrected", false, "leave the bug out")
	flag.Parse()
	if err := flawed.Run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), flag.Arg(0), *corrected); err != nil {
		log.Fatal(err)
	}
}
