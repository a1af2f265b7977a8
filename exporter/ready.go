package exporter

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/alecthomas/kingpin/v2"
)

// registerReady adds the command of the sidecar's startup probe. The kubelet's own HTTP probe comes from
// outside the pod, and a service mesh leads it to a proxy that may be waiting for the sidecar to start.
func registerReady(app *kingpin.Application) (string, func(context.Context) error) {
	cmd := app.Command("ready", "Exit 0 if the stalewatch in this pod has started. For an exec probe.")
	port := cmd.Flag("port", "The port of its --web.listen-address.").Default("9976").Uint16()
	return cmd.FullCommand(), func(context.Context) error {
		client := http.Client{Timeout: 3 * time.Second}
		response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d/-/ready", *port))
		if err != nil {
			return fmt.Errorf("not ready: %w", err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("not ready: port %d answered %s", *port, response.Status)
		}
		return nil
	}
}
