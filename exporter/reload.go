package exporter

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/collector"
	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe"
)

// loader puts subjects in force, and records each attempt in the metrics and the evidence log.
type loader struct {
	probe  *probe.Probe
	own    *collector.Own
	log    *evidence.Log
	logger *slog.Logger
}

func (l loader) apply(subjects []spec.Subject) error {
	if err := l.watch(subjects); err != nil {
		return err
	}
	l.own.Loaded(true)
	return nil
}

// watch is apply for subjects that say nothing of whether the config file is valid.
func (l loader) watch(subjects []spec.Subject) error {
	if err := l.probe.Apply(subjects); err != nil {
		return err
	}
	fitThreads(subjects)
	l.log.ConfigApplied(subjects)
	return nil
}

func (l loader) reject(err error) {
	l.own.Loaded(false)
	l.log.ConfigRejected()
	l.logger.Error("Could not reload the config file; the previous one stays in force", "err", err)
}

// fitThreads runs Go code on one thread at a time, because most of what a change costs is wake-ups
// between threads. A tap gets them all: the subject's requests must not queue behind our own work.
func fitThreads(subjects []spec.Subject) {
	switch {
	case os.Getenv("GOMAXPROCS") != "":
	case slices.ContainsFunc(subjects, func(s spec.Subject) bool { return s.Tap != nil }):
		runtime.SetDefaultGOMAXPROCS()
	default:
		runtime.GOMAXPROCS(1)
	}
}

// follow reloads the config file when it changes and on a hangup, until ctx ends.
func (l loader) follow(ctx context.Context, flags *config.Flags, t *target, hangups <-chan os.Signal) {
	reload := func(content []byte, err error) {
		var subjects []spec.Subject
		if err == nil {
			subjects, err = flags.Subjects(content, t.env)
		}
		if err == nil {
			err = l.apply(subjects)
		}
		if err != nil {
			l.reject(err)
			return
		}
		l.logger.Info("Reloaded the config file", "file", flags.File, "subjects", len(subjects))
	}
	config.Watch(ctx, flags.File, t.file, hangups, reload)
}
