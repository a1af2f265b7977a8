package view

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDescriptorsAreComplete(t *testing.T) {
	seen := map[FindingKind]bool{}
	for _, d := range Descriptors() {
		if seen[d.Kind] || d.Help == "" || d.Noun == "" || len(d.Labels) > len(Labels{}) {
			t.Errorf("%s is there twice, lacks its help or noun, or has too many labels", d.Kind)
		}
		if d.Warning && d.Advice == "" {
			t.Errorf("%s warns, and gives no advice", d.Kind)
		}
		if d.Warning && d.Kind.IsCounter() && len(d.ZeroCounts()) == 0 {
			t.Errorf("%s does not start at 0, so an alert would miss its first rise", d.Kind)
		}
		seen[d.Kind] = true
	}
}

func TestZeroCountsCoverEveryCombination(t *testing.T) {
	d := Descriptor{Labels: []Label{{Values: []string{"a", "b"}}, {Values: []string{"x", "y"}}}}
	want := map[Labels]uint64{{"a", "x"}: 0, {"a", "y"}: 0, {"b", "x"}: 0, {"b", "y"}: 0}
	if diff := cmp.Diff(want, d.ZeroCounts()); diff != "" {
		t.Error(diff)
	}
}

func TestAllFindingsMergesWithoutChangingTheSnapshot(t *testing.T) {
	secrets := Resource{Name: "secrets"}
	s := Subject{
		Resources: []ResourceState{{Resource: secrets, Findings: []Finding{
			{Kind: FindingWatchErrors, Counts: map[Labels]uint64{{"network"}: 2, {"other"}: 5}},
		}}},
		Findings: []Finding{{Kind: FindingWatchErrors, Resource: secrets, Counts: map[Labels]uint64{{"network"}: 3}}},
	}
	all := s.AllFindings()
	if len(all) != 1 || all[0].Total() != 8 || s.Resources[0].Findings[0].Total() != 7 {
		t.Errorf("merged %+v from %+v", all, s)
	}
}
