package main

import "fmt"

const (
	firing    = `ALERTS{` + inScope + `, alertname=~"Stalewatch.*", alertstate="firing"}`
	objective = "stalewatch:freshness_objective:ratio"
	budget    = "(1 - scalar(max(" + objective + ")))"
	// evaluations is the length of the time range, in samples of the recording rules.
	evaluations = "scalar(max(count_over_time(" + objective + "[$__range])))"
	// everJudged keeps a subject that was never judged from showing an unspent budget.
	everJudged = `subject_stage:stalewatch_verdict:worst{` + inScope + `, verdict!="unknown"}`
)

func assurance() board {
	return board{
		name: "assurance", title: "Assurance", from: "now-30d", refresh: "15m",
		description: "Supporting evidence for security controls: time proven fresh, budget left and alerts. Needs the recording rules.",
		rows:        []row{objectiveRow(), controlsRow(), {"Footprint", []panel{rightsPanel()}}, evidenceRow()},
	}
}

func objectiveRow() row {
	share := func(v verdict) query {
		return query{expr: fmt.Sprintf("max by (%s, stage) (count_over_time(subject_stage:stalewatch_verdict:worst{%s, verdict=\"%s\"}[$__range]))\n/ %s",
			bySubject, inScope, v, evaluations)}
	}
	return row{"Freshness objective", []panel{
		{
			title:       "Time proven fresh",
			description: "The share of the time range in which every resource and replica was fresh at the stage, or one was stale, or else unknown. The rest is time with no sidecar.",
			unit:        "percentunit", empty: "none", width: 14, height: 10,
			draw: rows(
				column{name: "fresh", ascending: true},
				column{name: "stale", colours: steps(neutral, from(1e-9, stale.colour()))},
				column{name: "unknown", colours: steps(neutral, from(1e-9, unknown.colour()))},
			).Decimals(3),
			queries: []query{share(fresh), share(stale), share(unknown)},
		},
		{
			title:       "Budget left",
			description: "What is left of the stale time that the objective allows in the time range. Unknown time spends none, so read it beside the time proven fresh.",
			unit:        "percentunit", width: 10, height: 10,
			draw: rows(column{name: "budget left", ascending: true, colours: steps("red", from(0, "orange"), from(0.25, neutral))}),
			queries: []query{{expr: fmt.Sprintf("1 - max by (%s) (sum_over_time(subject:stalewatch_stale:ratio_rate5m{%s}[$__range]))\n/ %s / %s\nand on (%[1]s) count_over_time(%[5]s[$__range])",
				bySubject, inScope, evaluations, budget, everJudged)}},
		},
		{
			title:       "Objective",
			description: "The share of time in which no view of a subject may be stale. It is set in the rule " + objective + ".",
			unit:        "percentunit", empty: "rules not loaded", width: 4,
			draw:    count(neutral).Decimals(2),
			queries: []query{{expr: "max(" + objective + ")"}},
		},
		{
			title:       "Burn rate",
			description: "Stale time over the last six hours, as a multiple of what the objective allows. A gap is unknown.",
			unit:        "suffix:x", width: 20,
			draw: linesWithLimit(),
			queries: []query{{
				fmt.Sprintf("subject:stalewatch_stale:ratio_rate6h{%s} / %s\nand on (%s) %s", inScope, budget, bySubject, everJudged),
				"{{cluster}} {{namespace}}/{{subject}}",
			}},
		},
	}}
}

func controlsRow() row {
	fired := func(title, label string) panel {
		return panel{
			title:       title,
			description: "Alerts that fired in the time range, by the control that they are evidence for. It is no statement of compliance.",
			unit:        "none", empty: "none", width: 12,
			draw:    rows(column{name: "alerts"}),
			queries: []query{{expr: `count by (` + label + `, alertname, severity) (max_over_time(` + firing + `[$__range]))`}},
		}
	}
	return row{"Alerts by control", []panel{
		fired("CIS Controls v8", "cis_safeguard"),
		fired("NIST CSF 2.0", "nist_csf"),
		{
			title:       "Alerts over time",
			description: "Alerts that fired in each interval, by NIST CSF subcategory and CIS safeguard.",
			unit:        "none", empty: "none", width: 24,
			draw:    lines().Interval("1m"),
			queries: []query{{`count by (nist_csf, cis_safeguard) (max_over_time(` + firing + `[$__interval]))`, "{{nist_csf}}, CIS {{cis_safeguard}}"}},
		},
	}}
}

func evidenceRow() row {
	records := func(counter, legend string) query {
		return query{`sum(increase(` + counter + `{` + inPlace + `}[$__rate_interval]))`, legend}
	}
	return row{"Evidence", []panel{
		{
			title:       "Definition changes",
			description: "Material changes to the subjects' CRDs in the time range. The evidence log has the fields and the writer.",
			unit:        "none", empty: "none", width: 12,
			draw: rows(column{name: "changes"}),
			queries: []query{{
				expr: `round(max by (` + bySubject + `, group, resource, change) (increase(stalewatch_crd_changes_total{` + inScope + `}[$__range]))) > 0`,
			}},
		},
		{
			title:       "Evidence records",
			description: "Records written to the evidence log and records dropped, for all subjects of the namespaces. A drop is a gap in the log.",
			unit:        "short", width: 12, draw: lines(),
			queries: []query{records("stalewatch_evidence_records_total", "written"), records("stalewatch_evidence_dropped_total", "dropped")},
		},
	}}
}
