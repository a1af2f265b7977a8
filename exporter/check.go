package exporter

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"

	"github.com/stalewatch/stalewatch/exporter/internal/check"
	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe"
)

const checkName = "check"

// The exit codes of check. 0 is fresh, or standby.
const (
	exitCheckStale   = 1
	exitCheckUnknown = 2
	exitCheckError   = 3
)

// exitError ends the process with a code, and with a message if it has one.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

type checkCommand struct {
	targetFlags
	contexts    []string
	url, output string
	timeout     time.Duration
	logLevel    *promslog.Level
}

func registerCheck(app *kingpin.Application, logLevel *promslog.Level) (string, func(context.Context) error) {
	c := checkCommand{logLevel: logLevel}
	cmd := app.Command(checkName, "Judge once and print the result. Exits 0 if fresh, 1 if stale, 2 if unknown and 3 on an error.")
	cmd.Flag("contexts", "With --all, judge the clusters of these kubeconfig contexts, in one table. Repeatable; commas too.").
		PlaceHolder("NAME").StringsVar(&c.contexts)
	cmd.Flag("url", "Print the report of the stalewatch at this address, instead of asking the cluster.").
		PlaceHolder("URL").StringVar(&c.url)
	cmd.Flag("output", "Format of the result: text or json.").Short('o').Default("text").EnumVar(&c.output, "text", "json")
	cmd.Flag("timeout", "Longest wait for verdicts to settle. Defaults to the longest limit in force plus 30s.").
		PlaceHolder("DURATION").DurationVar(&c.timeout)
	c.register(cmd)
	return cmd.FullCommand(), c.run
}

func (c *checkCommand) run(ctx context.Context) error {
	if c.timeout < 0 {
		return exitError{exitCheckError, fmt.Sprintf("--timeout: %s is negative", c.timeout)}
	}
	if err := c.check(); err != nil {
		return exitError{exitCheckError, err.Error()}
	}
	if len(c.contexts) > 0 && (!c.all || c.context != "" || len(config.SplitAtCommas(c.contexts...)) == 0) {
		return exitError{exitCheckError, "--contexts needs --all and at least one name, and takes the place of --context"}
	}
	judge := c.checkNamed
	if c.all {
		judge = c.checkAll
	}
	verdict, err := judge(ctx)
	switch {
	case err != nil:
		return exitError{exitCheckError, err.Error()}
	case verdict == view.Fresh, verdict == view.Standby:
		return nil
	case verdict == view.Stale:
		return exitError{code: exitCheckStale}
	}
	return exitError{code: exitCheckUnknown}
}

// checkNamed judges the subjects that the flags give, and prints the result.
func (c *checkCommand) checkNamed(ctx context.Context) (view.Verdict, error) {
	r, err := c.report(ctx)
	if err != nil {
		return "", err
	}
	if c.output == "json" {
		return r.Verdict, r.WriteJSON(os.Stdout)
	}
	err = r.WriteText(os.Stdout)
	if c.url == "" && !c.NamesSubjects() && foundNothing(r) {
		fmt.Println("No controller was named. To find and judge all of the cluster's, run: stalewatch check --all")
	}
	return r.Verdict, err
}

func (c *checkCommand) report(ctx context.Context) (*report.Report, error) {
	if c.url != "" {
		return check.Fetch(ctx, c.url, c.timeout)
	}
	t, err := c.load(nil)
	if err != nil {
		return nil, err
	}
	for i := range t.subjects {
		// With a sidecar's own config file, these would take over the sidecar's socket and CA.
		if s := &t.subjects[i]; s.Tap != nil || s.Hook != nil {
			fmt.Fprintf(os.Stderr, "Leaving out the tap and hook of %q: ask the instance that runs them, with --url.\n", s.Name)
			s.Tap = nil
			s.Hook = nil
		}
	}
	started := time.Now()
	if err := check.Reach(ctx, t.client, c.timeout, os.Stderr); err != nil {
		return nil, err
	}
	return c.judge(ctx, t, started, os.Stderr)
}

// judge runs a probe until its verdicts have settled.
func (c *checkCommand) judge(ctx context.Context, t *target, started time.Time, progress io.Writer) (*report.Report, error) {
	history := report.NewHistory(started)
	canaries := check.NewCanaries(t.subjects)
	p := probe.New(probe.Options{Client: t.client, Shard: t.shard, Observer: view.Observers{history, canaries}, Logger: slog.Default()})
	defer c.closeQuietly(p)
	if err := p.Apply(t.subjects); err != nil {
		return nil, err
	}
	snapshot := check.Settle(ctx, check.Wait{
		Snapshot: p.Snapshot, Canaries: canaries, Started: started, Timeout: c.timeout, Progress: progress,
	})
	return report.Build(snapshot, history, true), nil
}

// closeQuietly hides that the episodes have ended, which just above a stale verdict would read as a recovery.
func (c *checkCommand) closeQuietly(p *probe.Probe) {
	if c.logLevel.Level() < slog.LevelWarn {
		_ = c.logLevel.Set("warn") // a valid level
	}
	p.Close()
}
