// Package evidence writes the evidence log, and defines its format. It also posts episodes as
// Kubernetes Events.
package evidence

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Format is the version of the records written. Within one format, fields and record types are
// only ever added.
const Format = 1

// Marker is the key that tells a record from any other line. Its value is the format.
const Marker = "stalewatch_evidence"

// Type says what a record is about.
type Type string

// The types of record.
const (
	TypeStart         Type = "start"
	TypeStop          Type = "stop"
	TypeConfig        Type = "config_change"
	TypeSummary       Type = "summary"
	TypeFinding       Type = "finding"
	TypeUsage         Type = "usage"
	TypeEpisodeStart  Type = Type(view.EpisodeStarted)
	TypeEpisodeUpdate Type = "episode_update"
	TypeEpisodeEnd    Type = Type(view.EpisodeEnded)
	TypeDefinition    Type = Type(view.DefinitionChanged)
	TypeHeal          Type = Type(view.Healed)
)

// Record is one line of the log.
type Record struct {
	Format  int       `json:"stalewatch_evidence"`
	Type    Type      `json:"type"`
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	// ClusterID tells apart the clusters that have one name by default. It is absent if the user gave a name.
	ClusterID string `json:"cluster_id,omitempty"`
	Instance  string `json:"instance"`
	// Run is new for each process. Seq counts from 1 within it, dropped records included.
	Run     string `json:"run"`
	Seq     uint64 `json:"seq"`
	Dropped uint64 `json:"dropped,omitempty"`

	Version string `json:"version,omitempty"`
	Subject string `json:"subject,omitempty"`
	View
	Summary    *Summary    `json:"summary,omitempty"`
	Episode    *Episode    `json:"episode,omitempty"`
	Definition *Definition `json:"definition,omitempty"`
	Finding    *Finding    `json:"finding,omitempty"`
	Usage      *Usage      `json:"usage,omitempty"`
	Config     *Config     `json:"config,omitempty"`
}

// View names one of a subject's views.
type View struct {
	Group    string       `json:"group,omitempty"`
	Resource string       `json:"resource,omitempty"`
	Stage    view.Stage   `json:"stage,omitempty"`
	Witness  view.Witness `json:"witness,omitempty"`
}

func viewOf(id view.ID) View {
	return View{Group: id.Resource.Group, Resource: id.Resource.Name, Stage: id.Stage, Witness: id.Witness}
}

// GroupResource spells the resource as kubectl does.
func (v View) GroupResource() string { return view.Resource{Group: v.Group, Name: v.Resource}.String() }

// Summary covers the time from From until its record's Time.
type Summary struct {
	From  time.Time   `json:"from"`
	Views []Coverage  `json:"views"`
	Gaps  []GapPeriod `json:"gaps,omitempty"`
}

// Coverage is what was known of one view during a summary. Time outside its spans was not judged.
type Coverage struct {
	View
	LimitMS int64  `json:"limit_ms"`
	Spans   []Span `json:"spans"`
	Lags
	// These count what has been overdue, and had not been seen to arrive by the summary's end.
	PendingChanges   uint64 `json:"pending_changes,omitempty"`
	PendingDeletions uint64 `json:"pending_deletions,omitempty"`
}

// Lags counts what reached a stage. Deletions are not among Changes. Each worst lag includes the
// age of what was still pending.
type Lags struct {
	Changes            uint64 `json:"changes,omitempty"`
	WorstLagMS         int64  `json:"worst_lag_ms,omitempty"`
	Deletions          uint64 `json:"deletions,omitempty"`
	WorstDeletionLagMS int64  `json:"worst_deletion_lag_ms,omitempty"`
	// These count what stopped being overdue without being seen to arrive. They are not among the above.
	UnfinishedChanges   uint64 `json:"unfinished_changes,omitempty"`
	UnfinishedDeletions uint64 `json:"unfinished_deletions,omitempty"`
}

// Episode is a view.Episode on record.
type Episode struct {
	view.Episode
	LimitMS int64    `json:"limit_ms"`
	PeakMS  int64    `json:"peak_ms"`
	Objects []Object `json:"objects,omitempty"`
	BlastRadius
}

// Object is a divergent object. It is logged only on request.
type Object struct {
	Key    string      `json:"key"`
	Reason view.Reason `json:"reason"`
}

// Definition is a view.DefinitionChange on record.
type Definition struct {
	view.DefinitionChange
	WindowMS   int64 `json:"window_ms,omitempty"`
	MoreFields int   `json:"more_fields,omitempty"`
}

// Config is an attempt to load settings. A refused one has no digest.
type Config struct {
	Applied  bool   `json:"applied"`
	Digest   string `json:"digest,omitempty"`
	Subjects int    `json:"subjects,omitempty"`
}
