package status

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// limit is --max-reconcile-lag, in seconds.
const limit = 300

// at is a moment of a test, on the one clock that we and the API server share.
func at(second int) time.Time { return time.Date(2030, 1, 1, 0, 0, second, 0, time.UTC) }

func timestamp(second int) string { return at(second).Format(time.RFC3339) }

// version is one version of an object. Its times are seconds, and its spec and status are the members of a
// JSON object.
type version struct {
	generation int
	apiVersion string
	// edited is when the spec was written, and written when the manager "ours" wrote the status.
	edited, written, deleted int
	spec, status             string
	// owned is what "ours" owns of the status. entries are further managedFields.
	owned, entries string
	metadata       string
}

func (v version) json() []byte {
	entries := []string{fmt.Sprintf(`{"manager":"user","time":%q,"fieldsV1":{"f:spec":{}}}`, timestamp(v.edited))}
	if v.written > 0 {
		entries = append(entries, statusEntry("ours", v.written, v.owned))
	}
	if v.entries != "" {
		entries = append(entries, v.entries)
	}
	metadata := v.metadata
	if v.deleted > 0 {
		metadata += fmt.Sprintf(`,"deletionTimestamp":%q`, timestamp(v.deleted))
	}
	return fmt.Appendf(nil,
		`{"apiVersion":%q,"metadata":{"uid":"u","creationTimestamp":%q,"generation":%d,"managedFields":[%s]%s},"spec":{%s},"status":{%s}}`,
		v.apiVersion, timestamp(0), v.generation, strings.Join(entries, ","), metadata, v.spec, v.status)
}

// time is when the version came to be.
func (v version) time() int { return max(v.edited, v.written, v.deleted) }

func statusEntry(manager string, second int, owned string) string {
	return fmt.Sprintf(`{"manager":%q,"time":%q,"subresource":"status","fieldsV1":{"f:status":{%s}}}`, manager, timestamp(second), owned)
}

// conditions takes each as "Type=Status/Reason". They are about the given generation, or with 0 do not say.
func conditions(generation int, all ...string) string {
	var encoded []string
	for _, c := range all {
		kind, rest, _ := strings.Cut(c, "=")
		status, reason, _ := strings.Cut(rest, "/")
		about := ""
		if generation > 0 {
			about = fmt.Sprintf(`,"observedGeneration":%d`, generation)
		}
		encoded = append(encoded, fmt.Sprintf(`{"type":%q,"status":%q,"reason":%q%s}`, kind, status, reason, about))
	}
	return `"conditions":[` + strings.Join(encoded, ",") + `]`
}

func done(generation, second int) version {
	return version{generation: generation, edited: second, written: second, status: conditions(generation, "Ready=True/Succeeded")}
}

// begun is the status that Flux writes at the start of a reconcile.
func begun(generation int) string {
	return conditions(generation, "Reconciling=True/Progressing", "Ready=Unknown/Progressing")
}

// bed is a scope that a test feeds by hand, in place of a shadow.
type bed struct {
	*scope
	known     knowledge
	deletions map[string]shadow.Deletion
	lags      []time.Duration
}

func newBed(target witness.Target) *bed {
	if target.Scope.Resource == "" {
		target.Scope = kube.Scope{Group: "example.com", Version: "v1", Resource: "widgets"}
	}
	target.Status = true
	target.Resource.Limits = spec.Limits{MaxStaleness: time.Minute, MaxReconcileLag: limit * time.Second}
	b := &bed{deletions: map[string]shadow.Deletion{}}
	sameClock := func(t time.Time) time.Time { return t }
	b.scope = newScope(target, maphash.MakeSeed(), sameClock, func(lag view.Lag) { b.lags = append(b.lags, lag.Duration) })
	return b
}

func with(status spec.Status) witness.Target {
	return witness.Target{Resource: spec.Resource{Status: status}}
}

// list brings the objects "a", "b" and so on.
func (b *bed) list(second int, versions ...version) *bed {
	b.BeginList()
	for i, v := range versions {
		b.Inspect(string(rune('a'+i)), v.json(), ledger.Stamp{Seen: at(second), Slack: time.Minute})
	}
	b.EndList()
	return b
}

// play lists the first version of the object "a", and sends the others as events.
func (b *bed) play(versions ...version) *bed {
	b.list(versions[0].time(), versions[0])
	return b.events("a", versions[1:]...)
}

func (b *bed) events(key string, versions ...version) *bed {
	for _, v := range versions {
		b.Inspect(key, v.json(), ledger.Stamp{Seen: at(v.time())})
	}
	return b
}

func (b *bed) hold(key string, second int, finalizers ...wire.Finalizer) *bed {
	b.deletions[key] = shadow.Deletion{Since: at(second), Finalizers: finalizers}
	return b
}

func (b *bed) summary(second int) summary { return b.summaryAt(at(second)) }

func (b *bed) summaryAt(now time.Time) summary {
	known := b.known
	for manager := range b.writers {
		if b.isSubject(manager, known.programs) {
			known.managers = append(slices.Clone(known.managers), manager)
		}
	}
	return b.summarize(ledger.Query{Now: now}, b.deletions, known)
}

// verdict is "fresh", or else the verdict and its cause. Direct reads are taken to confirm everything.
func (b *bed) verdict(second int) string {
	// An age that is a lower bound is not within the limit at the very instant at which it reaches it.
	sum := b.summaryAt(at(second).Add(-time.Millisecond))
	ruling := judge.Decide(&judge.Case{
		Round: judge.Round{Now: at(second)}, Confirmed: at(second + limit),
		Observation: judge.Observation{
			ID: view.ID{Stage: view.StageReconciled}, Limit: limit * time.Second, Facts: sum.facts, Evidence: sum.evidence,
			Reference: ledger.Trust{Verified: at(second), Limit: time.Minute},
		},
	})
	return strings.TrimSpace(string(ruling.Verdict) + " " + string(ruling.Cause))
}

func (b *bed) failing(second int) uint64 {
	return cmp.Or(b.summary(second).failing, &view.Finding{}).Total()
}

const (
	fresh      = "fresh"
	hanging    = "stale reconcile_hanging"
	late       = "stale nobody_reconciled"
	lateByUs   = "stale reconciler_behind"
	unfinished = "unknown reconcile_unfinished"
	unanswered = "unknown deletion_unanswered"
	unchanged  = "unknown failure_unchanged"
	another    = "unknown other_manager"
	noNumber   = "unknown no_observed_generation"
)
