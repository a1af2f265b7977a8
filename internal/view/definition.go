package view

import "time"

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
	Version   string // the API version whose schema changed; empty for the definition as a whole
	Path      string // such as "spec.replicas"
	What      string // such as "maximum removed"; it quotes no default, enum value or rule
	Loosening bool   // the new definition admits something that the old one refused
}

// DefinitionChange is one write that changed a definition materially.
type DefinitionChange struct {
	Time    time.Time
	Kinds   []ChangeKind
	Manager string        // the field manager that wrote it; empty if unknown
	Fields  []FieldChange // capped
	// MoreFields counts the differences that the cap left out.
	MoreFields int
	Loosening  bool
	// Window is set on a change that reverts earlier ones: it is how long they stood.
	Window time.Duration
}

// Definition is the state of a custom resource's definition, as it concerns one subject.
type Definition struct {
	Source DefinitionSource
	// Up is false while the definition cannot be read.
	Up bool
	// DriftKnown is false where we cannot tell whether the subject has followed a change. Drift then
	// means nothing, and Detail says why.
	DriftKnown bool
	// Drift is the age of the oldest material change that was neither reverted nor followed by the
	// subject restarting or receiving it.
	Drift  time.Duration
	Detail string
	// Loosened is true while the definition is looser than the one that the subject last followed,
	// or than its pin.
	Loosened bool
	// Pinned is true if a manifest was given to compare with; PinDrift lists the differences, capped.
	Pinned   bool
	PinDrift []FieldChange
	// MorePinDrift counts the differences from the pin that the cap left out.
	MorePinDrift int

	Changes    map[ChangeKind]uint64
	Loosenings uint64
	Recent     []DefinitionChange // newest last, capped
}
