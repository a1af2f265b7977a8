package main

// writesRow shows what one subject did.
func writesRow() row {
	perKind := func(counter string) string {
		return `sum by (kind) (increase(` + counter + `{` + ofSubject + `}[$__rate_interval]))`
	}
	return row{"Writes", []panel{
		{
			title:       "Requests",
			description: "The subject's requests by verb and result. Conflicts and no-ops are normal. Needs the tap.",
			unit:        "reqps", width: 12, draw: lines(),
			queries: []query{{`sum by (verb, result) (rate(stalewatch_requests_total{` + ofSubject + `}[$__rate_interval]))`, "{{verb}} {{result}}"}},
		},
		{
			title:       "Stale writes",
			description: "Writes made while lacking a change older than the grace period. All but the refused took effect; the report names them. Needs the tap.",
			unit:        "short", width: 12, draw: lines(),
			queries: []query{
				{perKind("stalewatch_stale_writes_total"), "{{kind}}"},
				{`sum(increase(stalewatch_suspected_duplicates_total{` + ofSubject + `}[$__rate_interval]))`, "suspected duplicates"},
			},
		},
		{
			title:       "Racing and skipped writes",
			description: "Racing writes lacked a change within the grace period, which is normal. Skipped requests passed without being judged in full. Needs the tap.",
			unit:        "short", width: 12, draw: lines(),
			queries: []query{
				{perKind("stalewatch_racing_writes_total"), "racing: {{kind}}"},
				{`sum by (reason) (increase(stalewatch_skipped_requests_total{` + ofSubject + `}[$__rate_interval]))`, "skipped: {{reason}}"},
			},
		},
		{
			title:       "Loops and fights",
			description: "Objects that the subject keeps writing, which needs the tap, and objects in which managers undo each other's changes.",
			unit:        "short", width: 12, draw: lines(),
			queries: []query{
				{`sum(max by (group, resource) (stalewatch_looping_objects{` + ofSubject + `}))`, "looping"},
				{`sum(max by (group, resource) (stalewatch_contested_objects{` + ofSubject + `}))`, "contested"},
				{`sum(max by (group, resource) (stalewatch_contested_burst_objects{` + ofSubject + `}))`, "contested in a burst only"},
			},
		},
		{
			title:       "API warnings",
			description: "The API server's warnings to the subject. With unknown_field it dropped a field of a write; the report has the path. Needs the tap.",
			unit:        "short", width: 24, draw: lines(),
			queries: []query{{perKind("stalewatch_api_warnings_total"), "{{kind}}"}},
		},
	}}
}

// staleWritesPanel shows which subjects changed the cluster from a stale view.
func staleWritesPanel() panel {
	return panel{
		title:       "Accepted stale writes",
		description: "Writes that took effect although their controller lacked a change. Needs the tap.",
		unit:        "short", width: 24, draw: lines(),
		queries: []query{{
			`sum by (` + bySubject + `) (increase(stalewatch_stale_writes_total{` + inScope + `, kind!="refused"}[$__rate_interval]))`,
			"{{cluster}} {{namespace}}/{{subject}}",
		}},
	}
}
