// Package discover finds a cluster's controllers from what the cluster already records: managedFields
// say who writes each kind's status, Leases who leads, and RBAC what each may do. It only reads.
package discover

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// FormatVersion is the version of a Cluster's JSON.
const FormatVersion = 1

// Options say where to look.
type Options struct {
	Client *kube.Client
	// Namespaces limits the objects that are sampled. None means all.
	Namespaces []string
	// Profiles are the known controllers, each as the subject that its profile gives.
	Profiles []spec.Subject
	Progress io.Writer
	// TeamLabel, if set, is the label of a workload or a namespace that names a controller's team.
	TeamLabel string
	// Earlier is set by a caller that discovers again and again, at first to an empty Cluster. What it has is
	// kept unless it is proven gone, a kind that may not be read becomes a subject, and advice is left out.
	Earlier *Cluster
}

// Cluster is all that was found.
type Cluster struct {
	FormatVersion int           `json:"formatVersion"`
	Controllers   []*Controller `json:"controllers"` // highest risk first
	// NotJudged are the kinds with objects that no controller can be judged on from outside.
	NotJudged []NotJudged `json:"notJudged"`
	// Warnings say what could not be seen.
	Warnings []string `json:"warnings"`

	began      time.Time
	namespaces []string
	holdings   []holding
	unreadable []*sample
	incomplete bool
}

// IsComplete is false if something could not be seen, so that a controller may have been missed.
func (c *Cluster) IsComplete() bool { return !c.incomplete }

// Controller is one or more field managers that belong together.
type Controller struct {
	Name     string   `json:"name"`
	Team     string   `json:"team,omitempty"`
	Managers []string `json:"managers"`
	Profile  string   `json:"profile,omitempty"`
	Kinds    []Kind   `json:"kinds"`
	// Unanswered is true if nobody has written the status of its kinds, so that it is known only by them.
	Unanswered bool `json:"unanswered,omitempty"`
	// OnlyWatches is true of a workload that may watch across the cluster and has no status on record.
	OnlyWatches bool `json:"onlyWatches,omitempty"`

	Lease    *Link `json:"lease,omitempty"`
	Workload *Link `json:"workload,omitempty"`
	Account  *Link `json:"account,omitempty"`
	// These are a guess if the account or the workload is.
	ReadsSecrets Reach   `json:"readsSecrets"`
	ChangesRBAC  Reach   `json:"changesRBAC"`
	Sidecar      Sidecar `json:"sidecar"`

	Risk Risk `json:"risk"`
	// NextStep is what it takes to judge its cache.
	NextStep string `json:"nextStep"`

	profile *spec.Subject
	// product is the name that its managers share with its API group, if any.
	product string
	// earlierName is the name that it keeps from an earlier discovery, if any.
	earlierName string
	// unattendedSince is set while nothing in the cluster seems to run it.
	unattendedSince time.Time
}

// Kind is a resource whose status a controller writes.
type Kind struct {
	Resource string `json:"resource"`
	// Judged is true if it reports an observed generation. Otherwise Reason says why not.
	Judged bool   `json:"observedGeneration"`
	Reason string `json:"reason,omitempty"`
	// Sampled counts the objects read, and Partial is true if there are more.
	Sampled int  `json:"sampled"`
	Partial bool `json:"partial,omitempty"`
	// Shared is true if another controller is judged on other objects of the kind.
	Shared bool `json:"shared,omitempty"`

	sample *sample
}

// NotJudged is a kind that tells nothing from outside.
type NotJudged struct {
	Resource string `json:"resource"`
	Reason   string `json:"reason"`
}

// Link ties an object to a controller.
type Link struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Guess is true if only names or elimination suggest it. A guess does not enter a config, but
	// for the workload of a controller that has answered nothing.
	Guess    bool   `json:"guess"`
	Evidence string `json:"evidence"`

	// lost is since when discovery no longer finds a link that is kept from an earlier one.
	lost time.Time
	// pages are where a workload's pods probably serve metrics, as URLs on loopback.
	pages []string
}

// Reach is how far a right goes.
type Reach string

// The values of Reach.
const (
	ReachAll     Reach = "all"
	ReachSome    Reach = "some" // in some namespaces, or on some names
	ReachNone    Reach = "none"
	ReachUnknown Reach = "unknown"
)

// Sidecar says whether stalewatch runs in a controller's pods.
type Sidecar string

// The values of Sidecar.
const (
	SidecarYes     Sidecar = "yes"
	SidecarNo      Sidecar = "no"
	SidecarUnknown Sidecar = "unknown"
)

// Risk is the harm that a controller could do on a stale cache.
type Risk string

// The values of Risk.
const (
	RiskHigh    Risk = "high"
	RiskMedium  Risk = "medium"
	RiskUnknown Risk = "unknown"
	RiskLow     Risk = "low"
)

// Find fails only if the API server cannot say what it serves. Any other failure is a warning.
func Find(ctx context.Context, options Options) (*Cluster, error) {
	began := time.Now()
	r := &reader{Options: options}
	served, err := r.resources(ctx)
	if err != nil {
		return nil, err
	}
	held := r.sampleFinalizers(ctx, served)
	samples := r.sampleAll(ctx, slices.Clone(served))
	controllers := slices.DeleteFunc(groupWriters(samples), isPartOfKubernetes)
	assignKinds(controllers, samples, options.Profiles)
	controllers = append(controllers, absentControllers(controllers, samples, options.Profiles)...)
	around := r.surroundings(ctx)
	for _, c := range controllers {
		around.link(c, controllers)
		around.recallWorkload(c, began)
		c.Team = around.teamOf(c)
	}
	controllers = slices.DeleteFunc(controllers, around.isImagined)

	cluster := &Cluster{FormatVersion: FormatVersion, began: began, namespaces: options.Namespaces}
	if earlier := options.Earlier; earlier != nil {
		var seen sighting
		seen, cluster.unreadable = r.sighting(ctx, served, samples, around)
		controllers = seen.carryOver(earlier.Controllers, controllers)
		around.giveNames(controllers)
		around.noteUnattended(controllers, earlier, began)
		cluster.holdings = seen.keptHoldings(earlier.holdings, findHoldings(controllers, slices.Concat(samples, held)), controllers)
	} else {
		controllers = mergeByWorkload(controllers)
		controllers = append(controllers, around.watchers(controllers, options.Namespaces)...)
		around.giveNames(controllers)
		around.noteUnattendedOnce(controllers, began)
		r.advise(ctx, controllers, around)
		cluster.holdings = findHoldings(controllers, slices.Concat(samples, held))
	}
	cluster.Controllers = controllers
	cluster.NotJudged = notJudged(controllers, samples)
	cluster.Warnings = append(r.warnings(), cluster.missingRules()...)
	cluster.incomplete = len(r.unseen) > 0
	return cluster, context.Cause(ctx)
}

// advise gives each controller its risk and its next step, and puts the riskiest first.
func (r *reader) advise(ctx context.Context, controllers []*Controller, around *surroundings) {
	for _, c := range controllers {
		c.Sidecar = r.sidecar(ctx, around.workload(c.Workload))
		c.Risk = c.risk()
		c.NextStep = c.nextStep(around.workload(c.Workload))
	}
	slices.SortFunc(controllers, byRisk)
}

func (c *Controller) risk() Risk {
	reaches := []Reach{c.ReadsSecrets, c.ChangesRBAC}
	switch {
	case slices.Contains(reaches, ReachAll):
		return RiskHigh
	case slices.Contains(reaches, ReachSome):
		return RiskMedium
	case slices.Contains(reaches, ReachUnknown):
		return RiskUnknown
	}
	return RiskLow
}

// byRisk puts first, among equal risks, those that nobody watches and those that can do more.
func byRisk(a, b *Controller) int {
	risks := []Risk{RiskHigh, RiskMedium, RiskUnknown, RiskLow}
	sidecars := []Sidecar{SidecarNo, SidecarUnknown, SidecarYes}
	reaches := []Reach{ReachAll, ReachSome, ReachUnknown, ReachNone}
	return cmp.Or(
		slices.Index(risks, a.Risk)-slices.Index(risks, b.Risk),
		slices.Index(sidecars, a.Sidecar)-slices.Index(sidecars, b.Sidecar),
		slices.Index(reaches, a.ChangesRBAC)-slices.Index(reaches, b.ChangesRBAC),
		len(b.judged())-len(a.judged()),
		cmp.Compare(a.Name, b.Name))
}

func (c *Controller) judged() []Kind {
	return slices.DeleteFunc(slices.Clone(c.Kinds), func(k Kind) bool { return !k.Judged })
}
