package report

import "github.com/stalewatch/stalewatch/internal/view"

// advice is what we tell someone who was paged. The explanation says what is wrong, and then the likeliest
// reason. The action starts with the next step, and leaves the rarer cases to the end.
type advice struct{ explanation, action string }

const nothingJudged = "Name what the controller watches with --resource or --profile. " +
	"If you have, check that it is installed and that the API server can be reached."

var (
	adviceAPIServerAway = advice{
		"Most likely the API server is down, or out of reach from here. The controllers are probably cut off too, and no new staleness can be found.",
		"Check the API server and the network path to it. Do not restart a controller until it is back. stalewatch recovers by itself.",
	}
	adviceStatusDown = advice{
		"stalewatch cannot read the objects whose status it judges.",
		"Follow the next step for the views that are unknown.",
	}
	adviceLoosened = advice{
		"It admits values that the controller expects the API server to refuse.",
		"If nobody approved that, restore the definition and review the objects written since.",
	}
	adviceDrift = advice{
		"The controller has neither restarted nor received the change.",
		"Restart the controller, at a release that fits the change. If nobody meant to make the change, revert it instead.",
	}
	advicePinDrift = advice{
		"The controller was shipped with another definition than the cluster has.",
		"Apply the pinned manifest. If the cluster is right, update the pin.",
	}
)

// healingHint ends a remedy, unless a heal has made the subject exit.
const healingHint = " With the tap, --tap.heal-after cures this without a restart."

var adviceByCause = map[view.Cause]advice{
	view.CauseWatchSilent: {
		"The controller has heard nothing since the change. Most likely its watch is on a dead connection.",
		"Restart the controller, so that it lists again. If this recurs, look for a load balancer or proxy that keeps dead connections open." + healingHint,
	},
	view.CauseEventLost: {
		"The controller missed this change, although later ones reached it.",
		"Restart the controller, since only a new list repairs its cache. If several controllers lack the same change, restart the API server that they share.",
	},
	view.CauseLagging: {
		"Changes arrive later than the limit. Most likely the controller is short of CPU, or the API server is overloaded.",
		"Check the controller for CPU throttling, and then the API server's load. Do not restart the controller: that adds a full list, and seldom helps.",
	},
	view.CauseNotReopened: {
		"The controller's watch ended, and it has opened no other.",
		"Restart the controller. Then report the bug: its client must watch again whenever a watch ends, and list again after a 410.",
	},
	view.CauseWatchFailing: {
		"The API server answers the controller's lists or watches with errors.",
		"Read the error in the controller's log. For a custom resource, check first that its conversion webhook runs.",
	},
	view.CauseForbidden: {
		"The API server refuses to let the controller list or watch this resource.",
		"Grant its service account list and watch, or renew its credentials if they have expired. Check with: kubectl auth can-i watch RESOURCE --as=system:serviceaccount:NAMESPACE:NAME",
	},
	view.CauseNeverSynced: {
		"The controller has never finished filling this cache. Most likely it cannot decode one object, or a conversion webhook is down.",
		"Find the error in the controller's log, and repair that object or webhook. A restart alone will not help.",
	},
	view.CauseNotReading: {
		"The change was sent to the controller, which has not read it. The process is frozen, or the code that reads the watch is blocked.",
		"Check whether the process is stopped or starved of CPU. If it is neither, take a stack dump to see where it waits, and then restart it.",
	},
	view.CauseDeletionNotSent: {
		"These objects were deleted between two of the controller's watches. It starts each watch from no version, so it is never told of such a deletion.",
		"Remove what the controller made from these objects, and replace its pod. To cure it for good, its client must list first, or resume from a version. If it empties its cache before each watch, set --tap.bare-watches=clear.",
	},
	view.CauseInformerStopped: {
		"The controller stopped this informer, and still holds its cache. Most likely a context was cancelled too early.",
		"Restart the controller, and then find that context in its code. If it stops informers on purpose, set --stops-informers.",
	},
	view.CauseHandlerBlocked: {
		"The change is in the controller's cache, but one of its event handlers is stuck or too slow.",
		"Take a goroutine dump to see where the handler waits, and then restart the controller.",
	},
	view.CauseVersionRegression: {
		"The controller's view went back in time, or is ahead of the cluster. Most likely an API server lags behind its peers, or etcd was restored.",
		"Restart the controller, so that it lists again. After an etcd restore, restart every controller. Otherwise find the API server that lags.",
	},
	view.CauseDefinitionChanged: {
		"The resource's CRD changed, and the controller has not kept up since.",
		"Restart the controller, at a release that fits the new CRD. If nobody meant to change the CRD, revert that instead.",
	},
	view.CauseReconcilerBehind: {
		"The controller has not answered the latest edit of these objects. It may be down, hung or overloaded, or its watch may have stalled.",
		"Check that the controller runs, and read its log. If it is busy, give it more workers or CPU. If it runs and does nothing, restart it.",
	},
	view.CauseNobodyReconciled: {
		"No controller has answered the latest edit of these objects. Most likely the one that should is down or hung.",
		"Check that the controller runs, and read its log. If it runs and does nothing, restart it. If the objects are another controller's, set --status.field-manager to leave them out.",
	},
	view.CauseReconcileFailing: {
		"The controller's reconciles end in errors, for nearly every object that it tries.",
		"Find the error in the controller's log, and repair its cause. Then edit an object to see whether it works again, since a retry can be 17 minutes away or never come.",
	},
	view.CauseReconcileHanging: {
		"A reconcile has begun and has not returned. Most likely it waits for a call with no timeout, or reads a kind that it may not list.",
		"Take a goroutine dump to see where it waits, and then restart the controller.",
	},
	view.CauseQueueStarved: {
		"The change is in the controller's work queue, and no worker has taken it. Most likely other reconciles hang or are slow.",
		"Look for those reconciles in the controller's log. If there are none, give the controller more workers or a looser rate limit.",
	},
	view.CauseNoLeader: {
		"No replica holds the controller's Lease and renews it, so nothing reconciles.",
		"Check that the controller's pods run and may update the Lease. If they do, restart them.",
	},

	view.CauseStarting: {
		"stalewatch is still making its first list.",
		"Wait a moment. If this lasts, check that stalewatch can reach the API server.",
	},
	view.CauseReferenceBlind: {
		"stalewatch cannot read this resource from the API server, so it has nothing to compare with.",
		"Check the API server and the network path to it. If only this resource fails, check its conversion webhook or aggregated API server. stalewatch recovers by itself.",
	},
	view.CauseReferenceForbidden: {
		"stalewatch itself may not list or watch this resource.",
		"Grant its service account get, list and watch. If it has these rights in some namespaces only, name those with --namespace.",
	},
	view.CauseReferenceUnauthorized: {
		"The API server rejects stalewatch's own token, which was revoked or has expired.",
		"Check that its service account still exists, and replace the pod to get a new token. Granting rights does not help.",
	},
	view.CauseReferenceBehind: {
		"The controller knows of changes that stalewatch has not seen yet.",
		"Wait for stalewatch to catch up. If this recurs, raise its CPU limit, and look for an API server that lags behind its peers.",
	},
	view.CauseNotServed: {
		"The cluster does not have this resource, or this version of it.",
		"Install its CRD, or check the spelling against kubectl api-resources. stalewatch starts judging as soon as it appears.",
	},
	view.CauseNoWitness: {
		"Nothing tells stalewatch what the controller knows of this resource.",
		"Turn on the tap or the hook. In an injected pod, use the annotation stalewatch.io/tap or stalewatch.io/hook. With flags, use --tap.listen-address or --hook.socket.",
	},
	view.CauseWitnessDown: {
		"stalewatch hears nothing from the controller. Most likely it is down or has just restarted.",
		"Check that the controller runs. If it does, check how it is connected: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT for the tap, the socket's path for the hook, or the URL, token and CA for metrics.",
	},
	view.CauseNotWatched: {
		"The controller shows no cache of this resource.",
		"Check that the controller has started its informers. If it never watches this resource, take it out of --resource or the config file.",
	},
	view.CauseUnreadable: {
		"stalewatch could not read what the controller receives. It came too fast, or in a form that is not supported.",
		"Give stalewatch more CPU, and check that the controller's client uses JSON or protobuf. The controller's next list clears this.",
	},
	view.CauseResumed: {
		"The controller filled its cache before stalewatch was there to see it.",
		"Wait a minute for the tap to make the controller list again. If this lasts, or --tap.relist-resumed is off, restart the controller.",
	},
	view.CauseListBesideWatch: {
		"The watch missed a change, and the controller has listed since. Some clients repair their cache from such a list, and others do not.",
		"Say which kind this is. Set --tap.plain-lists=refill if its lists go into its cache, as with kubernetes-fluent-client, and --tap.plain-lists=read if they do not.",
	},
	view.CauseScopesDiffer: {
		"The controller watches other objects than it listed, so it may hold some that it never hears of again, or lack some.",
		"Give its list and its watch the same namespace and selectors. If it lists only to learn a version, set --tap.plain-lists=read. If it keeps the list, set --tap.plain-lists=refill.",
	},
	view.CauseWatchRestarted: {
		"These objects were deleted before the controller began a new watch from no version. stalewatch cannot tell whether it still holds them.",
		"Replace the pod to clear this. To let stalewatch tell next time, set --tap.bare-watches=clear if the controller starts each watch with nothing, --tap.bare-watches=keep if what it made of an object outlives a restart, or --tap.plain-lists=start if it lists before each watch.",
	},
	view.CauseInformerClosed: {
		"The controller closed a watch and opened no other. It may be done with that cache, or may still read it.",
		"If it stops informers on purpose, set --stops-informers. Otherwise restart it, and then find the context that was cancelled.",
	},
	view.CauseListedNotWatched: {
		"The controller lists this resource again and again, and never watches it. It may be polling, or failing to start an informer.",
		"Say which it is. Set --tap.plain-lists to refill if it keeps what it lists, to read if it does not, and to start if it should be watching.",
	},
	view.CauseAgeUnknown: {
		"The controller lacks a change that stalewatch may have seen late, as when it has just started, so its age is not known.",
		"Wait. The controller either catches up, or passes the limit and counts as stale.",
	},
	view.CauseUnconfirmed: {
		"The controller seems stale, and stalewatch is confirming that with a direct read.",
		"Wait a few seconds. If this lasts, check that stalewatch may get this resource, and that the API server answers.",
	},
	view.CauseRecovering: {
		"The API server was away, and the controller is given time to catch up.",
		"Wait. A verdict follows within the limit.",
	},
	view.CauseNoObservedGeneration: {
		"No object of this kind reports an observed generation, so its status does not show whether an edit was seen.",
		"Turn on the tap or the hook. If the kind keeps its observed generation in another field, name that in status.observedGeneration in the config file.",
	},
	view.CauseOtherManager: {
		"Someone else writes the status of these objects, so they may not be this controller's to reconcile.",
		"See who writes it, with kubectl get --show-managed-fields. If that is this controller, add the name to --status.field-manager. If it is another, set status.enabled to false for the resource.",
	},
	view.CauseOpaqueVersions: {
		"This resource's versions are not numbers, so the controller's gauge cannot be compared with them.",
		"Turn on the tap or the hook, which compare object by object.",
	},
	view.CauseScopeCap: {
		"The controller watches more scopes than stalewatch is set to judge, so some are left out.",
		"Raise --max-scopes or --max-discovered, or name the resources that matter with --resource.",
	},
	view.CauseCacheBehind: {
		"These objects are not reconciled because the controller has not received their changes.",
		"Follow the remedy for this resource's stale cache. If none is shown, restart the controller.",
	},
	view.CauseImpossibleGeneration: {
		"A status claims a generation that its object never had. Most likely the field holds a hash, or the object was restored from a backup.",
		"If it is a hash, name the right field in status.observedGeneration in the config file. After a restore, this clears when the controller next writes that status.",
	},
	view.CauseDeletionUnanswered: {
		"These objects were deleted longer ago than the limit, and the controller has not removed its finalizer. It may be down or hung, or its clean-up may be slow.",
		"Check that the controller runs, and look for these objects in its log. If it never mentions them, restart it. If its clean-up takes this long, raise --max-reconcile-lag.",
	},
	view.CauseReconcileUnfinished: {
		"These objects' status has said for longer than the limit that work is under way. The controller may be waiting for something, or may have hung.",
		"Read their conditions and the controller's log. If the work takes this long, raise --max-reconcile-lag. With --controller.metrics-url or the hook, stalewatch can tell waiting from hanging.",
	},
	view.CauseFailureUnchanged: {
		"These failing objects were edited, and their status has not changed. The controller may have failed in the same way again, or may be dead.",
		"Repair the objects, or look in the controller's log for an attempt after the edit. This clears as soon as the controller answers any later edit.",
	},
	view.CauseLeaderUnknown: {
		"stalewatch has not yet seen the controller's Lease renewed, or seen it lapse.",
		"Wait for one lease duration. If this lasts, check that stalewatch may get the Lease.",
	},
	view.CauseNoSignOfLife: {
		"Nothing shows that the controller runs. It may be down, or only idle.",
		"Check that it runs. If it does, name its workload with --workload or its Lease with --lease, and delete any Lease that an old release left behind. The tap and the hook also show that it runs.",
	},
	view.CauseNotRunning: {
		"The controller's workload wants replicas, and has had none ready for longer than the limit.",
		"Describe its pods and read their logs: look for a crash, a failing probe, an image that cannot be pulled, or a pod that cannot be scheduled.",
	},
	view.CauseScaledToZero: {
		"The controller's workload wants no replicas, so nothing reconciles.",
		"If that is meant, nothing is needed, and no alert pages. Otherwise scale it up.",
	},
	view.CauseNotHooked: {
		"The controller has informers, watches or handlers that the hook does not follow, so nothing judges them.",
		"Add the line that the detail gives. If they need not be judged, name them in --hook.out-of-scope.",
	},
	view.CauseClientCertificate: {
		"The controller authenticates with a client certificate. TLS ends at the tap, so its requests reach the API server as anonymous.",
		"Give the controller a token, as from kubectl create token, or turn the tap off. Granting rights does not help.",
	},
	view.CauseMemoryLimit: {
		"stalewatch has too little memory for these objects, and has stopped following them. The controller is not affected.",
		"Raise the sidecar's memory limit to the one that the detail names, as with the annotation stalewatch.io/memory-limit.",
	},
	view.CauseJudgeStalled: {
		"stalewatch itself has stopped judging.",
		"Check its CPU limit and its log, then restart it.",
	},
}

// Explanation says what a cause means. It is empty for one that this release does not know.
func Explanation(cause view.Cause) string { return adviceByCause[cause].explanation }

func adviceFor(cause view.Cause) advice {
	if a, ok := adviceByCause[cause]; ok {
		return a
	}
	return advice{"The evidence points to no cause.", "Read the logs of the controller and of stalewatch."}
}
