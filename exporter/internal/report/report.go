// Package report answers the person who was paged: which objects, since when, why, and what to do.
// Its types are the JSON of /api/v1/report. Within a format version, fields are only added.
package report

import (
	"io"
	"time"

	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// FormatVersion is the version of the report's JSON.
const FormatVersion = 1

// Report is everything known at one moment, worst first at every level.
type Report struct {
	FormatVersion int       `json:"formatVersion"`
	GeneratedAt   time.Time `json:"generatedAt"`
	// RunningSince bounds what Episodes can know of.
	RunningSince time.Time    `json:"runningSince"`
	Verdict      view.Verdict `json:"verdict"`
	// ObjectNames is false if names, and all text that could hold one, were left out.
	ObjectNames bool `json:"objectNames"`
	// APIServerAway is true while stalewatch can verify nothing, because the API server fails or does not answer.
	APIServerAway bool `json:"apiServerAway,omitempty"`
	// Address is the URL at which the reader reached us, for commands. It is the reader's own text, so quote it.
	Address string `json:"-"`
	// Pod is "namespace/name" of the pod that made the report, if that is known and may be shown.
	Pod      string    `json:"pod,omitempty"`
	Subjects []Subject `json:"subjects"`
	Episodes []Episode `json:"episodes"` // newest first
}

// WriteJSON writes the report as JSON that is also safe to print.
func (r *Report) WriteJSON(w io.Writer) error { return printable.WriteJSON(w, r) }

// Subject is one controller.
type Subject struct {
	Name           string         `json:"name"`
	Local          bool           `json:"local"`
	Verdict        view.Verdict   `json:"verdict"`
	Coverage       Coverage       `json:"coverage"`
	Witnesses      []Witness      `json:"witnesses"`
	Leader         *Leader        `json:"leader,omitempty"`
	Workload       *Workload      `json:"workload,omitempty"`
	LastSignOfLife *SignOfLife    `json:"lastSignOfLife,omitempty"`
	Hints          []string       `json:"hints,omitempty"`
	Gaps           []ExplainedGap `json:"gaps,omitempty"`
	Problems       []string       `json:"problems,omitempty"`
	ScopesDropped  int            `json:"scopesDropped,omitempty"`
	// NextStep is set for a subject that is unknown because it has no resources, or a gap.
	NextStep    string       `json:"nextStep,omitempty"`
	Resources   []Resource   `json:"resources"`
	Footprint   *Footprint   `json:"footprint,omitempty"`
	Findings    []Finding    `json:"findings,omitempty"`
	StaleWrites []StaleWrite `json:"staleWrites,omitempty"` // newest first
}

// Coverage counts a subject's resources, and those of them with a verdict other than unknown at a
// cache stage and at the reconciled stage.
type Coverage struct {
	Resources int `json:"resources"`
	Cache     int `json:"cache"`
	Status    int `json:"status"`
	// MayWatch is what the account may watch and nothing judges, where the hook cannot name all that is watched.
	MayWatch []string `json:"mayWatch,omitempty"`
	// NotJudged names the resources that only the account's rights point to, and that no witness can judge.
	NotJudged []string `json:"notJudged,omitempty"`
	// ListedNotWatched names the resources that are listed again and again, and never watched.
	ListedNotWatched []string `json:"listedNotWatched,omitempty"`
}

// Witness says whether a witness works.
type Witness struct {
	Witness view.Witness `json:"witness"`
	Up      bool         `json:"up"`
	Detail  string       `json:"detail,omitempty"`
}

// Leader is the state of the subject's leader election.
type Leader struct {
	Lease   string `json:"lease,omitempty"`
	Known   bool   `json:"known"`
	Holder  string `json:"holder,omitempty"`
	Live    bool   `json:"live"`
	Standby bool   `json:"standby"`
}

// Resource is one resource of one subject.
type Resource struct {
	Group      string       `json:"group"`
	Resource   string       `json:"resource"`
	Verdict    view.Verdict `json:"verdict"`
	Shadow     Shadow       `json:"shadow"`
	Traffic    *Traffic     `json:"traffic,omitempty"`
	Reads      *Reads       `json:"reads,omitempty"`
	Definition *Definition  `json:"definition,omitempty"`
	Fights     []Fight      `json:"fights,omitempty"`
	Views      []View       `json:"views"`
}

// Shadow describes the reference.
type Shadow struct {
	Up           bool      `json:"up"`
	Objects      int       `json:"objects"`
	LastVerified time.Time `json:"lastVerified,omitzero"`
	Detail       string    `json:"detail,omitempty"`
}

// Traffic counts the subject's own lists and watches.
type Traffic struct {
	WatchErrors        map[string]uint64 `json:"watchErrors,omitempty"`
	Relists            uint64            `json:"relists"`
	VersionRegressions uint64            `json:"versionRegressions"`
	Heals              uint64            `json:"heals"`
	DanglingInformers  uint64            `json:"danglingInformers"`
}

// Definition is the state of a custom resource's definition.
type Definition struct {
	view.Definition
	DriftSeconds *Seconds `json:"driftSeconds,omitempty"`
	Changes      []Change `json:"changes,omitempty"` // newest first
	// LoosenedBy has the changes whose loosening still stands, and DriftFrom those that the drift consists of.
	LoosenedBy []Change `json:"loosenedBy,omitempty"`
	DriftFrom  []Change `json:"driftFrom,omitempty"`
}

// Change is one material change to a definition.
type Change struct {
	Time time.Time `json:"time"`
	view.DefinitionChange
	WindowSeconds Seconds `json:"windowSeconds,omitempty"`
	MoreFields    int     `json:"moreFields,omitempty"`
}

// View is the verdict on one stage by one witness. What was not measured is absent.
type View struct {
	Stage            view.Stage          `json:"stage"`
	Witness          view.Witness        `json:"witness"`
	Verdict          view.Verdict        `json:"verdict"`
	Cause            view.Cause          `json:"cause,omitempty"`
	Explanation      string              `json:"explanation,omitempty"`
	Detail           string              `json:"detail,omitempty"`
	Remedy           string              `json:"remedy,omitempty"`   // if stale
	NextStep         string              `json:"nextStep,omitempty"` // if unknown
	Since            time.Time           `json:"since,omitzero"`
	AsOf             time.Time           `json:"asOf,omitzero"`
	LimitSeconds     Seconds             `json:"limitSeconds"`
	StalenessSeconds *Seconds            `json:"stalenessSeconds,omitempty"`
	StalenessAtLeast bool                `json:"stalenessAtLeast,omitempty"`
	Divergent        map[view.Reason]int `json:"divergent,omitempty"`
	Exempt           int                 `json:"exempt,omitempty"`
	Scopes           []string            `json:"scopes,omitempty"`
	Objects          []Object            `json:"objects,omitempty"` // as view.Sample picks them
}

// Object is one divergent object. With the status witness its versions are generations.
type Object struct {
	Namespace        string      `json:"namespace,omitempty"`
	Name             string      `json:"name,omitempty"`
	Reason           view.Reason `json:"reason"`
	ReferenceVersion string      `json:"referenceVersion,omitempty"`
	HeldVersion      string      `json:"heldVersion,omitempty"`
	AgeSeconds       Seconds     `json:"ageSeconds"`
	AgeAtLeast       bool        `json:"ageAtLeast,omitempty"`
}

// Episode is one stretch of time during which a view was stale.
type Episode struct {
	Subject  string       `json:"subject"`
	Group    string       `json:"group"`
	Resource string       `json:"resource"`
	Stage    view.Stage   `json:"stage"`
	Witness  view.Witness `json:"witness"`
	view.Episode
	// CaughtUp is when the view was next seen fresh, if that was not its outcome.
	CaughtUp    time.Time `json:"caughtUp,omitzero"`
	PeakSeconds Seconds   `json:"peakSeconds"`
	Objects     []Object  `json:"objects,omitempty"`
	BlastRadius
}
