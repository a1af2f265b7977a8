package view

// FindingAPIWarnings counts the API server's warnings to the subject.
const FindingAPIWarnings FindingKind = "api_warnings_total"

// WarningKind says what the API server warned of.
type WarningKind string

// The kinds of warning.
const (
	WarningUnknownField WarningKind = "unknown_field" // it stored a write without a field that its schema lacks
	WarningDeprecated   WarningKind = "deprecated"
	WarningOther        WarningKind = "other"
)

// WarningKinds lists every kind of warning.
func WarningKinds() []WarningKind {
	return []WarningKind{WarningUnknownField, WarningDeprecated, WarningOther}
}
