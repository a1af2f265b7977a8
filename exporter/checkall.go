package exporter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/discover"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// clusterReport is the JSON of check --all.
type clusterReport struct {
	*report.Report
	NotJudged []discover.NotJudged `json:"notJudged"`
	Warnings  []string             `json:"warnings"`
	// OnlyWatching names the workloads that may watch across the cluster, and that nothing here can judge.
	OnlyWatching []string `json:"onlyWatching,omitempty"`

	caveats string
}

// checkAll judges every controller that discovery finds, and prints the result.
func (c *checkCommand) checkAll(ctx context.Context) (view.Verdict, error) {
	if c.url != "" || c.NamesSubjects() {
		return "", errors.New("--all finds the subjects by itself: leave out --url, --config.file and the flags for one subject")
	}
	if len(c.contexts) > 0 {
		return c.checkContexts(ctx, config.SplitAtCommas(c.contexts...))
	}
	r, err := c.judgeCluster(ctx, os.Stderr)
	if err != nil {
		return "", err
	}
	if c.output == "json" {
		return r.Verdict, printable.WriteJSON(os.Stdout, r)
	}
	return r.Verdict, r.WriteOverview(os.Stdout, r.caveats)
}

func (c *checkCommand) judgeCluster(ctx context.Context, progress io.Writer) (*clusterReport, error) {
	started := time.Now()
	t, err := c.load(discover.LimitRate)
	if err != nil {
		return nil, err
	}
	cluster, err := c.discover(ctx, t, progress)
	if err != nil {
		return nil, err
	}
	if c.timeout == 0 {
		started = time.Now() // the default wait is for judging alone, however slow discovery was
	}
	found, err := cluster.Subjects(&c.Flags, t.env)
	if err != nil {
		return nil, err
	}
	var unmatched []string
	t.subjects, unmatched = c.withoutIgnored(found)
	for _, name := range unmatched {
		cluster.Warnings = append(cluster.Warnings, fmt.Sprintf("--ignore: no subject is called %q.", name))
	}
	r := report.Build(&view.Snapshot{Taken: time.Now()}, report.NewHistory(started), true)
	if len(t.subjects) > 0 {
		fmt.Fprintf(progress, "Controllers to judge: %d\n", len(t.subjects))
		if r, err = c.judge(ctx, t, started, progress); err != nil {
			return nil, err
		}
	}
	return &clusterReport{r, cluster.NotJudged, cluster.Warnings, cluster.OnlyWatching(), cluster.Caveats()}, nil
}

func (c *checkCommand) discover(ctx context.Context, t *target, progress io.Writer) (*discover.Cluster, error) {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, errors.New("--timeout ran out while looking for controllers"))
		defer cancel()
	}
	return discover.Find(ctx, discover.Options{
		Client: t.client, Namespaces: c.Namespaces(), Profiles: config.ProfileSubjects(), Progress: progress,
		TeamLabel: c.teamLabel,
	})
}

// foundNothing is true of a report in which no controller was judged on anything.
func foundNothing(r *report.Report) bool {
	return !slices.ContainsFunc(r.Subjects, func(s report.Subject) bool { return s.Coverage.Cache+s.Coverage.Status > 0 })
}
