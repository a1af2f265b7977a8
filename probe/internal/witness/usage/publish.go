package usage

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// publishEvery is how old the counts in a snapshot may be. Anything else that is new shows at once.
const publishEvery = time.Second

// publication is what was last put in a snapshot.
type publication struct {
	at    time.Time
	usage *footprint.Usage
	// counts is nil while no request is on record.
	counts  *view.Finding
	missing []view.Example
}

// AddTo adds the usage and its findings to a report. Calls must not overlap.
func (r *Recorder) AddTo(report *witness.Report, now time.Time) {
	p := &r.published
	before := p.usage
	r.mu.Lock()
	refusals := view.NewFinding(view.FindingRefusals, r.refusals)
	refusals.Last = r.refused
	if before == nil || before.Revision != r.revision || now.Sub(p.at) >= publishEvery {
		p.at = now
		p.usage = r.usage(now)
	}
	r.mu.Unlock()

	// Comparing can take a while with thousands of rules, so it is done without the lock, and only after a change.
	if before == nil || before.Revision != p.usage.Revision {
		rights := p.usage.Compare()
		p.counts = countRights(rights, p.usage.Rules != nil)
		p.missing = missingRights(rights)
	}
	refusals.Examples = p.missing
	report.Usage = p.usage
	report.Findings = append(report.Findings, refusals)
	if p.counts != nil {
		report.Findings = append(report.Findings, *p.counts)
	}
}

func missingRights(rights []footprint.Right) []view.Example {
	var examples []view.Example
	for _, right := range rights {
		if right.State == footprint.Missing && len(examples) < view.MaxExamples {
			examples = append(examples, view.Example{Note: right.String()})
		}
	}
	return examples
}

// countRights has no count of unseen rights without the rules, since 0 would claim that there are none.
func countRights(rights []footprint.Right, rulesKnown bool) *view.Finding {
	if rights == nil {
		return nil
	}
	f := &view.Finding{Kind: view.FindingRights}
	for _, state := range footprint.States() {
		if state != footprint.Unseen || rulesKnown {
			f.Add(0, string(state), string(footprint.High))
			f.Add(0, string(state), string(footprint.Normal))
		}
	}
	for _, right := range rights {
		f.Add(1, string(right.State), string(right.Risk))
	}
	return f
}
