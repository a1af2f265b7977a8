package config

import (
	"fmt"
	"strings"

	"k8s.io/component-base/featuregate"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// featureGates holds texts like "Writes=false,Reads=true". The last mention of a gate wins.
type featureGates []string

func (v *featureGates) add(s string) error {
	*v = append(*v, s)
	_, err := featureGates{s}.resolve()
	return err
}

// resolve makes its own registry of gates, because each subject can have other values.
func (v featureGates) resolve() (spec.Features, error) {
	gates := featuregate.NewFeatureGate()
	on := featuregate.FeatureSpec{Default: true, PreRelease: featuregate.Beta}
	err := gates.Add(map[featuregate.Feature]featuregate.FeatureSpec{"Writes": on, "Fights": on, "Rights": on, "Reads": on})
	if err == nil {
		err = gates.Set(strings.Join(v, ","))
	}
	if err != nil {
		return spec.Features{}, fmt.Errorf("%w: set Writes, Fights, Rights or Reads, like Writes=false", err)
	}
	return spec.Features{
		Writes: gates.Enabled("Writes"),
		Fights: gates.Enabled("Fights"),
		Rights: gates.Enabled("Rights"),
		Reads:  gates.Enabled("Reads"),
	}, nil
}
