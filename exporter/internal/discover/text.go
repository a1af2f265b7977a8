package discover

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/printable"
)

// maxNames is how many kinds the text names in one list. The JSON has all.
const maxNames = 12

// WriteText prints a table of the controllers, and then a paragraph on each.
func (c *Cluster) WriteText(w io.Writer) error {
	var out strings.Builder
	rows := [][]string{{"CONTROLLER", "RISK", "KINDS JUDGED", "READS SECRETS", "CHANGES RBAC", "SIDECAR", "PROFILE"}}
	judged := 0
	for _, controller := range c.Controllers {
		rows = append(rows, controller.row())
		judged += min(len(controller.judged())+len(c.heldResources(controller)), 1)
	}
	if len(c.Controllers) > 0 {
		fmt.Fprintln(&out, printable.Table("", rows))
	}
	for _, controller := range c.Controllers {
		fmt.Fprintf(&out, "%s\n%s\n", printable.Line(controller.Name), printable.Table("  ", controller.details()))
	}
	out.WriteString(c.Caveats())
	fmt.Fprintf(&out, "Controllers: %d. `stalewatch check --all` judges %d of them from outside.\n", len(c.Controllers), judged)
	_, err := io.WriteString(w, out.String())
	return err
}

// Caveats says what is not judged, and what could not be seen.
func (c *Cluster) Caveats() string {
	var lines []string
	byReason := map[string][]string{}
	for _, k := range c.NotJudged {
		byReason[k.Reason] = append(byReason[k.Reason], k.Resource)
	}
	if len(byReason) > 0 {
		lines = append(lines, fmt.Sprintf("Kinds that cannot be judged from outside: %d", len(c.NotJudged)))
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		lines = append(lines, "  "+reason+": "+some(byReason[reason]))
	}
	if watchers := c.OnlyWatching(); len(watchers) > 0 {
		lines = append(lines, "Not judged here, since they may watch across the cluster but have no status on record: "+some(watchers))
	}
	for _, warning := range c.Warnings {
		lines = append(lines, "Warning: "+warning)
	}
	var out strings.Builder
	for _, line := range lines {
		fmt.Fprintln(&out, printable.Line(line))
	}
	return out.String()
}

func (c *Controller) row() []string {
	judged := fmt.Sprintf("%d of %d", len(c.judged()), len(c.Kinds))
	if c.OnlyWatches {
		judged = "none yet"
	}
	return []string{
		c.Name, c.Account.mark(string(c.Risk)), judged,
		c.Account.mark(string(c.ReadsSecrets)), c.Account.mark(string(c.ChangesRBAC)), c.Workload.mark(string(c.Sidecar)), c.Profile,
	}
}

// mark says of something that follows from a link that it is a guess, if the link is.
func (l *Link) mark(text string) string {
	if l != nil && l.Guess {
		return text + " (guess)"
	}
	return text
}

func (c *Controller) details() [][]string {
	var judged, others []string
	for _, k := range c.Kinds {
		switch {
		case !k.Judged:
			others = append(others, k.Resource)
		case k.Partial:
			judged = append(judged, fmt.Sprintf("%s (its first %d objects were sampled)", k.Resource, k.Sampled))
		default:
			judged = append(judged, k.Resource)
		}
	}
	rows := [][]string{{"Field managers:", some(c.Managers)}, {"Judged from outside:", some(judged)}}
	if len(judged) == 0 && c.showsLife() {
		rows[1][1] = "its signs of life, and deletions"
	}
	if c.Unanswered {
		rows[0][1] = "none: nobody has written the status of any of its objects"
	}
	if c.OnlyWatches {
		rows[0][1] = "none: it has no status on record"
		rows[1][1] = "nothing"
	}
	if c.Team != "" {
		rows = append(rows, []string{"Team:", c.Team})
	}
	if len(others) > 0 {
		rows = append(rows, []string{"Writes, not judged:", some(others)})
	}
	for _, link := range []*Link{c.Lease, c.Workload, c.Account} {
		if link != nil {
			rows = append(rows, []string{link.Kind + ":", link.mark(kube.Key(link.Namespace, link.Name)) + ": " + link.Evidence})
		}
	}
	return append(rows, []string{"To judge its cache:", c.NextStep})
}

func some(names []string) string {
	if len(names) == 0 {
		return "nothing"
	}
	return layout.Some(names, maxNames)
}
