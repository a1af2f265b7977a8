package exporter

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"stalewatch": func() { os.Exit(Main(os.Args[1:])) }})
}

// TestScripts runs the commands. $SERVER/<verdict> stands in for an instance with that verdict, and
// $SERVER itself for an API server that is down.
func TestScripts(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	mux.HandleFunc("/{verdict}/api/v1/report", func(w http.ResponseWriter, r *http.Request) {
		s := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Verdict(r.PathValue("verdict"))})
		_ = report.Build(s, report.NewHistory(fixture.Now), true).WriteJSON(w)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("SERVER", server.URL)
			env.Setenv("TAKEN", server.Listener.Addr().String())
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return writeKubeconfig(env.WorkDir+"/kubeconfig", server.URL)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func writeKubeconfig(path, server string) error {
	return os.WriteFile(path, fmt.Appendf(nil,
		`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, server), 0o600)
}

// exits is "exits CODE ARGS...": it runs stalewatch, and wants exactly that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if err := ts.Exec("stalewatch", args[1:]...); err != nil {
		exit, ok := err.(*exec.ExitError) //nolint:errorlint // Exec returns it as it is
		if !ok {
			ts.Fatalf("%v", err)
		}
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func TestFlagsReference(t *testing.T) {
	model := newApplication().Model()
	flagsOf := func(command string) []*kingpin.FlagModel {
		return model.Commands[slices.IndexFunc(model.Commands, func(c *kingpin.CmdModel) bool { return c.Name == command })].Flags
	}
	// split parts flags into those that other has too, and the rest.
	split := func(flags, other []*kingpin.FlagModel) (both, only []*kingpin.FlagModel) {
		for _, flag := range flags {
			if slices.ContainsFunc(other, func(f *kingpin.FlagModel) bool { return f.Name == flag.Name }) {
				both = append(both, flag)
			} else {
				only = append(only, flag)
			}
		}
		return both, only
	}
	shared, _ := split(flagsOf("run"), flagsOf("check"))
	page := "## All commands\n\n" + flagTable(model.Flags) + "\n## `run` and `check`\n\n" + flagTable(shared)
	for _, cmd := range model.Commands {
		flags := cmd.Flags
		if cmd.Name == "run" || cmd.Name == "check" {
			_, flags = split(flags, shared)
		}
		page += fmt.Sprintf("\n## `%s`\n\n%s\n", cmd.Name, cmd.Help)
		for _, arg := range cmd.Args {
			page += fmt.Sprintf("\nArgument `%s`: %s\n", arg.Name, arg.Help)
		}
		if len(flags) > 0 {
			page += "\n" + flagTable(flags)
		}
	}
	fixture.Generated(t, "../docs/flags.md", page)
}

func flagTable(flags []*kingpin.FlagModel) string {
	table := "| Flag, with its default if any | Meaning |\n|---|---|\n"
	for _, flag := range flags {
		// Socket activation exists on Linux only, and the page must be the same wherever it is checked.
		if flag.Hidden || flag.Name == "web.systemd-socket" {
			continue
		}
		spelling := "--" + flag.Name
		if !flag.IsBoolFlag() {
			spelling += "=" + cmp.Or(flag.PlaceHolder, strings.Join(flag.Default, ","), "…")
		}
		table += fmt.Sprintf("| `%s` | %s |\n", spelling, strings.ReplaceAll(flag.Help, "|", `\|`))
	}
	return table
}
