// Package spec says what to watch. The exporter builds it from flags, the config file and profiles,
// with every default filled in and every value checked; the probe only reads it.
package spec

import (
	"slices"
	"strings"
	"time"
)

// Subject is one controller under watch.
type Subject struct {
	Name string
	// Team is who answers for the subject, for alerts to be routed by. It may be empty.
	Team string `json:",omitempty"`
	// Pod is the pod that we share with the subject. It is nil in standalone mode.
	Pod *Pod
	// Resources are judged always. If there are none, they are learnt from the tap, the hook or the
	// subject's gauges, and with none of those from our own rights.
	Resources []Resource
	// Defaults gives the scope, limits and status rule of resources that were not named. Its Name is
	// unused. The tap and the hook learn exact scopes, and take only the limits from it.
	Defaults Resource
	// MaxDiscovered caps the resources chosen from our rights; MaxScopes, the scopes that the tap,
	// the hook and the gauges may add.
	MaxDiscovered, MaxScopes int
	// MemoryLimit is for the whole process, in bytes. With 0 it is found out.
	MemoryLimit int64 `json:",omitempty"`
	// AuditInterval is the time between two sampled GETs; zero turns them off.
	AuditInterval time.Duration
	// ChurnWindow is the time within which fights and loops are counted.
	ChurnWindow time.Duration
	// StopsInformers says that the subject stops informers on purpose, so a stopped informer is no
	// longer judged. The hook still judges one of a named resource.
	StopsInformers bool
	Features       Features

	Metrics     *Metrics // each of these six is nil when off
	Tap         *Tap
	Hook        *Hook
	Canary      *Canary
	Lease       *Lease
	Workload    *Workload `json:",omitempty"`
	Definitions Definitions

	// Discovered is true of a subject that discovery found. There may be hundreds, so each asks the API server less.
	Discovered bool `json:",omitempty"`
	// LeaderPages are where the pods of the Workload probably serve metrics, as URLs on loopback. They are tried
	// at the address of the pod that holds the Lease. Only discovery sets them, and never beside Metrics.
	LeaderPages []string `json:",omitempty"`
	// UnattendedSince is set if discovery found nothing in the cluster that runs the subject. Only a later write
	// shows that it runs elsewhere.
	UnattendedSince time.Time `json:",omitzero"`
}

// Features are the analyses that --feature-gates can turn off.
type Features struct{ Writes, Fights, Rights, Reads bool }

// Pod identifies our own pod.
type Pod struct{ Namespace, Name string }

// Resource is a resource to judge, with its scope and limits.
type Resource struct {
	// Name is any kubectl spelling, or "apps/v1/Deployment".
	Name string
	// Optional resources come from a profile: they are left out while they are not installed.
	Optional      bool
	Namespaces    []string // none means all
	Selector      string
	FieldSelector string
	Limits        Limits
	Status        Status
}

// Limits are the thresholds of the judge.
type Limits struct {
	Grace           time.Duration
	MaxStaleness    time.Duration
	MaxReconcileLag time.Duration
}

// Status says how to read an object's status. A path is dotted, and "[]" after a field stands for
// every element of that list: "status.conditions[].observedGeneration".
type Status struct {
	// Disabled turns the status witness off, so that only metadata is read.
	Disabled bool
	// FieldManager, if set, limits judging to objects whose status that manager writes. Commas separate
	// several names.
	FieldManager string
	// ObservedGeneration lists where to look; the highest value counts. Giving any also states that
	// the kind reports one, so that an object without it is late. With none, the usual places are
	// read, and the verdict is unknown until some object has shown a value.
	ObservedGeneration []Field
	// Exempt objects match any of these.
	Exempt []Match
	// UsualExemptions adds spec.suspend and spec.paused, except on Kubernetes' own kinds.
	UsualExemptions bool
	// Timeouts are the paths of durations. The longest is added to an object's limit while its status says
	// that work is under way. With nil, the usual places are read.
	Timeouts []string
	// Class, if set, is the path of the field that says which controller an object is for. An object with no
	// status is then judged only if the subject has accepted its class.
	Class string
	// OnlyDeletions leaves edits unjudged.
	OnlyDeletions bool
}

// IsManager reports whether FieldManager names this manager.
func (s Status) IsManager(name string) bool {
	return name == s.FieldManager || slices.ContainsFunc(strings.Split(s.FieldManager, ","), func(one string) bool {
		return strings.TrimSpace(one) == name
	})
}

// Field is a place that holds an observed generation.
type Field struct {
	Path string
	// Separator, if set, ends the number within a longer string, as in "<generation>-<hash>".
	Separator string
}

// Match is true of an object whose field at Path, or else whose Annotation, has one of Values.
// Numbers and booleans compare by their JSON text.
type Match struct {
	Path       string
	Annotation string
	Values     []string
	// Unless, if set, cancels the match.
	Unless *Match
}

// Metrics locates the subject's own metrics page.
type Metrics struct {
	URL string
	// Guesses are loopback URLs to try in order. They are set only if URL is empty, and then nothing else is.
	Guesses    []string `json:",omitempty"`
	TokenFile  string
	CAFile     string
	ServerName string
	Insecure   bool // do not verify the server's certificate
}

// Tap configures the pass-through proxy.
type Tap struct {
	ListenAddress string
	// Dir receives ca.crt, and is shared with the subject.
	Dir string
	// StateDir keeps the CA's key across restarts, and must be private to stalewatch. If empty, the
	// key is kept in Dir, readable by our user only.
	StateDir string
	// ServiceAccountDir, if set, is where the subject sees its real token and namespace files: Dir
	// then gets symbolic links to them, and can be mounted over the service-account folder.
	ServiceAccountDir string
	HealAfter         time.Duration // 0 is off
	// RelistResumed answers 410 to the watch of a cache whose contents we do not know.
	RelistResumed bool
	Habits        Habits
}

// Hook configures the hook's socket.
type Hook struct {
	Socket string
	// OutOfScope names unhooked informers that need not be judged: by resource, or by the function or
	// package that starts them.
	OutOfScope []string
}

// Canary configures the object that we write and time.
type Canary struct {
	Resource  string // any kubectl spelling
	Namespace string
	Interval  time.Duration
	// Labels let the canary into the subject's selector.
	Labels map[string]string
	// Template is a JSON object with the fields that the kind requires; it may be empty.
	Template []byte
}

// Lease locates the subject's leader election.
type Lease struct {
	// With an empty Name, a sidecar looks in Namespace for a Lease that a pod of its workload holds.
	Namespace, Name string
	// Identity is this replica's name, or the start of it up to "_" or "-". If empty, no verdict is standby.
	Identity string
	// Guessed is true if nobody vouches that the subject uses this Lease, so that it counts only on evidence.
	Guessed bool
	// AnyNamespace is true if the Lease is to be looked for elsewhere while it is not in Namespace.
	AnyNamespace bool `json:",omitempty"`
}

// The kinds of workload.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	BarePod     = "Pod"
)

// Workload locates what runs the subject's pods.
type Workload struct {
	// With an empty Namespace it is looked for in all.
	Kind, Namespace, Name string
	// Guessed is true if the name comes from a profile or from our pod's name. It is then no fault if
	// there is no such workload, or if we may not read it.
	Guessed bool
}

// Definitions configures the following of CRDs.
type Definitions struct {
	Disabled bool
	// Pins are files and folders with the CRD manifests that the subject shipped with.
	Pins []string
	// PollInterval applies without the right to read CRDs.
	PollInterval time.Duration
	// PodNamespace and PodSelector find the subject's pods, whose start times tell of a restart.
	PodNamespace, PodSelector string
}

// Shard is this process's share of the scopes. The zero value has them all.
type Shard struct{ Index, Total int }
