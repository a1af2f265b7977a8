package exporter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/stalewatch/stalewatch/exporter/internal/collector"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/exporter/internal/web"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe"
)

type runCommand struct {
	targetFlags
	web                  *toolkit.FlagConfig
	showNames, profiling bool
	sharedLoopback       bool
	checkOnly            bool
	interval             time.Duration
	evidence             evidenceFlags
}

func registerRun(app *kingpin.Application) (string, func(context.Context) error) {
	var c runCommand
	cmd := app.Command("run", "Watch controllers and serve metrics, as a sidecar or standalone.").Default()
	c.register(cmd)
	cmd.Flag("all.interval", "With --all, the time between two searches for controllers.").Default("5m").DurationVar(&c.interval)
	cmd.Flag("config.check", "Check the flags and the config file, and exit. Needs no cluster.").BoolVar(&c.checkOnly)
	c.web = kingpinflag.AddFlags(cmd, ":9976")
	cmd.Flag("web.show-object-names", "Show the names of objects to every caller, not only to loopback and authenticated ones.").
		BoolVar(&c.showNames)
	cmd.Flag("web.shared-loopback", "Treat loopback callers as remote ones. A pod with hostNetwork does so by itself.").BoolVar(&c.sharedLoopback)
	cmd.Flag("web.pprof", "Serve Go's profiles at /debug/pprof/, to loopback callers.").BoolVar(&c.profiling)
	c.evidence.register(cmd)
	return cmd.FullCommand(), c.run
}

func (c *runCommand) run(ctx context.Context) error {
	if err := toolkit.Validate(*c.web.WebConfigFile); err != nil {
		return fmt.Errorf("--web.config.file: %w", err)
	}
	if err := c.evidence.check(); err != nil {
		return err
	}
	if err := c.checkAllFlags(); err != nil {
		return err
	}
	if !c.checkOnly {
		return c.watch(ctx)
	}
	t, err := c.read("default")
	if err != nil {
		return err
	}
	for _, subject := range t.subjects {
		err := probe.CheckPins(subject)
		if errors.Is(err, fs.ErrNotExist) {
			slog.Warn("A pin was not checked: it must exist where stalewatch runs", "err", err) // it may be a path in the pod
		} else if err != nil {
			return err
		}
	}
	fmt.Printf("The configuration is valid. Subjects: %d.\n", len(t.subjects))
	return nil
}

func (c *runCommand) watch(ctx context.Context) error {
	// An event leaves little garbage, so collecting twice as often costs little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Caught from the start, and with no config file too, since by default it ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A reader of stdout that goes away must not end the process either.
	signal.Ignore(syscall.SIGPIPE)

	logger := slog.Default()
	registry := prometheus.NewRegistry()
	own := collector.NewOwn(registry)
	t, err := c.load(own.CountRequests)
	if err != nil {
		return err
	}
	log := c.evidence.openLog(t)
	defer log.Close() // after the probe, whose last act is to end the open episodes
	own.CountEvidence(log.Records, log.Dropped)
	logger.Info("Starting stalewatch", "version", version.Version, "subjects", len(t.subjects))

	lags := collector.NewLags()
	history := report.NewHistory(time.Now())
	observers := view.Observers{lags, history, log}
	if events := c.evidence.openEvents(t, logger); events != nil {
		defer events.Close()
		observers = append(observers, events)
	}
	p := probe.New(probe.Options{Client: t.client, Logger: logger, Shard: t.shard, Observer: observers})
	defer p.Close()
	l := loader{probe: p, own: own, log: log, logger: logger}
	if err := l.apply(t.subjects); err != nil {
		return err
	}
	var updates sync.WaitGroup
	defer updates.Wait()
	updating, stop := context.WithCancel(ctx)
	defer stop()
	if c.all {
		f, err := newFleet(c, l, t)
		if err != nil {
			return err
		}
		updates.Go(func() { f.run(updating, hangups) })
	} else if c.File != "" {
		updates.Go(func() { l.follow(updating, &c.Flags, t, hangups) })
	}

	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return c.serve(lingerOnSIGTERM(ctx, p.Linger), logger, web.NewServer(web.Options{
		Gatherer: registry, MetricParts: collector.New(p.Snapshot, lags).Parts,
		Snapshot: p.Snapshot, History: history, Logger: logger, Profiling: c.profiling, Pod: t.pod(),
		Privacy: c.privacy(logger), Usage: log.UsageRecords,
	}))
}

func (c *runCommand) privacy(logger *slog.Logger) web.Privacy {
	loopback := web.DetectLoopback(os.DirFS("/"), os.Geteuid())
	loopback.Shared = loopback.Shared || c.sharedLoopback
	if loopback.Shared && !c.showNames {
		logger.Info("Loopback is not this pod's own, so only callers that --web.config.file authenticates see names and rules")
	}
	return web.Privacy{ShowAll: c.showNames, ConfigFile: *c.web.WebConfigFile, Loopback: loopback}
}

// serve returns when ctx ends, or with the error that ended serving.
func (c *runCommand) serve(ctx context.Context, logger *slog.Logger, server *http.Server) error {
	failed := make(chan error, 1)
	go func() { failed <- toolkit.ListenAndServe(server, c.web, logger) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve on --web.listen-address: %w", err)
	case <-ctx.Done():
	}
	logger.Info("Shutting down")
	// A slow caller must not use up the time that removing the canaries needs.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
