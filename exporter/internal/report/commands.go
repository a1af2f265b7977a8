package report

import (
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Command is a line to paste into a shell.
type Command struct{ Purpose, Line string }

// curedByRestart are the causes whose remedy is, or ends in, a restart of the controller.
var curedByRestart = []view.Cause{
	view.CauseWatchSilent, view.CauseEventLost, view.CauseNotReopened, view.CauseInformerStopped,
	view.CauseHandlerBlocked, view.CauseVersionRegression, view.CauseReconcileHanging,
}

// mayNeedRestart are the causes for which the controller's log decides whether a restart would help.
var mayNeedRestart = []view.Cause{view.CauseReconcilerBehind, view.CauseNobodyReconciled, view.CauseNotReading}

// maxSubjectsWithCommands keeps the list short when a whole fleet is in trouble.
const maxSubjectsWithCommands = 3

// Commands lists what to run, for the worst few subjects.
func (r *Report) Commands() []Command {
	if r.APIServerAway {
		// No other kubectl command would work, and a controller that is restarted now may not come back.
		return []Command{{"Ask the API server what is wrong with it.", "kubectl get --raw '/readyz?verbose'"}}
	}
	var commands []Command
	subjects := 0
	for _, s := range r.Subjects {
		own := r.commandsFor(s)
		for _, command := range own {
			if !slices.Contains(commands, command) {
				commands = append(commands, command)
			}
		}
		if len(own) > 0 {
			subjects++
		}
		if subjects == maxSubjectsWithCommands {
			break
		}
	}
	return commands
}

// commandsFor lists first what only looks, with one command for each purpose, and then the restart.
func (r *Report) commandsFor(s Subject) []Command {
	var commands []Command
	add := func(purpose, line string) {
		if line != "" && !slices.ContainsFunc(commands, func(c Command) bool { return c.Purpose == purpose }) {
			commands = append(commands, Command{purpose, line})
		}
	}
	readLog, restart := r.controllerCommands(s)
	addLog := func() { add("Read the log of "+s.Name+".", readLog) }

	if w := s.Workload; w != nil && w.Name != "" && w.Ready == 0 && w.Wanted > 0 {
		add("See why "+s.Name+" has no ready pod.", kubectl("describe", strings.ToLower(w.Kind), w.Name))
		addLog()
	}
	if l := s.Leader; l != nil && l.Known && !l.Live && l.Lease != "" {
		add("See who held the Lease, and when it was last renewed.", kubectl("describe", "lease", l.Lease))
		addLog()
	}
	restartPurpose := ""
	for _, resource := range s.Resources {
		if d := resource.Definition; d != nil && d.isAmiss() {
			add("See the definition, and who wrote it.", kubectl("get", "crd", resource.Name())+" -o yaml --show-managed-fields")
		}
		for _, v := range resource.Views {
			namesObjects := len(v.Objects) > 0 && v.Objects[0].Name != ""
			switch {
			case v.Verdict == view.Stale, v.Verdict == view.Unknown && namesObjects:
				if namesObjects {
					add("Look up the first object in the cluster. A deleted one is not found.", kubectl("describe", resource.Name(), v.Objects[0].Key()))
				}
				addLog()
			case v.Verdict == view.Unknown && r.Pod != "":
				add("Read stalewatch's log.", kubectl("logs", "pod", r.Pod)+" -c stalewatch --tail=200")
			}
			switch {
			case v.Verdict != view.Stale:
			case slices.Contains(curedByRestart, v.Cause):
				restartPurpose = "Restart " + s.Name + "."
			case slices.Contains(mayNeedRestart, v.Cause) && restartPurpose == "":
				restartPurpose = "If " + s.Name + " runs and does nothing, restart it."
			}
		}
	}
	refused := slices.ContainsFunc(s.Findings, func(f Finding) bool { return f.Kind == view.FindingRefusals && f.Warning })
	if refused && r.Address != "" {
		add("See which rights it lacks.", "stalewatch footprint --url "+printable.ShellWord(r.Address))
	}
	if restartPurpose != "" && restart != "" {
		if s.Local && r.Address != "" {
			add("Save this report, which a restart would lose.", "curl -fsS "+printable.ShellWord(r.Address+"/api/v1/report")+" > report.json")
		}
		add(restartPurpose, restart)
	}
	return commands
}

// controllerCommands returns how to read a subject's log and how to restart it. Both are empty if
// neither its pod nor its workload is known.
func (r *Report) controllerCommands(s Subject) (readLog, restart string) {
	switch {
	case s.Local && r.Pod != "":
		return kubectl("logs", "pod", r.Pod) + " --tail=200", kubectl("delete", "pod", r.Pod)
	case s.Workload != nil && s.Workload.Name != "":
		kind := strings.ToLower(s.Workload.Kind)
		readLog = kubectl("logs", kind, s.Workload.Name) + " --tail=200"
		if kind == "pod" {
			return readLog, kubectl("delete", kind, s.Workload.Name)
		}
		return readLog, kubectl("rollout restart", kind, s.Workload.Name)
	default:
		return "", ""
	}
}

// RoleCommand drafts a role from what this instance has seen.
func (r *Report) RoleCommand() string {
	if r.Address == "" {
		return "stalewatch footprint --output=role"
	}
	return "stalewatch footprint --output=role --url " + printable.ShellWord(r.Address)
}

func (d *Definition) isAmiss() bool {
	return d.Loosened || len(d.PinDrift) > 0 || (d.DriftSeconds != nil && *d.DriftSeconds > 0)
}

func kubectl(verb, resource, key string) string {
	namespace, name := kube.SplitKey(key)
	line := "kubectl " + verb + " " + printable.ShellWord(resource+"/"+name)
	if namespace != "" {
		line += " -n " + printable.ShellWord(namespace)
	}
	return line
}
