// Package config turns flags, the config file and profiles into the subjects that the probe watches.
// Each setting is a row of the table in settings.go, so it is accepted or refused alike wherever it is
// given. This file declares the structure around the settings: the entries of the config file, and the few
// keys whose values are mappings. A nil pointer or slice stands for a key that was left out.
package config

// FormatVersion is the version of the config file's format.
const FormatVersion = 1

// Limits on the config file.
const (
	MaxFileSize   = 1 << 20
	maxDepth      = 20
	maxValues     = 100_000 // with aliases expanded
	MaxSubjects   = 200
	MaxResources  = 200  // of one subject
	maxNamespaces = 200  // of one resource
	maxGuesses    = 16   // of one subject's metrics page
	maxTotal      = 5000 // scopes of all subjects
)

type file struct {
	position
	Version  *formatVersion `key:"version"`
	Defaults rules          `key:"defaults"`
	Profiles []profile      `key:"profiles"`
	Subjects []subject      `key:"subjects"`
}

// rules are what the defaults, a profile, a subject and a resource have in common, and inherit from each other.
type rules struct {
	values             values
	ObservedGeneration []generation `key:"status.observedGeneration"`
	Exempt             []exemption  `key:"status.exempt"`
}

// entry is a part of the file that takes settings.
type entry interface {
	settings() (*values, level)
}

func (r *rules) settings() (*values, level)    { return &r.values, defaultsLevel }
func (r *resource) settings() (*values, level) { return &r.values, resourceLevel }
func (p *profile) settings() (*values, level)  { return &p.values, profileLevel }
func (s *subject) settings() (*values, level)  { return &s.values, subjectLevel }

type generation struct {
	position
	Path      fieldPath `key:"path"`
	Separator text      `key:"separator"`
}

// Set lets a bare path stand for the whole entry.
func (g *generation) Set(s string) error { return g.Path.Set(s) }

type exemption struct {
	match
	Unless *match `key:"unless"`
}

type match struct {
	position
	Path       fieldPath `key:"path"`
	Annotation labelKey  `key:"annotation"`
	Values     []text    `key:"values"`
}

type resource struct {
	position
	Name resourceName `key:"name"`
	rules
}

// Set lets a bare name stand for the whole entry.
func (r *resource) Set(s string) error { return r.Name.Set(s) }

type profile struct {
	position
	Name name `key:"name"`
	rules
	Lease     lease             `key:"lease"`
	Workload  workload          `key:"workload"`
	Resources []profileResource `key:"resources"`
}

type profileResource struct {
	resource
	ShortNames []text `key:"shortNames"`
}

type subject struct {
	position
	Name    name    `key:"name"`
	Profile text    `key:"profile"`
	Sidecar boolean `key:"sidecar"`
	rules
	Resources      []resource        `key:"resources"`
	CanaryLabels   map[string]string `key:"canary.labels"`
	CanaryTemplate jsonObject        `key:"canary.template"`
	Lease          lease             `key:"lease"`
	Workload       workload          `key:"workload"`
}
