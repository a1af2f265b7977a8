package report

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Command is a line to paste into a shell.
type Command struct{ Purpose, Line string }

// curedByRestart are the causes that a new list repairs.
var curedByRestart = []view.Cause{
	view.CauseWatchSilent, view.CauseEventLost, view.CauseNotReopened, view.CauseInformerStopped,
	view.CauseHandlerBlocked, view.CauseVersionRegression,
}

// Commands lists what to run: first what only looks, one command for each purpose, then the restart.
func (r *Report) Commands() []Command {
	var commands []Command
	add := func(purpose, line string) {
		if !slices.ContainsFunc(commands, func(c Command) bool { return c.Purpose == purpose }) {
			commands = append(commands, Command{purpose, line})
		}
	}
	restart := false
	for _, s := range r.Subjects {
		if l := s.Leader; l != nil && l.Known && !l.Live && l.Lease != "" {
			add("See who held the Lease, and when it was last renewed.", kubectl("describe", "lease", l.Lease))
		}
		if w := s.Workload; w != nil && w.Name != "" && w.Ready == 0 {
			add("See why the controller has no ready pod.", kubectl("describe", strings.ToLower(w.Kind), w.Name))
		}
		for _, resource := range s.Resources {
			if d := resource.Definition; d != nil && d.isAmiss() {
				add("See the definition, and who wrote it.", kubectl("get", "crd", resource.Name())+" -o yaml --show-managed-fields")
			}
			for _, v := range resource.Views {
				if v.Verdict == view.Stale && len(v.Objects) > 0 && v.Objects[0].Name != "" {
					add("Look up the first object in the cluster. A deleted one is not found.", kubectl("describe", resource.Name(), v.Objects[0].Key()))
				}
				if v.Verdict == view.Stale && s.Local && r.Pod != "" {
					add("Read the controller's log.", kubectl("logs", "pod", r.Pod)+" --tail=200")
					restart = restart || slices.Contains(curedByRestart, v.Cause)
				}
				if v.Verdict == view.Unknown && r.Pod != "" {
					add("Read stalewatch's log.", kubectl("logs", "pod", r.Pod)+" -c stalewatch --tail=200")
				}
			}
		}
	}
	if restart {
		add("Save this report, which a restart would lose. With your port-forward:", "curl -s localhost:9976/api/v1/report > report.json")
		add("Restart the controller, so that it lists again.", kubectl("delete", "pod", r.Pod))
	}
	return commands
}

func (d *Definition) isAmiss() bool {
	return d.Loosened || len(d.PinDrift) > 0 || (d.DriftSeconds != nil && *d.DriftSeconds > 0)
}

func kubectl(verb, resource, key string) string {
	namespace, name := kube.SplitKey(key)
	line := "kubectl " + verb + " " + shellWord(resource+"/"+name)
	if namespace != "" {
		line += " -n " + shellWord(namespace)
	}
	return line
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9._/:-]+$`)

// shellWord quotes a name, since that of a Role can hold nearly anything.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
