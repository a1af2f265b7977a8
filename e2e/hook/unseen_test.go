package hook_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

type reportedCoverage struct {
	Verdict  string
	Coverage struct {
		Resources, Cache int
		MayWatch         []string
	}
	Gaps []struct{ Cause, Resource, Detail string }
}

func awaitCoverage(t *testing.T, s *sw.Stalewatch, holds func(reportedCoverage) bool) {
	t.Helper()
	rig.Eventually(t, "the subject's coverage", func() error {
		var report struct{ Subjects []reportedCoverage }
		s.DecodeReport(&report)
		if len(report.Subjects) != 1 || !holds(report.Subjects[0]) {
			return fmt.Errorf("it is %+v", report.Subjects)
		}
		return nil
	})
}

func isFresh(c reportedCoverage) bool { return c.Verdict == "fresh" }

func hasGap(resource string, details ...string) func(reportedCoverage) bool {
	return func(c reportedCoverage) bool {
		return c.Verdict == "unknown" && len(c.Gaps) == 1 && c.Gaps[0].Cause == "not_hooked" && c.Gaps[0].Resource == resource &&
			!slices.ContainsFunc(details, func(part string) bool { return !strings.Contains(c.Gaps[0].Detail, part) })
	}
}

func TestUnhookedInformerKeepsTheSubjectFromFresh(t *testing.T) {
	p := configMaps(t)
	s := p.start()
	awaitCoverage(t, s, isFresh)
	p.tell("/unhooked?wrapped=true")
	awaitCoverage(t, s, hasGap("serviceaccounts", "main.startUnhooked", "hook.Attach", "--hook.out-of-scope=serviceaccounts"))
	awaitCoverage(t, s, func(c reportedCoverage) bool { return c.Coverage.Cache == 1 && c.Coverage.Resources == 2 })

	s.Kill()
	s = p.startSidecar("--hook.out-of-scope=serviceaccounts")
	awaitCoverage(t, s, isFresh)
}

func TestInformerOfAClientWithoutTheTransport(t *testing.T) {
	p := configMaps(t)
	account := p.cluster.ServiceAccount(t, p.objects.Namespace, "hooked", cluster.Rule("", "configmaps"), cluster.Rule("", "serviceaccounts"), cluster.Rule("", "pods", "get"))
	p.start()
	p.tell("/unhooked")
	p.sidecar.Kill()

	flags := []string{"--subject=hooked", "--hook.socket=" + p.socket}
	s := sw.Start(t, account, flags...)
	awaitCoverage(t, s, hasGap("", "main.startUnhooked", "hook.Transport"))
	awaitCoverage(t, s, func(c reportedCoverage) bool { return slices.Equal(c.Coverage.MayWatch, []string{"serviceaccounts"}) })

	s.Kill()
	awaitCoverage(t, sw.Start(t, account, append(flags, "--hook.out-of-scope=main.startUnhooked")...), isFresh)
}

func TestAnotherWrapperAfterTheHooks(t *testing.T) {
	p := configMaps(t)
	awaitCoverage(t, p.start("--wrapper=wrap"), isFresh)
}

func TestAWrapperThatTakesThePlaceOfTheHooks(t *testing.T) {
	p := configMaps(t)
	s := p.startSidecar()
	p.startController(sample.Options{Flags: []string{"--wrapper=assign"}})
	awaitCoverage(t, s, func(c reportedCoverage) bool {
		return c.Verdict == "unknown" && strings.Contains(fmt.Sprint(c.Gaps), "setting config.WrapTransport removes")
	})
}
