// Stalewatch proves whether a Kubernetes controller's cache is fresh.
package main

import (
	"os"

	"github.com/stalewatch/stalewatch/exporter"
)

func main() {
	os.Exit(exporter.Main(os.Args[1:]))
}
