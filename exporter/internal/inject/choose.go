package inject

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// choice is the workloads that --workload names, each as NAME or KIND/NAME. With none, all are chosen.
type choice struct {
	wanted []string
	// chosen and passedOver are the workloads seen so far, as KIND/NAME.
	chosen, passedOver []string
}

func names(wanted, workload string) bool {
	_, name, _ := strings.Cut(workload, "/")
	return wanted == name || strings.EqualFold(wanted, workload)
}

func (w workload) id() string { return strings.ToLower(w.Kind) + "/" + w.metadata.Name }

func (c *choice) has(w workload) bool {
	return len(c.wanted) == 0 || slices.ContainsFunc(c.wanted, func(wanted string) bool { return names(wanted, w.id()) })
}

func (c *choice) record(workloads []workload) {
	for _, w := range workloads {
		if c.has(w) {
			c.chosen = append(c.chosen, w.id())
		} else {
			c.passedOver = append(c.passedOver, w.id())
		}
	}
}

func (c *choice) keep(workloads []workload) []workload {
	return slices.DeleteFunc(workloads, func(w workload) bool { return !c.has(w) })
}

// check refuses a name that matched nothing, or a typing error would pass for an injection.
func (c *choice) check() error {
	for _, wanted := range c.wanted {
		if !slices.ContainsFunc(c.chosen, func(workload string) bool { return names(wanted, workload) }) {
			return fmt.Errorf("--workload=%s matches none of the workloads: %.2000q", wanted, slices.Concat(c.chosen, c.passedOver))
		}
	}
	return nil
}

// noteSeveral warns those who pipe a whole chart through, whose webhooks and Jobs are no controllers.
func (c *choice) noteSeveral(stderr io.Writer) {
	if len(c.wanted) == 0 && len(c.chosen) > 1 {
		fmt.Fprintf(stderr, "all %d workloads get the sidecar; choose among them with --workload: %.300q\n", len(c.chosen), c.chosen)
	}
}
