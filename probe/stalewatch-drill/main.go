// Command stalewatch-drill finds a controller's stale-cache bugs before it ships. docs/drill.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"

	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/probe/internal/drill"
)

const (
	exitFinding        = 1
	exitCleanRunFailed = 2
	exitError          = 3
)

const help = `Find a controller's stale-cache bugs before it ships.

The drill plays your workload against your controller on throwaway control planes, first with no fault and then
under faults that Kubernetes permits, and reports what the controller did differently. It needs kube-apiserver
and etcd, in KUBEBUILDER_ASSETS or on PATH. Commands go to the shell, with KUBECONFIG set.

Exit codes: 0 nothing found, 1 a finding, 2 a run with no fault failed or never went quiet, 3 an error.`

func main() { os.Exit(run(os.Args)) }

func run(args []string) int {
	options, output, err := parseFlags(args)
	if err != nil {
		return fail(fmt.Errorf("%w; try --help", err))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	report, err := drill.Run(ctx, options)
	if ctx.Err() != nil {
		return fail(errors.New("interrupted"))
	}
	if err != nil {
		return fail(err)
	}

	render := map[string]func() string{"text": report.Text, "json": report.JSON, "junit": report.JUnit}[output]
	if _, err := os.Stdout.WriteString(render()); err != nil {
		return fail(err)
	}
	if output != "text" {
		fmt.Fprint(os.Stderr, report.Text()) // for the CI job's log
	}
	if len(report.Findings) > 0 {
		return exitFinding
	}
	return 0
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "stalewatch-drill:", printable.Text(err.Error()))
	if errors.Is(err, drill.ErrCleanRun) {
		return exitCleanRunFailed
	}
	return exitError
}

func parseFlags(args []string) (o drill.Options, output string, err error) {
	var faultNames, faults []string
	for _, f := range drill.Faults() {
		faultNames = append(faultNames, string(f))
	}
	app := kingpin.New("stalewatch-drill", help).UsageWriter(os.Stdout).Version(version.Print("stalewatch-drill"))
	app.HelpFlag.Short('h')
	app.Flag("setup", "Prepares the empty cluster, as by installing CRDs.").PlaceHolder("CMD").StringVar(&o.Setup)
	app.Flag("controller", "Starts the controller. The drill ends it.").PlaceHolder("CMD").StringVar(&o.Controller)
	app.Flag("workload", "Does what a user would. With no --controller, it is a test suite that runs the controller too.").PlaceHolder("CMD").StringVar(&o.Workload)
	app.Flag("controller-manager", "Run kube-controller-manager too, for garbage collection, Deployments and the like.").BoolVar(&o.ControllerManager)
	app.Flag("fault", "Play only this fault: "+strings.Join(faultNames, ", ")+". Repeatable.").PlaceHolder("NAME").EnumsVar(&faults, faultNames...)
	app.Flag("resource", "Play faults only on this resource, such as pods or widgets.example.com. Repeatable.").PlaceHolder("NAME").StringsVar(&o.Resources)
	app.Flag("at", "Play only this moment, as a finding's replay command names it.").PlaceHolder("MOMENT").StringVar(&o.At)
	app.Flag("ignore", "Leave a field, such as status.attempts, or a whole resource out of the comparison. Repeatable.").PlaceHolder("NAME").StringsVar(&o.Ignore)
	app.Flag("output", "The report's format: text, json or junit.").Short('o').Default("text").EnumVar(&output, "text", "json", "junit")
	app.Flag("moments", "The most moments to play for each fault and resource.").Default("4").IntVar(&o.Moments)
	app.Flag("budget", "After this time, play only the best moment of each fault and resource.").Default("7m").DurationVar(&o.Budget)
	app.Flag("delay", "How long a fault keeps events from the controller.").Default("3s").DurationVar(&o.Delay)
	app.Flag("quiet", "How long nothing must change for a run to end.").Default("2s").DurationVar(&o.Quiet)
	app.Flag("patience", "How long the controller gets to put a wrong end state right, before that is a finding.").Default("35s").DurationVar(&o.Patience)
	app.Flag("timeout", "How long the controller gets to connect, and the cluster to go quiet. A command gets ten times this.").Default("1m").DurationVar(&o.Timeout)
	if _, err := app.Parse(args[1:]); err != nil {
		return o, "", err
	}

	switch {
	case o.Workload == "":
		return o, "", errors.New("--workload is required. For a test suite that runs the controller itself, give --workload alone")
	case o.Moments < 1:
		return o, "", errors.New("--moments must be at least 1")
	case slices.Min([]time.Duration{o.Budget, o.Delay, o.Quiet, o.Patience, o.Timeout}) <= 0:
		return o, "", errors.New("--budget, --delay, --quiet, --patience and --timeout must be above zero")
	}
	for _, name := range faults {
		o.Faults = append(o.Faults, drill.Fault(name))
	}
	o.Progress = os.Stderr
	o.Command, err = replayCommand(app, args)
	return o, output, err
}

// replayCommand is the command line without the flags that choose trials or the output.
func replayCommand(app *kingpin.Application, args []string) (string, error) {
	parsed, err := app.ParseContext(args[1:])
	if err != nil {
		return "", err
	}
	words := []string{printable.ShellWord(args[0])}
	for _, element := range parsed.Elements {
		flag, isFlag := element.Clause.(*kingpin.FlagClause)
		if !isFlag {
			continue
		}
		switch model := flag.Model(); {
		case slices.Contains([]string{"fault", "resource", "at", "output"}, model.Name):
		case !model.IsBoolFlag():
			words = append(words, "--"+model.Name, printable.ShellWord(*element.Value))
		case *element.Value == "true":
			words = append(words, "--"+model.Name)
		}
	}
	return strings.Join(words, " "), nil
}
