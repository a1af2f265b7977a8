package status

import (
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// subjectsFinalizer returns the first of an object's finalizers that the subject should have removed, or "".
// managers are the names under which the subject is known to write.
func (s *scope) subjectsFinalizer(finalizers []wire.Finalizer, managers []string) string {
	for _, f := range finalizers {
		if f.Manager != "" && !spec.WaitsByDesign(f.Name) && s.isSubjectsFinalizer(f, managers) {
			return f.Name
		}
	}
	return ""
}

func (s *scope) isSubjectsFinalizer(f wire.Finalizer, managers []string) bool {
	if s.settings.FieldManager != "" {
		managers = strings.Split(strings.ReplaceAll(s.settings.FieldManager, ", ", ","), ",")
	}
	if len(managers) > 0 {
		// A controller may write its status and its finalizer under two forms of its name.
		return slices.ContainsFunc(managers, func(m string) bool { return IsVariantOf(f.Manager, m) || IsVariantOf(m, f.Manager) })
	}
	// For a kind that has no status we cannot learn the controller's manager name. If the user asked for the kind,
	// a finalizer that did not come with the object's manifest is taken to be the subject's.
	askedFor := s.target.Origin == witness.Named || s.target.Origin == witness.FromProfile
	return askedFor && !s.declared && !s.reports && !f.WithContent && !strings.HasPrefix(f.Manager, "kubectl")
}
