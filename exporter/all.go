package exporter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// allFlags say that the subjects are to be found. run and check share them.
type allFlags struct {
	all       bool
	ignored   []string
	teamLabel string
}

func (f *allFlags) register(cmd *kingpin.CmdClause) {
	cmd.Flag("all", "Find every controller of the cluster, as discover does, and judge them all.").BoolVar(&f.all)
	cmd.Flag("ignore", "With --all, leave out the subject of this name. Repeatable; commas too.").PlaceHolder("NAME").StringsVar(&f.ignored)
	registerTeamLabel(cmd, &f.teamLabel)
}

func registerTeamLabel(cmd *kingpin.CmdClause, label *string) {
	cmd.Flag("team-label", "The label of a discovered controller's workload, or else of its namespace, that names its team.").
		Default("team").StringVar(label)
}

func checkTeamLabel(label string) error {
	if label != "" && len(validation.IsQualifiedName(label)) > 0 {
		return fmt.Errorf("--team-label: %q is not a label's key: write it like team or example.com/owner", label)
	}
	return nil
}

func (f *allFlags) check() error {
	if !f.all && len(config.SplitAtCommas(f.ignored...)) > 0 {
		return errors.New("--ignore leaves out a subject that --all finds: add --all")
	}
	return checkTeamLabel(f.teamLabel)
}

// withoutIgnored also returns the ignored names that no subject has. A controller with very many kinds is
// several subjects, and its name stands for them all.
func (f *allFlags) withoutIgnored(subjects []spec.Subject) (kept []spec.Subject, unmatched []string) {
	kept = slices.Clone(subjects)
	for _, name := range config.SplitAtCommas(f.ignored...) {
		matches := func(s spec.Subject) bool { return s.Name == name || strings.HasPrefix(s.Name, name+"/part-") }
		if !slices.ContainsFunc(subjects, matches) {
			unmatched = append(unmatched, name)
		}
		kept = slices.DeleteFunc(kept, matches)
	}
	return kept, unmatched
}
