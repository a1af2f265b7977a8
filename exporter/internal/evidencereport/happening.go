package evidencereport

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Happening is a definition change, a heal or a change of settings, as one instance saw it.
type Happening struct {
	Time     time.Time     `json:"time"`
	Type     evidence.Type `json:"type"`
	Cluster  string        `json:"cluster"`
	Instance string        `json:"instance"`
	Subject  string        `json:"subject,omitempty"`
	evidence.View
	Definition *evidence.Definition `json:"definition,omitempty"`
	Config     *evidence.Config     `json:"config,omitempty"`
	Detail     string               `json:"detail"`
}

func happeningOf(r *evidence.Record) Happening {
	h := Happening{Time: r.Time.UTC(), Type: r.Type, Cluster: r.Cluster, Instance: r.Instance, Subject: r.Subject, View: r.View}
	switch {
	case r.Type == evidence.TypeDefinition:
		h.Definition, h.Detail = r.Definition, describeDefinition(r.Definition)
	case r.Type == evidence.TypeHeal:
		h.Detail = "a stale watch was made to relist"
	case r.Config.Applied:
		h.Config, h.Detail = r.Config, "settings applied: "+r.Config.Digest
	default:
		h.Config, h.Detail = r.Config, "settings refused; the old ones stayed in force"
	}
	return h
}

func describeDefinition(d *evidence.Definition) string {
	kinds := view.Strings(d.Kinds)
	if d.Loosening {
		kinds = append(kinds, "LOOSENED")
	}
	parts := []string{strings.Join(kinds, ", ") + " by " + cmp.Or(d.Manager, "an unknown writer")}
	for _, f := range d.Fields {
		parts = append(parts, f.String())
	}
	if d.MoreFields > 0 {
		parts = append(parts, fmt.Sprintf("%d more fields", d.MoreFields))
	}
	if d.WindowMS > 0 {
		parts = append(parts, fmt.Sprintf("reverts a change that stood for %s", Seconds(d.WindowMS)))
	}
	return strings.Join(parts, "; ")
}

func compareHappenings(a, b Happening) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Instance, b.Instance),
		cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.GroupResource(), b.GroupResource()), cmp.Compare(a.Detail, b.Detail))
}
