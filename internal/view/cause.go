package view

// Cause is the likeliest explanation, from the evidence, of a stale or unknown verdict.
type Cause string

// Causes of a stale verdict. Forbidden, NeverSynced, WatchFailing and VersionRegression explain an
// unknown verdict too, while nothing is provably lacking.
const (
	CauseWatchSilent       Cause = "watch_silent"       // a watch is open, and nothing has come since the change
	CauseEventLost         Cause = "event_lost"         // later changes arrived, and this one did not
	CauseLagging           Cause = "lagging"            // changes arrive, later than the limit
	CauseNotReopened       Cause = "watch_not_reopened" // the watch ended, and no other followed
	CauseWatchFailing      Cause = "watch_failing"      // lists or watches are answered with errors
	CauseForbidden         Cause = "forbidden"          // the subject may not list or watch
	CauseNeverSynced       Cause = "never_synced"       // lists fail or repeat, and reach no watch
	CauseInformerStopped   Cause = "informer_stopped"
	CauseHandlerBlocked    Cause = "handler_blocked"
	CauseVersionRegression Cause = "version_regression" // its view moved backwards, or is ahead of storage
	CauseDefinitionChanged Cause = "definition_changed"
	CauseReconcilerBehind  Cause = "reconciler_behind"
	CauseNobodyReconciled  Cause = "nobody_reconciled" // status is late, and no field manager ties it to the subject
	CauseReconcileFailing  Cause = "reconcile_failing" // the reconcile that the change waits for returns errors
	CauseReconcileHanging  Cause = "reconcile_hanging" // it has not returned
	CauseQueueStarved      Cause = "queue_starved"     // no worker has taken it
	CauseNoLeader          Cause = "no_leader"
	CauseNotReading        Cause = "not_reading"       // the change lies unread in the subject's connection
	CauseDeletionNotSent   Cause = "deletion_not_sent" // a watch from no version sends no earlier deletion
	CauseCacheBehind       Cause = "cache_behind"      // status is late because the subject's cache is
)

// Causes of an unknown verdict.
const (
	CauseStarting              Cause = "starting"               // the first list is still under way
	CauseReferenceBlind        Cause = "reference_blind"        // our shadow is not verified
	CauseReferenceForbidden    Cause = "reference_forbidden"    // stalewatch may not list or watch
	CauseReferenceUnauthorized Cause = "reference_unauthorized" // our own credentials are rejected
	CauseReferenceBehind       Cause = "reference_behind"       // the witness stays ahead of our shadow
	CauseNotServed             Cause = "not_served"             // the resource or its version is not installed
	CauseNoWitness             Cause = "no_witness"             // nothing tells what the subject knows
	CauseWitnessDown           Cause = "witness_down"           // the witness is unreachable or has seen no traffic
	CauseNotWatched            Cause = "not_watched"            // the witness works, and shows no cache of this resource
	CauseUnreadable            Cause = "unreadable"             // the evidence could not be parsed, or came too fast
	CauseResumed               Cause = "resumed_without_list"   // the cache was filled before we were there to see it
	CauseAgeUnknown            Cause = "age_unknown"            // a difference was found, of unknown age
	CauseUnconfirmed           Cause = "unconfirmed"            // no direct read has confirmed the difference yet
	CauseRecovering            Cause = "recovering"             // the API server was away, and the subject gets time to catch up
	CauseNoObservedGeneration  Cause = "no_observed_generation" // the kind does not report one
	CauseOtherManager          Cause = "other_manager"          // the subject's field manager writes no status here
	CauseOpaqueVersions        Cause = "opaque_versions"        // resource versions cannot be ordered
	CauseScopeCap              Cause = "scope_cap"              // more scopes than the cap allows
	CauseNotHooked             Cause = "not_hooked"             // the process has an informer that the hook does not follow
	CauseClientCertificate     Cause = "client_certificate"     // the subject's certificate ends at the tap, so it is anonymous
	CauseMemoryLimit           Cause = "memory_limit"           // the scope was shed, for lack of memory
	CauseJudgeStalled          Cause = "judge_stalled"          // stalewatch itself has stopped judging
	CauseImpossibleGeneration  Cause = "impossible_generation"  // a status claims a generation that its object never had
	CauseDeletionUnanswered    Cause = "deletion_unanswered"    // the subject's finalizer holds an object, and nothing shows that it saw the deletion
	CauseReconcileUnfinished   Cause = "reconcile_unfinished"   // a status says that work goes on, as it would under a hung controller and a waiting one
	CauseFailureUnchanged      Cause = "failure_unchanged"      // a failing object was edited, and failing again would leave its status as it is
	CauseLeaderUnknown         Cause = "leader_unknown"         // the Lease has not been seen to be renewed, or to lapse
	CauseNoSignOfLife          Cause = "no_sign_of_life"        // nothing shows that the subject runs
	CauseNotRunning            Cause = "not_running"            // its workload wants replicas, and has had none ready for the limit
	CauseScaledToZero          Cause = "scaled_to_zero"         // its workload wants none
)

// Causes of an unknown verdict that name a habit of the subject's client. The same traffic fits a cache
// that is right and one that is wrong, and Result.Objects has the objects at risk.
const (
	CauseListBesideWatch  Cause = "list_beside_watch"
	CauseScopesDiffer     Cause = "scopes_differ"
	CauseWatchRestarted   Cause = "watch_restarted"
	CauseInformerClosed   Cause = "informer_closed"
	CauseListedNotWatched Cause = "listed_not_watched"
)

// Causes lists every cause.
func Causes() []Cause {
	return []Cause{
		CauseWatchSilent, CauseEventLost, CauseLagging, CauseNotReopened, CauseWatchFailing, CauseForbidden,
		CauseNeverSynced, CauseInformerStopped, CauseHandlerBlocked, CauseVersionRegression,
		CauseDefinitionChanged, CauseReconcilerBehind, CauseNobodyReconciled, CauseNoLeader, CauseNotReading, CauseDeletionNotSent,
		CauseReconcileFailing, CauseReconcileHanging, CauseQueueStarved,
		CauseStarting, CauseReferenceBlind, CauseReferenceForbidden, CauseReferenceUnauthorized, CauseReferenceBehind, CauseNotServed,
		CauseNoWitness, CauseWitnessDown, CauseNotWatched, CauseUnreadable, CauseResumed, CauseAgeUnknown,
		CauseUnconfirmed, CauseRecovering, CauseNoObservedGeneration, CauseOtherManager,
		CauseOpaqueVersions, CauseScopeCap, CauseMemoryLimit, CauseNotHooked, CauseClientCertificate, CauseJudgeStalled,
		CauseListBesideWatch, CauseScopesDiffer, CauseWatchRestarted, CauseInformerClosed, CauseListedNotWatched,
		CauseCacheBehind, CauseImpossibleGeneration, CauseDeletionUnanswered, CauseReconcileUnfinished, CauseFailureUnchanged,
		CauseLeaderUnknown, CauseNoSignOfLife, CauseNotRunning, CauseScaledToZero,
	}
}

// WatchError is the reason that one of the subject's lists or watches failed.
type WatchError string

// The fixed set of reasons.
const (
	ErrUnauthorized WatchError = "unauthorized"
	ErrForbidden    WatchError = "forbidden"
	ErrNotFound     WatchError = "not_found"
	ErrExpired      WatchError = "expired" // 410: routine, and answered by a relist
	ErrThrottled    WatchError = "throttled"
	ErrServer       WatchError = "server_error"
	ErrNetwork      WatchError = "network"
	ErrOther        WatchError = "other"
)

// WatchErrors lists every reason.
func WatchErrors() []WatchError {
	return []WatchError{
		ErrUnauthorized, ErrForbidden, ErrNotFound, ErrExpired, ErrThrottled, ErrServer, ErrNetwork, ErrOther,
	}
}

// WatchErrorOf classifies an HTTP status code; 0 means that no answer came.
func WatchErrorOf(code int) WatchError {
	switch {
	case code == 0:
		return ErrNetwork
	case code == 401:
		return ErrUnauthorized
	case code == 403:
		return ErrForbidden
	case code == 404:
		return ErrNotFound
	case code == 410:
		return ErrExpired
	case code == 429:
		return ErrThrottled
	case code >= 500:
		return ErrServer
	default:
		return ErrOther
	}
}
