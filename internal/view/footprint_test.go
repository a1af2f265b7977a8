package view

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/footprint"
)

func TestAFootprintJoinsTheHooksSizeWithItsReads(t *testing.T) {
	subject := Subject{Resources: []ResourceState{{Resource: Resource{Name: "secrets"}, Results: []Result{
		{ID: ID{Witness: WitnessTap}, Cost: &Cost{Objects: 3, Bytes: 100}},
		{ID: ID{Witness: WitnessHook}, Cost: &Cost{Objects: 3, Bytes: 400}},
		{ID: ID{Witness: WitnessStatus}},
	}}}}
	if got := subject.Footprint(); got != nil {
		t.Errorf("with neither rights nor reads: %+v", got)
	}
	subject.Resources[0].Reads = &Reads{Gets: 7, Lists: 1, Lookups: 2, Scanned: 5, ObjectsRead: 1}
	want := []footprint.Cache{{Resource: "secrets", Objects: 3, Bytes: 400, Reads: &footprint.Reads{Gets: 7, Lists: 3, Scanned: 5, Objects: 1}}}
	if diff := cmp.Diff(want, subject.Footprint().Caches); diff != "" {
		t.Error(diff)
	}
}
