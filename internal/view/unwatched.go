package view

// FindingUnwatched counts the scopes that the subject lists again and again, and never watches.
const FindingUnwatched FindingKind = "listed_unwatched_scopes"
