package probe

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/reference/traces"
)

func TestWhichKindsShowTheSubjectsWork(t *testing.T) {
	kind := func(name, statusWriters, finalizers string) traces.Kind {
		plural, group, _ := strings.Cut(name, ".")
		return traces.Kind{
			APIResource: kube.APIResource{Group: group, Name: plural}, StatusWriters: strings.Fields(statusWriters), Finalizers: strings.Fields(finalizers),
		}
	}
	kinds := []traces.Kind{
		kind("kustomizations.a.io", "gotk-kustomize-controller", ""),
		kind("gitrepositories.a.io", "source-controller", "source-controller"),
		kind("backups.b.io", "manager", "kustomize-controller"),
		kind("clusters.b.io", "manager", ""),
		kind("clusters.c.io", "manager", ""),
		kind("policies.c.io", "", ""),
	}
	for _, c := range []struct{ names, queues, want string }{
		{"kustomize-controller", "", "kustomizations status=true, backups status=false"},
		{"manager controller", "", ""},
		{"", "policy cluster", "policies status=true"},
	} {
		var got []string
		for _, found := range findTraces(kinds, distinctiveNames(strings.Fields(c.names)), strings.Fields(c.queues)) {
			got = append(got, fmt.Sprintf("%s status=%t", found.Name, found.mayWriteStatus))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("names %q and queues %q: got %q, want %q", c.names, c.queues, got, c.want)
		}
	}
}
