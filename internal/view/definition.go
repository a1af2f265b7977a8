package view

import (
	"strings"
	"time"
)

// ChangeKind is the class of a material change to a definition.
type ChangeKind string

// The classes of change.
const (
	ChangeSchema     ChangeKind = "schema"
	ChangeVersions   ChangeKind = "versions"
	ChangeConversion ChangeKind = "conversion"
	ChangeDeleted    ChangeKind = "deleted"
	ChangeRecreated  ChangeKind = "recreated"
)

// ChangeKinds lists every class of change.
func ChangeKinds() []ChangeKind {
	return []ChangeKind{ChangeSchema, ChangeVersions, ChangeConversion, ChangeDeleted, ChangeRecreated}
}

// DefinitionSource is where definitions are read from.
type DefinitionSource string

// The sources. OpenAPI shows neither conversion, nor the writer, nor a change undone between polls.
const (
	SourceCRD     DefinitionSource = "crd"
	SourceOpenAPI DefinitionSource = "openapi"
)

// FieldChange is one material difference between two definitions.
type FieldChange struct {
	// Version is the API version whose schema changed. It is empty for the definition as a whole.
	Version   string `json:"version,omitempty"`
	Path      string `json:"path"`      // such as "spec.replicas"
	What      string `json:"what"`      // such as "maximum removed"; it quotes no default, enum value or rule
	Loosening bool   `json:"loosening"` // the new definition admits something that the old one refused
	// DirectionUnknown marks a rewritten rule or pattern, which may be stricter or laxer.
	DirectionUnknown bool `json:"directionUnknown,omitempty"`
}

func (f FieldChange) String() string {
	what := f.What
	if f.DirectionUnknown {
		what += " (direction unknown: it may be stricter or laxer)"
	}
	if place := strings.TrimSpace(f.Version + " " + f.Path); place != "" {
		return place + ": " + what
	}
	return what
}

// DefinitionChange is one write that changed a definition materially. The report and the evidence log
// embed it, and add in their own spelling the fields that are left out here.
type DefinitionChange struct {
	Time      time.Time     `json:"-"`
	Kinds     []ChangeKind  `json:"kinds"`
	Manager   string        `json:"manager,omitempty"` // the field manager that wrote it; empty if unknown
	Loosening bool          `json:"loosening"`
	Fields    []FieldChange `json:"fields,omitempty"` // capped
	// MoreFields counts the differences that the cap left out.
	MoreFields int `json:"-"`
	// Window is set on a change that reverts earlier ones: it is how long they stood.
	Window time.Duration `json:"-"`
}

// Definition is the state of a custom resource's definition, as it concerns one subject.
type Definition struct {
	Source DefinitionSource `json:"source"`
	// Up is false while the definition cannot be read.
	Up bool `json:"up"`
	// DriftKnown is false where we cannot tell whether the subject has followed a change. Drift then
	// means nothing, and Detail says why.
	DriftKnown bool `json:"-"`
	// Drift is the age of the oldest material change that was neither reverted nor followed by the
	// subject restarting or receiving it.
	Drift  time.Duration `json:"-"`
	Detail string        `json:"detail,omitempty"`
	// Loosened is true while the definition is looser than the one that the subject last followed,
	// or than its pin.
	Loosened bool `json:"loosened"`
	// LoosenedBy has the changes whose loosening still stands, and DriftFrom those that the drift consists
	// of. Both are capped, and oldest first. A change from before stalewatch started is in neither.
	LoosenedBy []DefinitionChange `json:"-"`
	DriftFrom  []DefinitionChange `json:"-"`
	// Pinned is true if a manifest was given to compare with; PinDrift lists the differences, capped.
	Pinned   bool          `json:"pinned"`
	PinDrift []FieldChange `json:"pinDrift,omitempty"`
	// MorePinDrift counts the differences from the pin that the cap left out.
	MorePinDrift int `json:"morePinDrift,omitempty"`

	Changes    map[ChangeKind]uint64 `json:"-"`
	Loosenings uint64                `json:"-"`
	Recent     []DefinitionChange    `json:"-"` // newest last, capped
}
