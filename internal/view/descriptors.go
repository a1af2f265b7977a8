package view

import "strings"

// FindingKind names a kind of finding. It is also its metric's name after "stalewatch_": a counter if
// it ends in "_total", and a gauge otherwise.
type FindingKind string

// The kinds of finding. Each has a row in descriptors.
const (
	FindingWatchErrors    FindingKind = "watch_errors_total"
	FindingRelists        FindingKind = "relists_total"
	FindingRegressions    FindingKind = "version_regressions_total"
	FindingHeals          FindingKind = "heals_total"
	FindingHealingStopped FindingKind = "healing_stopped"
	FindingAddressWrites  FindingKind = "tap_address_writes_total"
	FindingDangling       FindingKind = "dangling_informers"
	FindingUnwatched      FindingKind = "listed_unwatched_scopes"
	FindingContested      FindingKind = "contested_objects"
	FindingBursts         FindingKind = "contested_burst_objects"
	FindingFightsSkipped  FindingKind = "fight_changes_skipped_total"
	FindingRights         FindingKind = "rights"
	FindingRefusals       FindingKind = "rights_refusals_total"

	FindingFailingObjects FindingKind = "failing_objects"
	FindingStuckDeletions FindingKind = "stuck_deletions"
)

// Descriptor says how the metrics, the report, the status page, check and the evidence log show one
// kind of finding.
type Descriptor struct {
	Kind FindingKind
	// Help is the metric's help text.
	Help string
	// Stable marks a metric that has been released, and whose name and labels stay.
	Stable bool
	// PerSubject leaves the labels "group" and "resource" off the metric.
	PerSubject bool
	// Labels are the finding's own labels, at most as many as the type Labels holds.
	Labels []Label
	// Noun is what one count is, as in "3 dangling informers". Its plural must end in a plain "s".
	Noun string
	// WarningNoun, if set, is a closer name for the counts that are a warning.
	WarningNoun string
	// Advice says what to do, and then why, in a sentence or two.
	Advice string
	// Warning makes a count above zero a warning: someone should act on it.
	Warning bool
	// Logged puts the finding in the evidence log whenever its counts change.
	Logged bool
}

// Label is one of a finding's own labels.
type Label struct {
	Name string
	// Values are exported from the start, as 0, so that an alert sees the first rise. Without them, a
	// series appears with its first count.
	Values []string
	// Harmful, if set, leaves the counts with any other value out of Descriptor.Warning.
	Harmful string
	// Harmless, if set, leaves the counts with this value out of Descriptor.Warning.
	Harmless string
	// Advice adds to Descriptor.Advice once the count with a value is above zero.
	Advice map[string]string
}

const duplicatesCure = "Have it give them fixed names, wait until it sees its own creates (expectations), count them with a live read, " +
	"or set controller-runtime's EnableReadYourWritesConsistency."

var descriptors = []Descriptor{
	{
		Kind: FindingWatchErrors, Stable: true, Logged: true,
		Help:   "The subject's failed lists and watches.",
		Labels: []Label{{Name: "reason", Values: Strings(WatchErrors())}},
		Noun:   "failed list or watch request",
	},
	{
		Kind: FindingRelists, Stable: true,
		Help: "Full lists that the subject made after its first.",
		Noun: "relist",
	},
	{
		Kind: FindingRegressions, Stable: true, Logged: true,
		Help: "Times that the subject's view moved backwards.",
		Noun: "version regression",
	},
	{
		// Each heal has an evidence record of its own.
		Kind: FindingHeals, Stable: true,
		Help: "Relists that the tap forced on the subject.",
		Noun: "forced relist",
	},
	{
		Kind: FindingHealingStopped, PerSubject: true, Warning: true, Logged: true,
		Help: "1 once the subject has exited within 30 s of a relist that the tap forced. The tap then forces no more.",
		Noun: "post-heal exit",
		Advice: "The controller exited just after the tap made it relist, so the tap has stopped healing. " +
			"Look in its log for a panic on a tombstone (DeletedFinalStateUnknown), which any relist can bring.",
	},
	{
		Kind: FindingAddressWrites, PerSubject: true, Warning: true, Logged: true,
		Help: "Accepted writes in which the subject put the tap's loopback address into an object.",
		Noun: "tap-address write",
		Advice: "The controller hands on the tap's address as the API server's, and no other pod can reach it. " +
			"Turn the tap off for this controller, restart it, and check that it repairs these objects.",
	},
	{
		Kind: FindingDangling, Stable: true, Warning: true, Logged: true,
		Help: "Informers that still watch, or hold objects of, something no longer served.",
		Noun: "dangling informer",
		Advice: "Serve that resource or version again, or upgrade the controller so that it does not need it. " +
			"Restart it only after that, since it may not start without it.",
	},
	{
		Kind: FindingFailingObjects, Warning: true, Logged: true,
		Help:   "Objects whose last reconcile is known to have failed.",
		Noun:   "failing object",
		Advice: "Read these objects' status and events, or the controller's log, for the error. The controller has tried them and failed, so it is not behind on them.",
	},
	{
		Kind: FindingStuckDeletions, Warning: true, Logged: true,
		Help: "Objects that the subject's finalizer has held for longer than --max-reconcile-lag.",
		Noun: "stuck deletion",
		Advice: "Read these objects' status and events, or the controller's log, to see why it has not removed its finalizer. " +
			"Removing a finalizer by hand skips the clean-up that it stands for.",
	},
	{
		Kind:   FindingCacheReads,
		Help:   "Reads of the subject's cache. A list of one namespace is a list.",
		Labels: []Label{{Name: "kind", Values: []string{"get", "list", "index"}}},
		Noun:   "cache read",
	},
	{
		Kind: FindingScannedObjects,
		Help: "Objects that the subject's cached lists and index look-ups walked.",
		Noun: "scanned object",
	},
	{
		// The divergence behind it is what alerts.
		Kind: FindingStaleReads, Warning: true, Logged: true,
		Help:   "Cache reads that returned, or failed to find, an object that had been divergent for the grace period.",
		Noun:   "stale read",
		Advice: "The controller read these objects from its cache while it lacked a change to them. Check what it did with them.",
	},
	{
		Kind: FindingReadInformers, Logged: true,
		Help: "Informers that a cached read started, and that have no event handler.",
		Noun: "read-started informer",
	},
	{
		Kind: FindingUnwatched, Logged: true,
		Help:   "Scopes that the subject lists again and again, and never watches. Absent if there are none.",
		Noun:   "listed but unwatched scope",
		Advice: "If the controller keeps what it lists, that cache is not judged. Say what its lists are for with --tap.plain-lists.",
	},
	{
		Kind: FindingContested, Warning: true, Logged: true,
		Help: "Objects in which one field went back and forth between managers or values, or that were deleted and made again, three times within the churn window.",
		Noun: "contested object",
		Advice: "Give the field, or the object, to one of the writers that keep undoing each other. " +
			"Take it out of the other's manifest or template, or tell the other to ignore it. Forcing the apply only speeds the fight up.",
	},
	{
		Kind: FindingBursts,
		Help: "Contested objects whose changes of hands all lie within a fifth of the churn window. They raise no alert.",
		Noun: "briefly contested object",
	},
	{
		Kind: FindingFightsSkipped, PerSubject: true,
		Help: "Changes of ownership that this process did not examine for fights, mostly for lack of memory.",
		Noun: "unexamined ownership change",
	},
	{
		// The log has the usage that these counts come from.
		Kind: FindingRights, PerSubject: true,
		Help:   "The subject's verb-resource pairs: used, needed, unseen (granted, and not seen in use) or missing.",
		Labels: []Label{{Name: "state"}, {Name: "risk"}},
		Noun:   "right",
	},
	{
		Kind: FindingRefusals, PerSubject: true, Warning: true, Logged: true,
		Help:   "The subject's requests that were refused for want of a right.",
		Noun:   "refused request",
		Advice: "See with stalewatch footprint which right the controller lacks, and grant it if it should have it.",
	},
	{
		Kind:   FindingRequests,
		Help:   "The subject's requests, by RBAC verb and result: ok, noop, conflict, denied or failed.",
		Labels: []Label{{Name: "verb"}, {Name: "result"}},
		Noun:   "request",
	},
	{
		Kind: FindingStaleWrites, Warning: true, Logged: true,
		Help: "Writes that the subject made while it lacked a change older than the grace period, and children that it made twice.",
		Labels: []Label{{
			Name: "kind", Values: Strings(WriteKinds()), Harmless: string(WriteRefused),
			Advice: map[string]string{
				string(WriteOverwrote):  "Have it send the resourceVersion with each patch or delete (an optimistic lock), so that one from an old copy is refused.",
				string(WriteDuplicated): "It counts children in a cache that lacks those it has just made. " + duplicatesCure,
			},
		}},
		Noun:   "stale write",
		Advice: "Check each of these objects, unless the write was refused. The controller wrote while it lacked a change, and a restart undoes none of it.",
	},
	{
		Kind: FindingSuspectedDuplicates, Warning: true, Logged: true,
		Help: "Children that the subject may have made twice because its cache was late. It may also have wanted them, so they raise no alert.",
		Noun: "suspected duplicate",
		Advice: "The controller made more children while its cache lacked the earlier ones. Check how many their owner wanted: " +
			"if these were too many, delete any that remain and change the controller. " + duplicatesCure,
	},
	{
		Kind:   FindingRacingWrites,
		Help:   "Writes that the subject made while it lacked a change within the grace period, which is normal.",
		Labels: []Label{{Name: "kind", Values: Strings(RacingKinds())}},
		Noun:   "racing write",
	},
	{
		Kind: FindingLooping, Warning: true, Logged: true,
		Help:   "Objects that the subject has kept changing in answer to its own changes, or failing on from one version, for a whole window.",
		Noun:   "looping object",
		Advice: "If each change prompts the next, find the field that differs every time, such as a timestamp. If a timer leaves the controller no rest, slow it down. If each is refused, restart the controller.",
	},
	{
		Kind: FindingAPIWarnings, Warning: true, Logged: true,
		Help:   "The API server's warnings to the subject: unknown_field (it stored a write without a field), deprecated or other.",
		Labels: []Label{{Name: "kind", Values: Strings(WarningKinds()), Harmful: string(WarningUnknownField)}},
		Noun:   "API warning", WarningNoun: "dropped field",
		Advice: "Apply the CRD that the controller was released with. The API server drops fields that the installed schema lacks, " +
			"so their data is lost. Helm does not upgrade a chart's crds folder.",
	},
	{
		Kind: FindingSkippedRequests, PerSubject: true, Logged: true,
		Help:   "Requests that passed the tap without being judged in full.",
		Labels: []Label{{Name: "reason", Values: Strings(SkipReasons())}},
		Noun:   "skipped request",
	},
}

// Descriptors lists every kind of finding. Callers must not change it.
func Descriptors() []Descriptor { return descriptors }

// Descriptor describes the kind. One from a newer release gets its own name as its noun.
func (k FindingKind) Descriptor() Descriptor {
	for _, d := range descriptors {
		if d.Kind == k {
			return d
		}
	}
	return Descriptor{Kind: k, Noun: string(k)}
}

// IsCounter tells a counter from a gauge.
func (k FindingKind) IsCounter() bool { return strings.HasSuffix(string(k), "_total") }

// WarnsOf reports whether a count under these labels is a warning.
func (d Descriptor) WarnsOf(labels Labels) bool {
	for i, label := range d.Labels {
		if label.Harmless != "" && labels[i] == label.Harmless {
			return false
		}
		if label.Harmful != "" && labels[i] != label.Harmful {
			return false
		}
	}
	return d.Warning
}

// ZeroCounts has a 0 for every combination of the labels' Values.
func (d Descriptor) ZeroCounts() map[Labels]uint64 {
	counts := map[Labels]uint64{{}: 0}
	for i, label := range d.Labels {
		next := map[Labels]uint64{}
		for labels := range counts {
			for _, value := range label.Values {
				labels[i] = value
				next[labels] = 0
			}
		}
		counts = next
	}
	return counts
}

// Strings converts a list of named values, such as WatchErrors, for use as Label.Values.
func Strings[T ~string](values []T) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}
