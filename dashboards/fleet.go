package main

import "fmt"

func fleet() board {
	// A gap, such as an informer that is not hooked, makes a subject unknown though its views are fresh.
	withGap := fmt.Sprintf(`%d * (stalewatch_subject_verdict{%s, verdict="unknown"} == 1)`, unknown, inScope)
	worst := worstVerdict(bySubject, inScope, withGap)
	gaps := `stalewatch_coverage_gaps{` + inScope + `}`
	timeWithGap := fmt.Sprintf("max by (%s, cause) (60 * count_over_time(%s[$__range:1m]) and %[2]s)", bySubject, gaps)
	subjects := func(v verdict, title, description string) panel {
		return panel{
			title: title, description: description, unit: "none", empty: "no data", width: 8, height: 4,
			draw:    count(v.colour()),
			queries: []query{{expr: fmt.Sprintf("sum(%s == bool %d)", worst, v)}},
		}
	}
	return board{
		name: "fleet", title: "Fleet", from: "now-3h", refresh: "1m",
		description: "Which controllers are stale and which are unknown, worst first.",
		rows: []row{
			{"Now", []panel{
				subjects(stale, "Stale", "Subjects that provably lack a change, in any replica, resource or stage."),
				subjects(unknown, "Unknown", "Subjects with nothing stale, and a view that cannot be judged or a gap in coverage."),
				subjects(fresh, "Fresh", "Subjects with no gap whose every view is proven fresh, standby replicas aside."),
				{
					title:       "Subjects, worst first",
					description: "The worst verdict of each subject. Its name opens the Controller dashboard.",
					unit:        "none", width: 10, height: 10,
					draw:    rows(column{name: "verdict", mappings: verdictMappings()}),
					queries: []query{{expr: worst}},
				},
				{
					title:       "Who is stale",
					description: "Each stale view, with the likeliest cause and the age of the oldest change that it lacks.",
					unit:        "s", empty: "none", width: 14, height: 10,
					draw:    rows(column{name: "staleness", colours: steps(stale.colour())}),
					queries: []query{{expr: withCause(`stalewatch_staleness_seconds{`+inScope+`}`, stale)}},
				},
				{
					title:       "Alerts firing",
					description: "Alerts of stalewatch that fire now, whether or not Alertmanager mutes them.",
					unit:        "none", empty: "none", width: 10,
					draw:    rows(column{name: "alerts"}),
					queries: []query{{expr: `count by (` + bySubject + `, alertname, severity) (` + firing + `)`}},
				},
				{
					title:       "Who is unknown",
					description: "Each view that cannot be judged, and each gap, with the reason and how much of the time range it has been unknown.",
					unit:        "s", empty: "none", width: 14,
					draw: rows(column{name: "time unknown", colours: steps(unknown.colour())}),
					queries: []query{{expr: withCause(
						`sum without (verdict) (increase(stalewatch_verdict_seconds_total{`+inScope+`, verdict="unknown"}[$__range]))`, unknown) + "\nor " + timeWithGap}},
				},
				{
					title:       "Time since the last sign of life",
					description: "How long ago each subject renewed its Lease, answered on its metrics page, had a ready pod or wrote a status. An idle controller with only the last of these can be silent for long.",
					unit:        "s", empty: "none seen", width: 24, height: 6,
					draw:    rows(column{name: "silent for"}),
					queries: []query{{expr: `time() - max by (` + bySubject + `) (stalewatch_last_sign_of_life_timestamp_seconds{` + inScope + `})`}},
				},
			}},
			{"Over time", []panel{
				{
					title:       "Worst verdict",
					description: "The worst verdict of each subject. A gap is time with no sidecar, or no scrape.",
					unit:        "none", width: 24, height: 10,
					draw:    verdictTimeline(),
					queries: []query{{worst, "{{cluster}} {{namespace}}/{{subject}}"}},
				},
				{
					title:       "Staleness as a share of the limit",
					description: "The worst measured view of each subject and stage. Above 100% it is stale. Unknown views are not measured.",
					unit:        "percentunit", width: 24,
					draw: linesWithLimit(),
					queries: []query{{
						measured(`max by (`+bySubject+`, stage) (stalewatch_staleness_seconds{`+inScope+`} / stalewatch_max_staleness_seconds{`+inScope+`})`,
							bySubject+", stage", inScope+`, stage!="reconciled"`),
						"{{cluster}} {{namespace}}/{{subject}} {{stage}}",
					}},
				},
				staleWritesPanel(),
			}},
		},
	}
}
