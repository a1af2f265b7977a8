package report

import (
	"math"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Fight is one contested object. Namespace, Name, Fields and Managers are left out where object names are.
type Fight struct {
	Namespace        string   `json:"namespace,omitempty"`
	Name             string   `json:"name,omitempty"`
	Fields           []string `json:"fields,omitempty"`
	Managers         []string `json:"managers"`
	ChangesPerMinute float64  `json:"changesPerMinute"`
	// Since and Last are the times of its first and last change. Ended is true if it has gone quiet.
	Since time.Time `json:"since,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	Ended bool      `json:"ended,omitempty"`
}

func (b builder) fights(r view.ResourceState) []Fight {
	var fights []Fight
	for _, f := range r.Findings {
		if f.Kind == view.FindingContested {
			fights = append(fights, convert(f.Examples, b.fight)...)
		}
	}
	return fights
}

func (b builder) fight(e view.Example) Fight {
	fight := Fight{
		Managers: []string{}, ChangesPerMinute: math.Round(e.PerMinute*10) / 10,
		Since: view.Stamp(e.Since), Last: view.Stamp(e.Time), Ended: e.Ended,
	}
	if b.names {
		fight.Namespace, fight.Name = kube.SplitKey(e.Key)
		fight.Fields = e.Fields
		fight.Managers = append(fight.Managers, e.Managers...)
	}
	return fight
}
