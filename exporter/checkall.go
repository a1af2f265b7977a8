package exporter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/discover"
	"github.com/stalewatch/stalewatch/exporter/internal/printable"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
)

// clusterReport is the JSON of check --all.
type clusterReport struct {
	*report.Report
	NotJudged []discover.NotJudged `json:"notJudged"`
	Warnings  []string             `json:"warnings"`
}

// checkAll judges every controller that discovery finds, and prints the result.
func (c *checkCommand) checkAll(ctx context.Context) (view.Verdict, error) {
	if c.url != "" || c.NamesSubjects() {
		return "", errors.New("--all finds the subjects by itself: leave out --url, --config.file and the flags for one subject")
	}
	started := time.Now()
	t, err := c.load(discover.LimitRate)
	if err != nil {
		return "", err
	}
	cluster, err := c.discover(ctx, t)
	if err != nil {
		return "", err
	}
	if c.timeout == 0 {
		started = time.Now() // the default wait is for judging alone, however slow discovery was
	}
	if t.subjects, err = cluster.Subjects(&c.Flags, t.env); err != nil {
		return "", err
	}
	r := report.Build(&view.Snapshot{Taken: time.Now()}, report.NewHistory(started), true)
	if len(t.subjects) > 0 {
		fmt.Fprintf(os.Stderr, "Controllers to judge: %d\n", len(t.subjects))
		if r, err = c.judge(ctx, t, started); err != nil {
			return "", err
		}
	}
	if c.output == "json" {
		return r.Verdict, printable.WriteJSON(os.Stdout, clusterReport{r, cluster.NotJudged, cluster.Warnings})
	}
	return r.Verdict, r.WriteOverview(os.Stdout, cluster.Caveats())
}

func (c *checkCommand) discover(ctx context.Context, t *target) (*discover.Cluster, error) {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, errors.New("--timeout ran out while looking for controllers"))
		defer cancel()
	}
	return discover.Find(ctx, discover.Options{
		Client: t.client, Namespaces: c.Namespaces(), Profiles: config.ProfileSubjects(), Progress: os.Stderr,
	})
}

// foundNothing is true of a report in which no controller was judged on anything.
func foundNothing(r *report.Report) bool {
	return !slices.ContainsFunc(r.Subjects, func(s report.Subject) bool { return s.Coverage.Cache+s.Coverage.Status > 0 })
}
