package kube

import (
	"fmt"
	"regexp"
	"strings"
)

// Spelling is one way to read a resource's name, in lower case.
type Spelling struct {
	Name     string // plural, singular, short name or kind
	Version  string // empty for the preferred one
	Group    string
	AnyGroup bool
}

var (
	namePattern    = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	groupPattern   = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$`)
	versionPattern = regexp.MustCompile(`^v[0-9]+[a-z0-9]*$`)
)

// ParseSpelling returns the readings of a resource's name in the order to try them. It needs no
// cluster, so it also serves to check configuration.
func ParseSpelling(text string) ([]Spelling, error) {
	readings := readingsOf(strings.ToLower(strings.TrimSpace(text)))
	valid := len(readings) > 0 && len(text) <= 400
	for _, r := range readings {
		valid = valid && namePattern.MatchString(r.Name) && groupPattern.MatchString(r.Group)
	}
	if !valid {
		return nil, fmt.Errorf("%q is not a resource name: write it like deployments, deploy, "+
			"deployments.apps, deployments.v1.apps or apps/v1/Deployment", text)
	}
	return readings, nil
}

func readingsOf(text string) []Spelling {
	switch parts := strings.Split(text, "/"); {
	case len(parts) == 3 && namePattern.MatchString(parts[1]):
		return []Spelling{{Group: coreAsEmpty(parts[0]), Version: parts[1], Name: parts[2]}}
	case len(parts) == 2 && versionPattern.MatchString(parts[0]):
		return []Spelling{{Version: parts[0], Name: parts[1]}}
	case len(parts) == 2:
		return []Spelling{{Group: coreAsEmpty(parts[0]), Name: parts[1]}}
	case len(parts) > 1:
		return nil
	}
	name, qualifier, qualified := strings.Cut(text, ".")
	if !qualified {
		return []Spelling{{Name: name, AnyGroup: true}}
	}
	version, group, dotted := strings.Cut(qualifier, ".")
	var readings []Spelling
	if (dotted && group != "") || versionPattern.MatchString(version) {
		readings = append(readings, Spelling{Name: name, Version: version, Group: coreAsEmpty(group)})
	}
	if dotted && group == "" && len(readings) > 0 {
		return readings // "pods.v1."
	}
	return append(readings, Spelling{Name: name, Group: coreAsEmpty(qualifier)})
}

func coreAsEmpty(group string) string {
	if group == "core" {
		return ""
	}
	return group
}
