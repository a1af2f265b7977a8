// Package exporter is the stalewatch command: it configures the probe and tells what it finds.
package exporter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"
	"k8s.io/klog/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/evidencereport"
	"github.com/stalewatch/stalewatch/exporter/internal/footprintreport"
	"github.com/stalewatch/stalewatch/exporter/internal/inject"
	"github.com/stalewatch/stalewatch/exporter/internal/logqueue"
	"github.com/stalewatch/stalewatch/exporter/internal/webhook"
	"github.com/stalewatch/stalewatch/internal/printable"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// usage adds to the top-level help the flags of the default command, which work without its name.
var usage = kingpin.DefaultUsageTemplate + `
{{- if not .Context.SelectedCommand}}{{range .App.Commands}}{{if .Default -}}
Flags of {{.Name}}, the default command:
{{.Flags | FlagsToTwoColumns | FormatTwoColumns}}
{{- end}}{{end}}{{end}}`

type application struct {
	*kingpin.Application
	log      promslog.Config
	commands map[string]func(context.Context) error
}

func newApplication() *application {
	app := &application{
		Application: kingpin.New(programName(), "Proves whether a Kubernetes controller's cache is fresh."),
		commands:    map[string]func(context.Context) error{},
	}
	app.Version(version.Print("stalewatch")).UsageWriter(os.Stdout).UsageTemplate(usage).HelpFlag.Short('h')
	promslogflag.AddFlags(app.Application, &app.log)
	app.add(registerRun(app.Application))
	app.add(registerCheck(app.Application, app.log.Level))
	app.add(registerDiscover(app.Application))
	app.add(evidencereport.Register(app.Application))
	app.add(footprintreport.Register(app.Application))
	app.add(inject.Register(app.Application))
	app.add(webhook.Register(app.Application))
	app.add(registerReady(app.Application))
	return app
}

func (app *application) add(name string, run func(context.Context) error) { app.commands[name] = run }

// programName is what to type. kubectl runs a program called kubectl-NAME as its plugin.
func programName() string {
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		return "kubectl stalewatch"
	}
	return "stalewatch"
}

// Main runs the command that args name, and returns the process's exit code.
func Main(args []string) int {
	fillVersion()
	kingpin.EnableFileExpansion = false // a value that starts with @ is a value
	app := newApplication()
	name, err := app.Parse(config.SpellBooleans(app.Application, args))
	if err != nil {
		printError(os.Stderr, err.Error()+app.hint(err))
		// To a pipeline, check's 2 would mean "unknown".
		if slices.Contains(args, checkName) {
			return exitCheckError
		}
		return exitUsage
	}
	// A log that nobody reads must not hold up the tap, the judge or an exit.
	stderr := logqueue.New(os.Stderr)
	defer stderr.Flush()
	app.log.Writer = stderr
	logger := promslog.New(&app.log)
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err = app.commands[name](ctx)
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		printError(stderr, err.Error())
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitFailure
}

func printError(to io.Writer, message string) {
	fmt.Fprintln(to, "stalewatch:", printable.Text(message))
}

var unknownWord = regexp.MustCompile(`^(?:unknown long flag '(--.*)'|unexpected (\S+))$`)

// hint suggests the flag or command that a usage error's word is closest to.
func (app *application) hint(err error) string {
	if match := unknownWord.FindStringSubmatch(err.Error()); match != nil {
		var known []string
		model := app.Model()
		flags := model.Flags
		for _, cmd := range model.FlattenedCommands() {
			known = append(known, cmd.Name)
			flags = append(flags, cmd.Flags...)
		}
		for _, flag := range flags {
			known = append(known, "--"+flag.Name)
		}
		word := match[1] + match[2]
		ofAnotherCommand := slices.Contains(known, strings.Replace(word, "--no-", "--", 1))
		if best := config.Closest(word, known); best != "" && !ofAnotherCommand {
			return ": did you mean " + best + "?"
		}
	}
	return " (see --help)"
}

// fillVersion takes the module's version where the linker gave none, as with go install.
func fillVersion() {
	if info, ok := debug.ReadBuildInfo(); ok && version.Version == "" {
		version.Version = info.Main.Version
	}
}
