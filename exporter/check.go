package exporter

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/check"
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
func (e exitError) ExitCode() int { return e.code }

type checkCommand struct {
	targetFlags
	url, output string
	timeout     time.Duration
}

func registerCheck(app *kingpin.Application) (string, func(context.Context) error) {
	var c checkCommand
	cmd := app.Command(checkName, "Judge once and print the result. Exits 0 if fresh, 1 if stale, 2 if unknown and 3 on an error.")
	cmd.Flag("url", "Print the report of the stalewatch at this address, instead of asking the cluster.").
		PlaceHolder("URL").StringVar(&c.url)
	cmd.Flag("output", "Format of the result: text or json.").Short('o').Default("text").EnumVar(&c.output, "text", "json")
	cmd.Flag("timeout", "Longest wait for verdicts to settle. Defaults to the longest limit in force plus 30s.").
		PlaceHolder("DURATION").DurationVar(&c.timeout)
	c.register(cmd)
	return cmd.FullCommand(), c.run
}

func (c *checkCommand) run(ctx context.Context) error {
	r, err := c.report(ctx)
	if err == nil && c.output == "json" {
		err = r.WriteJSON(os.Stdout)
	} else if err == nil {
		err = r.WriteText(os.Stdout)
	}
	switch {
	case err != nil:
		return exitError{exitCheckError, err.Error()}
	case r.Verdict == view.Fresh, r.Verdict == view.Standby:
		return nil
	case r.Verdict == view.Stale:
		return exitError{code: exitCheckStale}
	}
	return exitError{code: exitCheckUnknown}
}

func (c *checkCommand) report(ctx context.Context) (*report.Report, error) {
	if c.timeout < 0 {
		return nil, fmt.Errorf("--timeout: %s is negative", c.timeout)
	}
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
			s.Tap, s.Hook = nil, nil
		}
	}
	started := time.Now()
	if err := check.Reach(ctx, t.client, c.timeout, os.Stderr); err != nil {
		return nil, err
	}
	history, canaries := report.NewHistory(started), check.NewCanaries(t.subjects)
	closing := new(atomic.Bool)
	p := probe.New(probe.Options{
		Client: t.client, Shard: t.shard, Observer: view.Observers{history, canaries},
		Logger: slog.New(hushed{slog.Default().Handler(), closing}),
	})
	defer p.Close()
	defer closing.Store(true)
	if err := p.Apply(t.subjects); err != nil {
		return nil, err
	}
	snapshot := check.Settle(ctx, check.Wait{
		Snapshot: p.Snapshot, Canaries: canaries, Started: started, Timeout: c.timeout, Progress: os.Stderr,
	})
	return report.Build(snapshot, history, true), nil
}

// hushed passes only warnings and errors once it is on. A closing probe logs that its episodes have
// ended, which just above a stale verdict would read as a recovery.
type hushed struct {
	slog.Handler
	on *atomic.Bool
}

func (h hushed) Enabled(ctx context.Context, level slog.Level) bool {
	return (level >= slog.LevelWarn || !h.on.Load()) && h.Handler.Enabled(ctx, level)
}

func (h hushed) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hushed{h.Handler.WithAttrs(attrs), h.on}
}
