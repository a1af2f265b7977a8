package config

import (
	"slices"
	"time"
)

// These keys are also used outside the table.
const (
	namespacesKey    = "namespaces"
	timeoutKey       = "status.timeout"
	featureGatesKey  = "featureGates"
	relistResumedKey = "tap.relistResumed"
)

// table declares every setting of a subject. To add one, give it a field in internal/spec and a row here, and
// run `make generate`. A row with a key stores its value in d, and a row without one in entry.
func table(d *draft, entry *subject) []Setting {
	return slices.Concat(
		subjectSettings(d, entry),
		atLevel(resourceLevel, resourceSettings(d)),
		atLevel(defaultsLevel, capSettings(d)),
		metricsSettings(d),
		processSettings(d, entry),
		tapAndHookSettings(d),
		canarySettings(d, entry),
		definitionSettings(d),
	)
}

func atLevel(l level, settings []Setting) []Setting {
	for i := range settings {
		settings[i].level = l
	}
	return settings
}

func subjectSettings(d *draft, entry *subject) []Setting {
	return []Setting{{
		Flag: "subject", Placeholder: "NAME",
		set:  entry.Name.Set,
		Help: `The controller's name in labels. Defaults to the pod's workload, else the profile, else "` + defaultSubject + `".`,
	}, {
		Key: "team", Flag: "team", Annotation: "team", Placeholder: "NAME",
		set:  (*name)(&d.subject.Team).Set,
		Help: "Who answers for the subject. Its alerts carry this as the label team.",
	}, {
		Flag: "profile", Annotation: "profile", Placeholder: "NAME",
		set:  entry.Profile.Set,
		Help: "Settings for a known controller: built in, or from the config file.",
	}, {
		Flag: "resource", Annotation: "resources", Placeholder: "RESOURCE", Form: List,
		set:  entry.addResource,
		Help: "Resource to judge, in any kubectl spelling or as apps/v1/Deployment. Discovered if absent.",
	}}
}

func resourceSettings(d *draft) []Setting {
	r := &d.resource
	return []Setting{{
		Key: namespacesKey, Flag: "namespace", Annotation: "namespaces", Placeholder: "NAME", Form: List,
		set:  each[namespace](&r.Namespaces),
		Help: "Namespace that the subject watches. All if absent.",
	}, {
		Key: "selector", Flag: "selector", Annotation: "selector", Placeholder: "SELECTOR",
		set:  (*labelSelector)(&r.Selector).Set,
		Help: "Label selector that the subject uses.",
	}, {
		Key: "fieldSelector", Flag: "field-selector", Annotation: "field-selector", Placeholder: "SELECTOR",
		set:  (*fieldSelector)(&r.FieldSelector).Set,
		Help: "Field selector that the subject uses.",
	}, {
		Key: "gracePeriod", Flag: "grace-period", Annotation: "grace-period", Default: "5s",
		set:  duration(&r.Limits.Grace, 0),
		Help: "How long a difference must last to count as divergence.",
	}, {
		// The reference must be verified within this limit, and one verification takes seconds.
		Key: "maxStaleness", Flag: "max-staleness", Annotation: "max-staleness", Default: "1m",
		set:  duration(&r.Limits.MaxStaleness, 10*time.Second),
		Help: "Beyond it a cache stage is stale. At least 10s.",
	}, {
		Key: "maxReconcileLag", Flag: "max-reconcile-lag", Annotation: "max-reconcile-lag", Default: "5m",
		set:  duration(&r.Limits.MaxReconcileLag, minInterval),
		Help: "Beyond it the reconciled stage is stale.",
	}, {
		Key: "status.enabled", Default: "true", Form: Switch,
		set:  (*boolean)(&d.statusEnabled).Set,
		Help: "With false, only metadata is read, and `reconciled` is not judged.",
	}, {
		Key: "status.fieldManager", Flag: "status.field-manager", Annotation: "field-manager", Placeholder: "NAME",
		set:  (*text)(&r.Status.FieldManager).Set,
		Help: "Judge only objects whose status this manager writes.",
	}, {
		Key: timeoutKey, Form: Repeated,
		set: each[fieldPath](&r.Status.Timeouts),
		Help: "Paths of durations or of seconds. The longest is added to an object's limit while its status says that work is under way. " +
			"The default is `spec.timeout` and the timeouts of a HelmRelease's actions.",
	}, {
		Key: "status.class",
		set: (*fieldPath)(&r.Status.Class).Set,
		Help: "The path of the field that says which controller an object is for, such as `spec.gatewayClassName`. " +
			"An object with no status is judged only if the subject has accepted that class: a cluster-scoped object " +
			"of that name or class or, if it has no such resource, any object of that class.",
	}, {
		Key: "status.onlyDeletions", Form: Switch,
		set:  (*boolean)(&r.Status.OnlyDeletions).Set,
		Help: "With true, only [deletions](verdicts.md#deletions) are judged.",
	}}
}

func capSettings(d *draft) []Setting {
	s := &d.subject
	return []Setting{{
		Key: "auditInterval", Flag: "audit-interval", Annotation: "audit-interval", Default: "30s",
		set:  intervalOrOff(&s.AuditInterval),
		Help: "Time between two sampled reads by name, shared by up to ten scopes. 0 turns them off.",
	}, {
		Key: "maxScopes", Flag: "max-scopes", Annotation: "max-scopes", Default: "100",
		set:  (*count)(&s.MaxScopes).Set,
		Help: "Most scopes that the tap, the hook and gauges may add.",
	}, {
		Key: "maxDiscovered", Flag: "max-discovered", Annotation: "max-discovered", Default: "20",
		set:  (*count)(&s.MaxDiscovered).Set,
		Help: "Most resources to choose from our own rights.",
	}, {
		Key: "churnWindow", Flag: "churn.window", Annotation: "churn-window", Default: "5m",
		set:  duration(&s.ChurnWindow, 5*time.Second),
		Help: "Time within which fights and loops are counted. At least 5s.",
	}, {
		Key: "memoryLimit", Flag: "memory-limit", Placeholder: "SIZE",
		set:  (*memorySize)(&s.MemoryLimit).Set,
		Help: "Memory for the whole process, as in 128Mi. Near it, scopes are shed. Defaults to the container's limit, or follows GOMEMLIMIT.",
	}, {
		Key: featureGatesKey, Flag: "feature-gates", Annotation: "feature-gates", Placeholder: "GATE=BOOL", Form: Repeated,
		set:  d.gates.add,
		Help: "Turn an analysis off, as in Writes=false. The gates are Writes, Fights, Rights and Reads, all on. Commas separate several.",
	}}
}

func metricsSettings(d *draft) []Setting {
	m := &d.metrics
	return []Setting{{
		Key: "metrics.url", Flag: "controller.metrics-url", Annotation: "metrics-url", Placeholder: "URL",
		set:  (*pageURL)(&m.URL).Set,
		Help: "The subject's metrics page. Turns on the metrics witness.",
	}, {
		Key: "metrics.guesses", Flag: "controller.metrics-guess", Placeholder: "URL", Form: Repeated,
		set:  each[loopbackURL](&m.Guesses),
		Help: "A loopback URL that may be the subject's metrics page, tried without a token if --controller.metrics-url is absent. At most 16.",
	}, {
		Key: "metrics.tokenFile", Flag: "controller.token-file", Placeholder: "FILE", isPath: true,
		set:  (*text)(&m.TokenFile).Set,
		Help: "Bearer token for the metrics page.",
	}, {
		Key: "metrics.caFile", Flag: "controller.ca-file", Placeholder: "FILE", isPath: true,
		set:  (*text)(&m.CAFile).Set,
		Help: "CA certificates for the metrics page.",
	}, {
		Key: "metrics.serverName", Flag: "controller.server-name", Placeholder: "NAME",
		set:  (*text)(&m.ServerName).Set,
		Help: "Name to expect in the metrics page's certificate.",
	}, {
		Key: "metrics.insecureSkipVerify", Flag: "controller.insecure-skip-verify", Form: Switch,
		set:  (*boolean)(&m.Insecure).Set,
		Help: "Do not verify the metrics page's certificate.",
	}}
}

func processSettings(d *draft, entry *subject) []Setting {
	return []Setting{{
		Flag: "workload", Annotation: "workload", Placeholder: "NAMESPACE/KIND/NAME",
		set:  entry.Workload.setFromFlag,
		Help: `The Deployment, StatefulSet or DaemonSet that runs the subject. In a sidecar, defaults to the pod's. "none" turns that off.`,
	}, {
		Flag: "lease", Annotation: "lease", Placeholder: "NAMESPACE/NAME",
		set:  entry.Lease.setFromFlag,
		Help: `The subject's leader election Lease. "none" turns off a profile's.`,
	}, {
		Flag: "lease.identity", Placeholder: "NAME",
		set:  entry.Lease.Identity.Set,
		Help: "This replica's name in the Lease. In a sidecar, defaults to the pod's host name.",
	}, {
		Key: "definitions.podSelector", Flag: "controller.pod-selector", Placeholder: "SELECTOR",
		set:  (*labelSelector)(&d.subject.Definitions.PodSelector).Set,
		Help: "Labels of the subject's pods, whose start times tell of a restart.",
	}, {
		Key: "definitions.podNamespace", Flag: "controller.pod-namespace", Placeholder: "NAME",
		set:  (*namespace)(&d.subject.Definitions.PodNamespace).Set,
		Help: "Namespace of the subject's pods. Defaults to our own.",
	}}
}

func tapAndHookSettings(d *draft) []Setting {
	return []Setting{{
		Key: "tap.listenAddress", Flag: "tap.listen-address", Placeholder: "ADDRESS",
		set:  (*loopbackAddress)(&d.tap.ListenAddress).Set,
		Help: "Loopback address for the tap (HTTPS). Turns on the tap.",
	}, {
		Key: "tap.dir", Flag: "tap.dir", Placeholder: "DIR", isPath: true,
		set:  (*text)(&d.tap.Dir).Set,
		Help: "Folder, shared with the subject, in which the tap writes ca.crt.",
	}, {
		Key: "tap.stateDir", Flag: "tap.state-dir", Placeholder: "DIR", isPath: true,
		set:  (*text)(&d.tap.StateDir).Set,
		Help: "Private folder that keeps the tap's certificate, its key and what it knows of the caches across restarts. Defaults to --tap.dir.",
	}, {
		// This path is in another container, so it does not start at the folder of the config file.
		Key: "tap.serviceAccountDir", Flag: "tap.service-account-dir", Placeholder: "DIR",
		set:  (*text)(&d.tap.ServiceAccountDir).Set,
		Help: "Where the subject sees its real token and namespace files, to link to from --tap.dir.",
	}, {
		Key: "tap.healAfter", Flag: "tap.heal-after", Annotation: "tap-heal-after", Placeholder: "DURATION",
		set:  duration(&d.tap.HealAfter, 0),
		Help: "Make a watch that has been provably stale this long relist. Off if absent.",
	}, {
		Key: relistResumedKey, Flag: "tap.relist-resumed", Annotation: "tap-relist-resumed", Default: "true", Form: Switch,
		set:  (*boolean)(&d.tap.RelistResumed).Set,
		Help: "Make an informer relist if the tap does not know its contents, as after a restart. On unless set to false.",
	}, {
		Key: "tap.plainLists", Flag: "tap.plain-lists", Annotation: "tap-plain-lists", Placeholder: "USE",
		set:  (*plainLists)(&d.tap.Habits.PlainLists).Set,
		Help: "What the subject does with a list that no watch follows: read, refill or start.",
	}, {
		Key: "tap.bareWatches", Flag: "tap.bare-watches", Annotation: "tap-bare-watches", Placeholder: "USE",
		set:  (*bareWatches)(&d.tap.Habits.BareWatches).Set,
		Help: "What the subject does with its cache on a watch from no version: keep or clear.",
	}, {
		Key: "stopsInformers", Flag: "stops-informers", Annotation: "stops-informers", Form: Switch, level: profileLevel,
		set:  (*boolean)(&d.subject.StopsInformers).Set,
		Help: "The subject stops informers on purpose, so a stopped one is no longer judged.",
	}, {
		Key: "hook.socket", Flag: "hook.socket", Placeholder: "PATH", isPath: true,
		set:  (*text)(&d.hook.Socket).Set,
		Help: "Unix socket for the hook library. Turns on the hook witness.",
	}, {
		Key: "hook.outOfScope", Flag: "hook.out-of-scope", Annotation: "hook-out-of-scope", Placeholder: "NAME", Form: List,
		set:  each[text](&d.hook.OutOfScope),
		Help: "Unhooked informers that need not be judged, by resource, or by the function or package that starts them.",
	}}
}

func canarySettings(d *draft, entry *subject) []Setting {
	return []Setting{{
		Key: "canary.enabled", Flag: "canary.enabled", Annotation: "canary", Form: Switch,
		set:  (*boolean)(&d.canaryEnabled).Set,
		Help: "Write a dedicated object and time it through the stages.",
	}, {
		Key: "canary.interval", Flag: "canary.interval", Annotation: "canary-interval", Default: "30s",
		set:  duration(&d.canary.Interval, minInterval),
		Help: "Time between two writes of the canary.",
	}, {
		Key: "canary.resource", Flag: "canary.resource", Annotation: "canary-resource", Default: "configmaps",
		set:  (*resourceName)(&d.canary.Resource).Set,
		Help: "The canary's resource.",
	}, {
		Key: "canary.namespace", Flag: "canary.namespace", Placeholder: "NAME",
		set:  (*namespace)(&d.canary.Namespace).Set,
		Help: "The canary's namespace. Defaults to our own, or to a watched one if ours is not.",
	}, {
		Flag: "canary.label", Annotation: "canary-labels", Placeholder: "KEY=VALUE", Form: Repeated,
		set:  entry.addCanaryLabels,
		Help: "Label that lets the canary into the subject's selector. Commas separate several.",
	}}
}

func definitionSettings(d *draft) []Setting {
	return []Setting{{
		Key: "definitions.pins", Flag: "crd.pin", Placeholder: "PATH", Form: Repeated, isPath: true,
		set:  each[text](&d.subject.Definitions.Pins),
		Help: "File or folder with the CRD manifests that the subject shipped with.",
	}, {
		Key: "definitions.pollInterval", Flag: "crd.poll-interval", Default: "1m",
		set:  duration(&d.subject.Definitions.PollInterval, minInterval),
		Help: "Time between two reads of OpenAPI, without the right to read CRDs.",
	}}
}
