package report

import "github.com/stalewatch/stalewatch/internal/view"

// advice says what a cause means, and what cures it if stale or would make it known if unknown.
type advice struct{ explanation, action string }

const nothingJudged = "Name what the controller watches with --resource or --profile. " +
	"If you have, check that it is installed and that the API server can be reached."

var (
	adviceLoosened = advice{
		"It admits values that the controller expects the API server to refuse.",
		"If nobody approved that, restore the definition and review the objects written since.",
	}
	adviceDrift = advice{
		"The controller has neither restarted nor received the change.",
		"Revert the change, or restart the controller at a release that fits it.",
	}
	advicePinDrift = advice{
		"The controller was shipped with another definition than the cluster has.",
		"Apply the pinned manifest. If the cluster is right, update the pin.",
	}
)

// healingHint ends a remedy, unless a heal has made the subject exit.
const healingHint = " With the tap, --tap.heal-after forces the relist."

var adviceByCause = map[view.Cause]advice{
	view.CauseWatchSilent: {
		"The controller's watch has delivered nothing since the change, or nothing has reached its work queue.",
		"Restart the controller, so that it lists again. Then look for a load balancer or proxy that keeps dead connections open." + healingHint,
	},
	view.CauseEventLost: {
		"Later changes reached the controller, and this one did not.",
		"Restart the controller: only a new list repairs its cache. If several controllers lack the same change, restart the API server that they share.",
	},
	view.CauseLagging: {
		"Changes do arrive, but later than the limit.",
		"Check the controller for CPU throttling and the API server for overload. A restart adds a full list, and seldom helps.",
	},
	view.CauseNotReopened: {
		"The controller's watch ended, and it has opened no other.",
		"Restart the controller. Its client must watch again whenever a watch ends, and list again after a 410.",
	},
	view.CauseWatchFailing: {
		"The controller's lists or watches are answered with errors.",
		"Find the error in the controller's log and in stalewatch_watch_errors_total. For a custom resource, check its conversion webhook.",
	},
	view.CauseForbidden: {
		"The controller may not list or watch this resource.",
		"Grant its service account list and watch, or renew its credentials. Check with: kubectl auth can-i watch RESOURCE --as=system:serviceaccount:NAMESPACE:NAME",
	},
	view.CauseNeverSynced: {
		"The controller's lists fail or repeat, and never reach a watch.",
		"Look in the controller's log for an object that it cannot decode, or a failing conversion webhook, and repair that. A restart alone will not help.",
	},
	view.CauseNotReading: {
		"The change was sent to the controller, which has not read it. The process is frozen, or the code that reads the watch is blocked.",
		"Take a stack dump to see where it waits, and check whether it is stopped or starved of CPU. Then restart it.",
	},
	view.CauseDeletionNotSent: {
		"The controller watches from no version. Such a watch sends what exists, and never a deletion from before it began.",
		"Remove what the controller made from these objects, and replace its pod. Its client must list first, or resume from a version. If it empties its cache before each watch, set --tap.bare-watches=clear.",
	},
	view.CauseInformerStopped: {
		"The controller stopped this informer, and still holds its cache.",
		"Restart the controller, and find the context that was cancelled. If it stops informers on purpose, set --stops-informers.",
	},
	view.CauseHandlerBlocked: {
		"The change is in the controller's cache, but an event handler has not got to it.",
		"Take a goroutine dump to see where the handler blocks, then restart the controller.",
	},
	view.CauseVersionRegression: {
		"The controller's view moved backwards, or is ahead of storage.",
		"Restart the controller, so that it lists again. After an etcd restore, restart every controller; otherwise look for an API server that lags behind its peers.",
	},
	view.CauseDefinitionChanged: {
		"The resource's definition changed, and the controller has not kept up since.",
		"Review the change and its writer. Revert it, or restart the controller at a release that fits the new definition.",
	},
	view.CauseReconcilerBehind: {
		"The controller has not recorded the latest generation in these objects' status.",
		"Check that the controller runs, and read its log and work queue depth. If its cache stages are fresh, the delay is in reconciling; if they are not judged, a stale cache is possible too.",
	},
	view.CauseNobodyReconciled: {
		"Nobody has recorded the latest generation in these objects' status.",
		"Find the controller that owns them (kubectl get --show-managed-fields) and check that it runs. Set --status.field-manager to judge only this subject's objects.",
	},
	view.CauseReconcileFailing: {
		"Reconciles end in errors: for nearly all objects if stale, and for all that were tried of late if unknown.",
		"Find the error in the controller's log. Change an object that should be healthy: if that fails too, the fault is the controller's. A retry can be 17 minutes away, or never come.",
	},
	view.CauseReconcileHanging: {
		"The reconcile that the change waits for has not returned.",
		"Take a goroutine dump to see where it waits, then restart the controller. Look for a call with no timeout, or a cached read of a kind that it may not list.",
	},
	view.CauseQueueStarved: {
		"The change was enqueued, and no worker has taken it.",
		"Look for other reconciles that hang or are slow. If there are none, give the controller more workers or a looser rate limit.",
	},
	view.CauseNoLeader: {
		"No replica holds the controller's Lease and renews it, so nothing reconciles.",
		"Check that the controller's pods run and may update the Lease. Restart them if none contends for it.",
	},

	view.CauseStarting: {
		"stalewatch is still making its first list.",
		"Wait. If it lasts, check that the API server can be reached from here.",
	},
	view.CauseReferenceBlind: {
		"stalewatch cannot verify its own view of the cluster, so it has nothing to compare with.",
		"Check the API server, and the network path to it from here. The controller may be cut off too. stalewatch recovers by itself.",
	},
	view.CauseReferenceForbidden: {
		"stalewatch itself may not list or watch this resource.",
		"Grant its service account get, list and watch, or narrow the scope with --namespace.",
	},
	view.CauseReferenceUnauthorized: {
		"The API server rejects stalewatch's own credentials: its token was revoked or has expired.",
		"Check that its service account still exists, and replace the pod to get a new token. Granting rights does not help.",
	},
	view.CauseReferenceBehind: {
		"The controller knows of changes that stalewatch's own reference lacks.",
		"Wait for the reference to catch up. If it recurs, check stalewatch's CPU limit, and look for an API server that lags behind its peers.",
	},
	view.CauseNotServed: {
		"The cluster does not serve this resource, or this version of it.",
		"Check the spelling against kubectl api-resources, or install its CRD. stalewatch starts judging when it appears.",
	},
	view.CauseNoWitness: {
		"Nothing tells what the controller knows of this resource.",
		"Turn on a witness of its cache: the tap (--tap.listen-address), the hook (--hook.socket) or its own gauges (--controller.metrics-url).",
	},
	view.CauseWitnessDown: {
		"The witness cannot be reached, or has seen no traffic.",
		"Check that the controller runs. For the tap, check its KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT; for the hook, the socket's path; for metrics, the URL, token and CA.",
	},
	view.CauseNotWatched: {
		"The witness works, and shows no cache of this resource.",
		"Check that the controller watches it, and has started its informers. If it never does, take the resource off the list.",
	},
	view.CauseUnreadable: {
		"The evidence could not be parsed, or came faster than stalewatch could read it.",
		"Make the controller's client use JSON or protobuf, and give stalewatch more CPU. The controller's next list clears this.",
	},
	view.CauseResumed: {
		"The controller filled its cache before stalewatch was there to see it.",
		"Wait a minute: unless --tap.relist-resumed is off, the tap makes the controller list again. If this lasts, restart the controller.",
	},
	view.CauseListBesideWatch: {
		"The watch missed a change, and the controller has listed since. Some clients repair their cache from such a list, and others do not.",
		"Set --tap.plain-lists to refill if its lists go into its cache, as with kubernetes-fluent-client, and to read if they do not.",
	},
	view.CauseScopesDiffer: {
		"The controller watches other objects than it listed, so it may hold some that it never hears of again, or lack some.",
		"Give its list and its watch the same namespace and selectors. If it lists only to learn a version, set --tap.plain-lists=read; if it keeps the list, refill.",
	},
	view.CauseWatchRestarted: {
		"The controller began a watch from no version after these objects were deleted. It still holds them, unless it started afresh or got the deletions just before stalewatch restarted.",
		"Set --tap.bare-watches to clear if it starts each watch with nothing, and to keep if what it made of an object outlives a restart. If it starts each watch from a list, set --tap.plain-lists=start. Replacing the pod clears this.",
	},
	view.CauseInformerClosed: {
		"The controller closed a watch and opened no other. It may be done with that cache, or may still read it.",
		"If it stops informers on purpose, set --stops-informers. Otherwise restart it, and find the context that was cancelled.",
	},
	view.CauseListedNotWatched: {
		"The controller lists this resource again and again, and never watches it. It may be polling, or failing to start an informer.",
		"Set --tap.plain-lists to refill if it keeps what it lists, to read if it does not, and to start if it should be watching.",
	},
	view.CauseAgeUnknown: {
		"A difference was there from the start, so its age is not known.",
		"Wait: it either resolves, or outlasts the limit and counts as stale.",
	},
	view.CauseUnconfirmed: {
		"A difference has outlasted the limit, and no direct read has confirmed it yet.",
		"Wait a few seconds. If it lasts, check that stalewatch may get this resource, and that the API server answers.",
	},
	view.CauseRecovering: {
		"The API server was away, and the controller is given time to catch up.",
		"Wait: a verdict follows within the limit.",
	},
	view.CauseNoObservedGeneration: {
		"No object of this kind reports an observed generation, so status proves nothing.",
		"If the kind keeps one elsewhere, set status.observedGeneration in the config file. Otherwise turn on the tap or the hook.",
	},
	view.CauseOtherManager: {
		"Another field manager writes the status of these objects, and nothing shows that they are the subject's to reconcile.",
		"Compare --status.field-manager with kubectl get --show-managed-fields. If another controller owns this status, set status.enabled to false for the resource.",
	},
	view.CauseOpaqueVersions: {
		"This resource's versions cannot be put in order, so a watermark says nothing.",
		"Use the tap or the hook, which compare object by object.",
	},
	view.CauseScopeCap: {
		"The controller has more scopes than the cap allows, and some are not judged.",
		"Raise --max-scopes or --max-discovered, or name the resources that matter with --resource.",
	},
	view.CauseCacheBehind: {
		"These objects are not reconciled because the controller has not received their changes.",
		"Repair the controller's watch of this resource: its cache stage gives the cause and the remedy.",
	},
	view.CauseImpossibleGeneration: {
		"Some status claims a generation that its object never had, which proves nothing.",
		"If the field holds a hash, name the right one in status.observedGeneration in the config file. After a restore from backup, it clears when the controller next writes that status.",
	},
	view.CauseDeletionUnanswered: {
		"The controller's finalizer has held these objects for longer than the limit, and nothing shows that it saw them being deleted.",
		"Check that the controller runs, and look for these objects in its log. If its clean-up takes this long, raise --max-reconcile-lag. The hook tells a slow clean-up from a hung one.",
	},
	view.CauseReconcileUnfinished: {
		"The status of these objects has said for longer than the limit that work is under way. The controller may be waiting for something, or may have hung.",
		"Read their conditions and the controller's log. Its work-queue metrics (--controller.metrics-url) or the hook tell the two apart. If the work takes this long, raise --max-reconcile-lag.",
	},
	view.CauseFailureUnchanged: {
		"These objects were edited while they failed, and their status is as it was. A controller that fails in the same way again writes nothing, and neither does a dead one.",
		"Repair the objects, or look in the controller's log for an attempt after the edit. This clears as soon as the controller answers any later edit.",
	},
	view.CauseLeaderUnknown: {
		"The controller's Lease has not yet been seen to be renewed, or to lapse.",
		"Wait for one lease duration. If it lasts, check that stalewatch may get the Lease.",
	},
	view.CauseNoSignOfLife: {
		"Nothing shows that the controller runs: it has no reconciled object or no ready pod, has never served its work queue, or has done nothing since its Lease lapsed.",
		"Check that it runs. If it does, name its Lease with --lease or its workload with --workload, delete a Lease that is left over, or turn on the tap or the hook.",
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
