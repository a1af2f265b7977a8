package main

// rightsPanel sets each subject's rights against their use.
func rightsPanel() panel {
	// A standby uses next to nothing, so each column shows the replica that has seen most.
	inState := func(choose, filter string) query {
		return query{expr: choose + ` by (` + bySubject + `) (sum without (risk) (stalewatch_rights{` + inScope + `, ` + filter + `}))`}
	}
	return panel{
		title: "Rights against use",
		description: "Verb-resource pairs, since the sidecar started. " +
			"Unseen is granted, and not seen in use: stalewatch footprint adds up replicas and restarts. Needs the tap.",
		unit: "none", empty: "none", width: 24,
		draw: rows(
			column{name: "missing", colours: steps(neutral, from(1, "red"))},
			column{name: "unseen, high risk", colours: steps(neutral, from(1, "orange"))},
			column{name: "unseen"}, column{name: "needed"}, column{name: "used"},
		),
		queries: []query{
			inState("max", `state="missing"`), inState("min", `state="unseen", risk="high"`), inState("min", `state="unseen"`),
			inState("max", `state="needed"`), inState("max", `state="used"`),
		},
	}
}
