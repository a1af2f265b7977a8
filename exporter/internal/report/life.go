package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// SignOfLife is when the subject last provably did something.
type SignOfLife struct {
	Source     view.SignSource `json:"source"`
	Time       time.Time       `json:"time"`
	AgeSeconds Seconds         `json:"ageSeconds"`
}

// Workload is the state of what runs the subject's pods.
type Workload struct {
	Kind string `json:"kind"`
	// Name is "namespace/name".
	Name   string `json:"name,omitempty"`
	Wanted int    `json:"wanted"`
	Ready  int    `json:"ready"`
}

var signWording = map[view.SignSource]string{
	view.SignLease:    "its Lease was renewed",
	view.SignMetrics:  "its metrics page answered",
	view.SignWorkload: "a pod of it was ready",
	view.SignWrite:    "it wrote a status",
	view.SignTap:      "it wrote through the tap",
}

func (b builder) addLife(out *Subject, s *view.Subject) {
	if sign := s.LastSign; !sign.Time.IsZero() {
		out.LastSignOfLife = &SignOfLife{Source: sign.Source, Time: view.Stamp(sign.Time), AgeSeconds: secondsOf(max(b.now.Sub(sign.Time), 0))}
	}
	if w := s.Workload; w != nil {
		out.Workload = &Workload{Kind: w.Kind, Name: b.private(w.Key), Wanted: w.Wanted, Ready: w.Ready}
	}
	if b.names {
		out.Hints = s.Hints
	}
}

// LastSign says when the subject last showed that it is alive, and how.
func (s Subject) LastSign() string {
	sign := s.LastSignOfLife
	if sign == nil {
		return "none seen"
	}
	return fmt.Sprintf("%s ago, when %s", sign.AgeSeconds, cmp.Or(signWording[sign.Source], string(sign.Source)))
}

// lastSignCell is LastSign for a table.
func (s Subject) lastSignCell() string {
	if sign := s.LastSignOfLife; sign != nil {
		return fmt.Sprintf("%s ago (%s)", sign.AgeSeconds, sign.Source)
	}
	return "none"
}

// Sentence says how many replicas are ready.
func (w Workload) Sentence() string {
	return fmt.Sprintf("%s%s, with %d of %d ready", w.Kind, after(" ", w.Name), w.Ready, w.Wanted)
}

func (r Resource) isWorkQueues() bool {
	return view.Resource{Group: r.Group, Name: r.Resource} == view.WorkQueues
}
