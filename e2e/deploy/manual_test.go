package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)\n```")

// commandsOf returns the lines of a page's shell blocks.
func commandsOf(t *testing.T, page string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", page))
	rig.Check(t, err)
	var commands []string
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		commands = append(commands, strings.Split(block[1], "\n")...)
	}
	return commands
}

// taskPages types the manual's commands at a healthy, tapped controller. Only names and dates differ.
func (s *site) taskPages(t *testing.T) {
	s.ownNode(t) // the pages take port 9976, which is ours only in the node's network
	c := controller{Namespace: s.namespace(t, "restricted"), Name: "my-controller", Labelled: true, Settings: tapMode.settings()}
	p := s.run(t, c)
	p.eventually(t, sw.Fresh(tapMode.view))
	today := time.Now().UTC()
	names := strings.NewReplacer(
		"-n shop", "-n "+c.Namespace, "my-controller-0", p.Name,
		"--output=role", "--output=role --force", // it has not been watched for an hour
		"2026-01-01", today.AddDate(0, 0, -1).Format(time.DateOnly), "2026-04-01", today.AddDate(0, 0, 2).Format(time.DateOnly),
	)
	term := s.terminal(t, c.Namespace)
	// The first summary comes after a minute.
	term.succeeds(t, "mkdir -p logs && kubectl logs "+p.Name+` -c stalewatch > logs/pod.log && grep -q '"type":"summary"' logs/pod.log`)

	for _, page := range []string{"see-inside-a-controller.md", "answer-a-page.md", "trim-a-role.md", "prepare-an-audit.md"} {
		t.Run(page, func(t *testing.T) {
			for _, command := range commandsOf(t, page) {
				command = names.Replace(command)
				if strings.Contains(command, "port-forward") {
					rig.Start(t, term.command("exec "+strings.TrimSuffix(command, "&")))
					rig.Eventually(t, command, func() error {
						_, _, err := rig.Get("http://localhost:9976/freshz")
						return err
					})
				} else {
					term.succeeds(t, command)
				}
			}
		})
	}
	for file, want := range map[string]string{"report.json": `"fresh"`, "role.yaml": "configmaps", "q1.html": c.Name} {
		written, err := os.ReadFile(filepath.Join(term.dir, file))
		rig.Check(t, err)
		if !strings.Contains(string(written), want) {
			t.Errorf("%s lacks %s:\n%s", file, want, written)
		}
	}
	term.succeeds(t, "kubectl apply --dry-run=server -f role.yaml")
}

// terminal is a user's shell, with kubectl and stalewatch on its path.
type terminal struct {
	dir string
	env []string
}

func (s *site) terminal(t *testing.T, namespace string) terminal {
	t.Helper()
	kubeconfig, err := os.ReadFile(s.kubeconfig)
	rig.Check(t, err)
	path := []string{filepath.Dir(rig.Stalewatch(t)), filepath.Dir(rig.Kubernetes(t, "", "kubectl")), filepath.Dir(rig.Program(t, "jq")), os.Getenv("PATH")}
	term := terminal{
		dir: t.TempDir(),
		env: []string{"PATH=" + strings.Join(path, ":"), "KUBECONFIG=" + rig.File(t, "kubeconfig", string(kubeconfig))},
	}
	term.succeeds(t, "kubectl config set-context --current --namespace="+namespace)
	return term
}

func (term terminal) command(line string) rig.Command {
	return rig.Command{Path: "bash", Args: []string{"-o", "pipefail", "-c", line}, Dir: term.dir, Env: term.env}
}

func (term terminal) succeeds(t *testing.T, line string) {
	t.Helper()
	rig.Eventually(t, line, func() error {
		stdout, stderr, code := rig.Run(t, term.command(line))
		if code != 0 {
			return fmt.Errorf("exit code %d:\n%s%s", code, stdout, stderr)
		}
		return nil
	})
}
