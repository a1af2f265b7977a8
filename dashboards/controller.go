package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// ofSubject has no regular expression, since Grafana does not escape a single choice.
const ofSubject = inPlace + `, subject="$subject"`

func controller() board {
	return board{
		name: "controller", title: "Controller", from: "now-1h", refresh: "30s", oneSubject: true,
		description: "How far behind one controller is, at which stage, and why.",
		variables: []cog.Builder[dashboard.VariableModel]{
			anyOf(labelVariable("stage", `stalewatch_freshness_lag_seconds_count{`+ofSubject+`}`)).
				Hide(dashboard.VariableHideHideVariable),
		},
		annotations: []cog.Builder[dashboard.AnnotationQuery]{
			dashboard.NewAnnotationQueryBuilder().
				Name("Definition changes").Datasource(datasource()).Enable(true).IconColor("purple").
				Expr(`max by (group, resource, change) (increase(stalewatch_crd_changes_total{` + ofSubject + `}[2m])) > 0`).
				Step("1m").TitleFormat("{{resource}}.{{group}}").TextFormat("Definition changed: {{change}}").TagKeys("change"),
		},
		rows: []row{freshnessRow(), writesRow(), lagRow(), changeRow(), watchRow(), costRow(), ownMetricsRow()},
	}
}

func freshnessRow() row {
	dashed := common.LineStyle{Fill: new(common.LineStyleFillDash), Dash: []float64{10, 10}}
	return row{"Freshness", []panel{
		{
			title:       "Verdict",
			description: "The worst verdict of any replica, for each resource and stage. A verdict covers its own stage only.",
			unit:        "none", width: 24,
			draw:    verdictTimeline(),
			queries: []query{{worstVerdict("group, resource, stage", ofSubject), "{{resource}} {{group}} {{stage}}"}},
		},
		{
			title:       "Staleness against its limit",
			description: "The age of the oldest change that has not reached the stage, and the limit, dashed. A gap is unknown or standby.",
			unit:        "s", width: 12,
			draw: lines().OverrideByQuery("B", []dashboard.DynamicConfigValue{{Id: "custom.lineStyle", Value: dashed}}),
			queries: []query{
				{`max by (pod, group, resource, stage) (stalewatch_staleness_seconds{` + ofSubject + `})`, "{{resource}} {{stage}} {{pod}}"},
				{`max by (group, resource, stage) (stalewatch_max_staleness_seconds{` + ofSubject + `, stage!="none"})`, "limit: {{resource}} {{stage}}"},
			},
		},
		{
			title:       "Divergent objects by reason",
			description: "Missing: not held. Outdated: held at another version. Ghost: gone, still held. Replaced: same name, other UID. Needs the tap or the hook.",
			unit:        "short", width: 12,
			draw: lines(),
			queries: []query{{
				measured(`sum by (reason) (max by (group, resource, reason) (stalewatch_divergent_objects{`+ofSubject+`, stage!="reconciled"}))`,
					"", ofSubject+`, witness=~"tap|hook"`),
				"{{reason}}",
			}},
		},
		{
			title:       "Failing objects and stuck deletions",
			description: "Objects whose last reconcile failed, which is no staleness, and objects that the subject's finalizer has held for longer than the limit. The status page names them.",
			unit:        "short", width: 24, height: 6,
			draw: lines(),
			queries: []query{
				{`max by (group, resource) (stalewatch_failing_objects{` + ofSubject + `})`, "failing: {{resource}} {{group}}"},
				{`max by (group, resource) (stalewatch_stuck_deletions{` + ofSubject + `})`, "stuck deletions: {{resource}} {{group}}"},
			},
		},
		{
			title:       "Why not fresh",
			description: "The likeliest cause for each view that is stale or unknown now, and the pod that reports it.",
			unit:        "none", empty: "none", width: 24, height: 6,
			draw: rows(column{name: "verdict", mappings: verdictMappings()}),
			queries: []query{{expr: worstVerdict("pod, group, resource, stage, witness", ofSubject) +
				"\n* ignoring (cause) group_right () group by (pod, group, resource, stage, witness, cause) (stalewatch_cause{" + ofSubject + "})"}},
		},
	}}
}

func lagRow() row {
	quantiles := func(histogram string) []query {
		var queries []query
		for _, percent := range []int{50, 99} {
			queries = append(queries, query{
				fmt.Sprintf("histogram_quantile(0.%d, sum by (stage, le) (rate(%s_bucket{%s}[$__rate_interval])))", percent, histogram, ofSubject),
				fmt.Sprintf("p%d {{stage}}", percent),
			})
		}
		return queries
	}
	return row{"Lag", []panel{
		{
			title:       "Lag by stage",
			description: "From when the reference saw a change until it reached the stage. A change that never arrives is not counted: see staleness.",
			unit:        "s", width: 12, draw: lines(), queries: quantiles("stalewatch_freshness_lag_seconds"),
		},
		{
			title:       "Canary lag by stage",
			description: "From stalewatch's own write until the stage, on one clock. Needs --canary.enabled.",
			unit:        "s", empty: "no canary", width: 12, draw: lines(), queries: quantiles("stalewatch_canary_lag_seconds"),
		},
		{
			title:       "Lag to $stage",
			description: "How many changes took how long to reach the stage.",
			unit:        "short", width: 24,
			draw: buckets().Repeat("stage").RepeatDirection(dashboard.PanelRepeatDirectionH).MaxPerRow(4),
			queries: []query{{
				`sum by (le) (increase(stalewatch_freshness_lag_seconds_bucket{` + ofSubject + `, stage=~"$stage"}[$__rate_interval]))`, "{{le}}",
			}},
		},
	}}
}

func watchRow() row {
	events := func(counter, legend string) query {
		return query{`sum(increase(` + counter + `{` + ofSubject + `}[$__rate_interval]))`, legend}
	}
	return row{"Watches and definitions", []panel{
		{
			title:       "Watch errors",
			description: "The subject's failed lists and watches. The reason expired is routine. Needs the tap or the hook.",
			unit:        "reqps", width: 12, draw: lines(),
			queries: []query{{`sum by (reason) (rate(stalewatch_watch_errors_total{` + ofSubject + `}[$__rate_interval]))`, "{{reason}}"}},
		},
		{
			title:       "Episodes, relists and heals",
			description: "Times that a view turned stale, full lists after the first, relists that stalewatch forced, exits after one, writes that hand on the tap's address, views that moved backwards, and scopes that are only ever listed.",
			unit:        "short", width: 12, draw: lines(),
			queries: []query{
				events("stalewatch_episodes_total", "episodes"),
				events("stalewatch_relists_total", "relists"),
				events("stalewatch_heals_total", "heals"),
				{`max(stalewatch_healing_stopped{` + ofSubject + `})`, "exited after a heal"},
				{`sum(increase(stalewatch_tap_address_writes_total{` + ofSubject + `}[$__rate_interval]))`, "writes of the tap's address"},
				events("stalewatch_version_regressions_total", "version regressions"),
				{`max by (group, resource) (stalewatch_listed_unwatched_scopes{` + ofSubject + `})`, "listed, never watched: {{resource}}"},
			},
		},
		{
			title:       "Definition drift",
			description: "The age of a change to a CRD that the subject has neither received nor restarted for.",
			unit:        "s", width: 12, draw: lines(),
			queries: []query{{`max by (group, resource) (stalewatch_crd_drift_seconds{` + ofSubject + `})`, "{{resource}}.{{group}}"}},
		},
		{
			title:       "Age of the reference",
			description: "How long before the scrape stalewatch last proved its own view current. Beyond the limit, verdicts are unknown.",
			unit:        "s", width: 12, draw: lines(),
			queries: []query{{
				fmt.Sprintf("max by (group, resource) (timestamp(%s) - (%[1]s > 0))", `stalewatch_shadow_last_verified_timestamp_seconds{`+ofSubject+`}`),
				"{{resource}} {{group}}",
			}},
		},
	}}
}

func costRow() row {
	largest := func(gauge string) []query {
		return []query{{`max by (group, resource) (` + gauge + `{` + ofSubject + `})`, "{{resource}} {{group}}"}}
	}
	return row{"Cache cost", []panel{
		{
			title:       "Cached objects",
			description: "The objects that the largest replica holds of each resource. Needs the tap or the hook.",
			unit:        "short", width: 12, draw: lines(), queries: largest("stalewatch_cache_objects"),
		},
		{
			title:       "Cached bytes",
			description: "An estimate of the size of those objects. Needs the tap or the hook.",
			unit:        "bytes", width: 12, draw: lines(), queries: largest("stalewatch_cache_bytes"),
		},
	}}
}

func ownMetricsRow() row {
	// own selects the controller's series: those of a pod that has the subject's sidecar, or else, for
	// standalone mode, those of a job with the subject's name. The pattern takes label matchers.
	own := func(pattern string) string {
		return fmt.Sprintf("\n  (%s and on (cluster, namespace, pod) stalewatch_verdict{%s, pod!=\"\"} unless on (cluster, job, instance) stalewatch_build_info)\n  or %s\n",
			fmt.Sprintf(pattern, inPlace), ofSubject, fmt.Sprintf(pattern, `cluster=~"$cluster", job="$subject"`))
	}
	const notScraped = "not scraped"
	return row{"The controller's own metrics", []panel{
		{
			title:       "Reconcile latency",
			description: "The 99th percentile of controller-runtime's reconcile time. It stays low when a stale cache leaves nothing to do.",
			unit:        "s", empty: notScraped, width: 8, draw: lines(),
			queries: []query{{
				`histogram_quantile(0.99, sum by (controller, le) (` + own(`rate(controller_runtime_reconcile_time_seconds_bucket{%s}[$__rate_interval])`) + `))`,
				"{{controller}}",
			}},
		},
		{
			title:       "Queue depth",
			description: "Keys that wait in each of the controller's work queues.",
			unit:        "short", empty: notScraped, width: 8, draw: lines(),
			queries: []query{{`sum by (name) (` + own(`workqueue_depth{%s}`) + `)`, "{{name}}"}},
		},
		{
			title:       "Memory",
			description: "The resident memory of each of the controller's processes, without the sidecar's.",
			unit:        "bytes", empty: notScraped, width: 8, draw: lines(),
			queries: []query{{`max by (pod, instance) (` + own(`process_resident_memory_bytes{%s}`) + `)`, "{{pod}} {{instance}}"}},
		},
	}}
}
