// Package config turns flags, the config file and profiles into the subjects that the probe watches.
// All three fill the same structs, whose field types check their own values, so a setting is
// accepted or refused alike wherever it is given. A nil pointer or slice is a setting left out.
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
	Defaults defaults       `key:"defaults"`
	Profiles []profile      `key:"profiles"`
	Subjects []subject      `key:"subjects"`
}

// rules can be given at every level, from the defaults down to one resource.
type rules struct {
	Namespaces      []namespace    `key:"namespaces"`
	Selector        *labelSelector `key:"selector"`
	FieldSelector   *fieldSelector `key:"fieldSelector"`
	GracePeriod     *duration      `key:"gracePeriod"`
	MaxStaleness    *stalenessCap  `key:"maxStaleness"`
	MaxReconcileLag *interval      `key:"maxReconcileLag"`
	Status          status         `key:"status"`
}

type status struct {
	Enabled            *boolean     `key:"enabled"`
	FieldManager       *text        `key:"fieldManager"`
	ObservedGeneration []generation `key:"observedGeneration"`
	Exempt             []exemption  `key:"exempt"`
	Timeout            []fieldPath  `key:"timeout"`
	Class              *fieldPath   `key:"class"`
	OnlyDeletions      *boolean     `key:"onlyDeletions"`
}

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

type defaults struct {
	rules
	AuditInterval *intervalOrOff `key:"auditInterval"`
	ChurnWindow   *churnWindow   `key:"churnWindow"`
	MaxDiscovered *count         `key:"maxDiscovered"`
	MaxScopes     *count         `key:"maxScopes"`
	MemoryLimit   *memorySize    `key:"memoryLimit"`
	FeatureGates  featureGates   `key:"featureGates"`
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
	defaults
	StopsInformers *boolean          `key:"stopsInformers"`
	Lease          lease             `key:"lease"`
	Workload       workload          `key:"workload"`
	Resources      []profileResource `key:"resources"`
}

type profileResource struct {
	resource
	ShortNames []text `key:"shortNames"`
}

type subject struct {
	position
	Name    name    `key:"name"`
	Team    name    `key:"team"`
	Profile text    `key:"profile"`
	Sidecar boolean `key:"sidecar"`
	defaults
	StopsInformers *boolean    `key:"stopsInformers"`
	Resources      []resource  `key:"resources"`
	Metrics        metrics     `key:"metrics"`
	Tap            tap         `key:"tap"`
	Hook           hook        `key:"hook"`
	Canary         canary      `key:"canary"`
	Lease          lease       `key:"lease"`
	Workload       workload    `key:"workload"`
	Definitions    definitions `key:"definitions"`
}

type metrics struct {
	URL        pageURL       `key:"url"`
	Guesses    []loopbackURL `key:"guesses"`
	TokenFile  filePath      `key:"tokenFile"`
	CAFile     filePath      `key:"caFile"`
	ServerName text          `key:"serverName"`
	Insecure   boolean       `key:"insecureSkipVerify"`
}

type tap struct {
	ListenAddress     loopbackAddress `key:"listenAddress"`
	Dir               filePath        `key:"dir"`
	StateDir          filePath        `key:"stateDir"`
	ServiceAccountDir text            `key:"serviceAccountDir"` // a path in another container
	HealAfter         duration        `key:"healAfter"`
	RelistResumed     *boolean        `key:"relistResumed"`
	PlainLists        plainLists      `key:"plainLists"`
	BareWatches       bareWatches     `key:"bareWatches"`
}

type hook struct {
	Socket     filePath `key:"socket"`
	OutOfScope []text   `key:"outOfScope"`
}

type canary struct {
	Enabled   boolean           `key:"enabled"`
	Resource  resourceName      `key:"resource"`
	Namespace namespace         `key:"namespace"`
	Interval  interval          `key:"interval"`
	Labels    map[string]string `key:"labels"`
	Template  jsonObject        `key:"template"`
}

type lease struct {
	Enabled   *boolean  `key:"enabled"`
	Namespace namespace `key:"namespace"`
	Name      leaseName `key:"name"`
	Identity  text      `key:"identity"`
}

type definitions struct {
	Pins         []filePath    `key:"pins"`
	PollInterval interval      `key:"pollInterval"`
	PodNamespace namespace     `key:"podNamespace"`
	PodSelector  labelSelector `key:"podSelector"`
}
