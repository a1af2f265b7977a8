package drill_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

const watchConfigMaps = "kubectl get configmaps --watch"

func TestErrorsSayWhatFailed(t *testing.T) {
	t.Parallel()
	const restless = `kubectl create configmap busy; (while sleep 0.5; do kubectl label --overwrite configmap busy n=$((n += 1)); done) &`
	for name, c := range map[string]struct {
		args, env []string
		exitCode  int
		says      []string
	}{
		"no workload":   {args: []string{"--controller=true"}, exitCode: 3, says: []string{"--workload is required"}},
		"unknown fault": {args: []string{"--workload=true", "--fault=flood"}, exitCode: 3, says: []string{"flood", "rewind"}},
		"no programs": {
			args: []string{"--workload=true"}, env: []string{"KUBEBUILDER_ASSETS=", "PATH=/nowhere"},
			exitCode: 3, says: []string{"kube-apiserver is neither in KUBEBUILDER_ASSETS nor on PATH"},
		},
		"setup fails": {
			args:     []string{`--setup=printf 'no \033[2Jluck'; exit 7`, "--workload=true"},
			exitCode: 3, says: []string{"--setup failed with exit status 7", `no \u001b[2Jluck`},
		},
		"controller never connects": {
			args:     []string{"--controller=echo looking elsewhere; sleep 600", "--workload=true", "--timeout=2s"},
			exitCode: 3, says: []string{"did not connect", "looking elsewhere"},
		},
		"controller is missing": {
			args:     []string{"--controller=./no-such-manager", "--workload=true"},
			exitCode: 2, says: []string{"The controller exited", "no-such-manager"},
		},
		"workload fails": {
			args:     []string{"--controller=echo cannot reconcile; " + watchConfigMaps, "--workload=echo gave up; false"},
			exitCode: 2, says: []string{"The workload failed with exit status 1", "gave up", "cannot reconcile"},
		},
		"every write is refused": {
			args:     []string{"--controller=kubectl create configmap BAD; " + watchConfigMaps, "--workload=true", "--patience=1s"},
			exitCode: 2, says: []string{"was refused: create configmaps (422)", "BAD"},
		},
		"never quiet": {
			args:     []string{"--controller=" + watchConfigMaps, "--workload=" + restless, "--timeout=8s", "--quiet=6s"},
			exitCode: 2, says: []string{"still changing", "default/busy (metadata.labels.n)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			drill := command(t, c.args...)
			drill.Env = append(drill.Env, c.env...)
			p, exitCode := finish(t, drill)
			if exitCode != c.exitCode {
				t.Errorf("the drill exited with %d, want %d", exitCode, c.exitCode)
			}
			for _, text := range c.says {
				if !strings.Contains(p.Stderr(), text) {
					t.Errorf("the drill does not say %q", text)
				}
			}
		})
	}
}

// The drill is ended while the workload runs. By then the workload has shown which cluster it would reach.
func TestLeavesNothingBehindAndIgnoresTheUsersCluster(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			home, temp := t.TempDir(), t.TempDir()
			usersConfig, seen := filepath.Join(home, ".kube", "config"), filepath.Join(home, "seen")
			rig.Check(t, os.Mkdir(filepath.Dir(usersConfig), 0o700))
			rig.Check(t, os.WriteFile(usersConfig, []byte("current-context: production"), 0o600))
			// Every process names temp in its command line, or is a server with its data there.
			lingerer := "sh -c 'sleep 600; :' " + temp
			drill := command(t,
				"--controller", fmt.Sprintf("timeout 600 %s & (setsid %[1]s &); %s", lingerer, watchConfigMaps),
				"--workload", fmt.Sprintf(`{ cat "$KUBECONFIG" ~/.kube/config; env; echo the end; } >%s; %s`, seen, lingerer))
			drill.Env = append(drill.Env, "HOME="+home, "TMPDIR="+temp, "KUBECONFIG="+usersConfig, "KUBERNETES_SERVICE_HOST=production.invalid")

			p := rig.Start(t, drill)
			var shown []byte
			p.Await("to start the workload", func() error {
				if shown, _ = os.ReadFile(seen); !strings.HasSuffix(string(shown), "the end\n") {
					return errors.New("it has not")
				}
				return nil
			})
			if strings.Contains(string(shown), "production.invalid") || strings.Count(string(shown), "current-context: drill") != 2 {
				t.Error("the workload could find the user's cluster")
			}
			if running := processesNaming(temp); len(running) < 6 {
				t.Fatalf("too few processes are known to the test: %q", running)
			}

			p.Signal(signal)
			p.Wait()
			rig.Eventually(t, "everything to be gone", func() error {
				files, err := os.ReadDir(temp)
				if running := processesNaming(temp); len(running)+len(files) > 0 {
					return fmt.Errorf("the processes %q and the files %v remain", running, files)
				}
				return err
			})
			if _, err := os.Stat(usersConfig); err != nil {
				t.Errorf("the user's home folder was harmed: %v", err)
			}
		})
	}
}

func processesNaming(text string) (commandLines []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), text) {
			commandLines = append(commandLines, string(line))
		}
	}
	return commandLines
}
