package exporter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/discover"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// retryDiscovery is the longest wait after a discovery that failed altogether.
const retryDiscovery = 15 * time.Second

func (c *runCommand) checkAllFlags() error {
	if err := c.check(); err != nil || !c.all {
		return err
	}
	shard, err := c.Shard()
	switch {
	case err != nil:
		return err
	case c.NamesOneSubject():
		return errors.New("--all finds the subjects by itself: leave out the flags for one subject, and refine one in --config.file")
	case c.interval < time.Second:
		return fmt.Errorf("--all.interval: %s is too short: use at least 1s", c.interval)
	case shard.Total > 1:
		return errors.New("--all cannot be sharded, since the shards may not find the same: leave out --shard.total, or divide the cluster with --namespace")
	}
	return nil
}

// fleet keeps the subjects in step with the cluster's controllers and with the config file.
type fleet struct {
	loader
	command *runCommand
	env     config.Environment
	// client is limited in its rate, which the probe's must not be.
	client     *kube.Client
	discovered func(complete bool)

	mu       sync.Mutex
	file     []byte // the last content that was accepted
	cluster  *discover.Cluster
	subjects []spec.Subject
	warned   []string
}

func newFleet(c *runCommand, l loader, t *target) (*fleet, error) {
	client, err := newClient(t.client.Config(), discover.LimitRate)
	if err != nil {
		return nil, err
	}
	return &fleet{
		loader: l, command: c, env: t.env, client: client, discovered: l.own.CountDiscovery(),
		file: t.file, cluster: &discover.Cluster{}, subjects: t.subjects,
	}, nil
}

// run returns when ctx ends.
func (f *fleet) run(ctx context.Context, hangups <-chan os.Signal) {
	var reloads sync.WaitGroup
	defer reloads.Wait()
	if path := f.command.File; path != "" {
		loaded := f.file
		reloads.Go(func() { config.Watch(ctx, path, loaded, hangups, f.reload) })
	}
	for {
		pause := f.command.interval
		if err := f.discover(ctx); err != nil && ctx.Err() == nil {
			f.discovered(false)
			f.logger.Error("Could not look for controllers; the subjects stay as they are", "err", err)
			pause = min(pause, retryDiscovery)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (f *fleet) discover(ctx context.Context) error {
	// Only this goroutine replaces f.cluster, so it can read it without the lock.
	cluster, err := discover.Find(ctx, discover.Options{
		Client: f.client, Namespaces: f.command.Namespaces(), Profiles: config.ProfileSubjects(), Progress: io.Discard,
		TeamLabel: f.command.teamLabel, Earlier: f.cluster,
	})
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.put(cluster, f.file); err != nil {
		return err
	}
	f.cluster = cluster
	f.discovered(cluster.IsComplete())
	return nil
}

func (f *fleet) reload(content []byte, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		err = f.put(f.cluster, content)
	}
	if err != nil {
		f.reject(err)
		return
	}
	f.file = content
	f.own.Loaded(true)
	f.logger.Info("Reloaded the config file", "file", f.command.File, "subjects", len(f.subjects))
}

// put puts in force what a discovery and a config file come to. On an error nothing changes.
func (f *fleet) put(cluster *discover.Cluster, file []byte) error {
	refined, err := cluster.Refine(&f.command.Flags, file, f.env)
	if err != nil {
		return err
	}
	subjects, _ := f.command.withoutIgnored(refined.Subjects)
	slices.SortFunc(subjects, byName)
	if err := f.watch(subjects); err != nil {
		return err
	}
	for _, name := range namesOnlyIn(subjects, f.subjects) {
		f.logger.Info("Took on a subject", "subject", name)
	}
	for _, name := range namesOnlyIn(f.subjects, subjects) {
		f.logger.Info("Let go of a subject", "subject", name)
	}
	f.subjects = subjects

	warnings := slices.Clone(cluster.Warnings)
	for _, name := range refined.Waiting {
		warnings = append(warnings, fmt.Sprintf("The config file refines %q, and no controller of that name was found.", name))
	}
	for _, err := range refined.Refused {
		warnings = append(warnings, "Left out "+err.Error())
	}
	for _, warning := range warnings {
		if !slices.Contains(f.warned, warning) {
			f.logger.Warn("Discovery has a warning", "warning", warning)
		}
	}
	f.warned = warnings
	return nil
}

// byName gives the evidence log the same digest for the same subjects, in whatever order they were found.
func byName(a, b spec.Subject) int { return strings.Compare(a.Name, b.Name) }

func namesOnlyIn(subjects, others []spec.Subject) []string {
	var names []string
	for _, s := range subjects {
		if !slices.ContainsFunc(others, func(other spec.Subject) bool { return other.Name == s.Name }) {
			names = append(names, s.Name)
		}
	}
	return names
}
