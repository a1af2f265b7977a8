package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// owners has one series for each subject, with the team that its alerts are routed by.
const owners = "subject:stalewatch_owner:info"

// owned adds the team and the workload's namespace to a query by subject, and keeps the chosen teams.
// Where the rules are not loaded, it keeps every subject as it is.
func owned(expr string) string {
	return fmt.Sprintf(`(%s) * on (%s) group_left (team, workload_namespace) %s{team=~"$team"}`+"\nor ((%[1]s) unless on (%[2]s) %[3]s)",
		expr, bySubject, owners)
}

// onlyWorst keeps the few subjects of the chosen teams that rank highest over the whole time range, since a
// chart cannot show hundreds. rank must be fixed to the end of the range.
func onlyWorst(expr string, subjects int, rank string) string {
	return fmt.Sprintf("(%s)\nand on (%s) topk(%d, max by (%[2]s) (%[4]s) unless on (%[2]s) %[5]s{team!~\"$team\"} @ end())",
		expr, bySubject, subjects, rank, owners)
}

// worstOfSubject ranks each subject. A gap, such as an informer that is not hooked, makes it unknown though its
// views are fresh.
func worstOfSubject() string {
	withGap := fmt.Sprintf(`%d * (stalewatch_subject_verdict{%s, verdict="unknown"} == 1)`, unknown, inScope)
	return worstVerdict(bySubject, inScope, withGap)
}

// hasVerdict is 1 or 0 for each controller. One that a sidecar and a standalone instance both judge counts once.
func hasVerdict(v verdict) string {
	return fmt.Sprintf("max by (cluster, team, workload_namespace, subject) (%s) == bool %d", owned(worstOfSubject()), v)
}

func fleet() board {
	team := anyOf(labelVariable("team", owners+"{"+inPlace+"}")).AllValue(".*")
	return board{
		name: "fleet", title: "Fleet", from: "now-3h", refresh: "1m",
		description: "What is wrong now, whose it is, and what is not covered.",
		variables:   []cog.Builder[dashboard.VariableModel]{team},
		rows: []row{
			{"What is wrong now", wrongNowPanels()},
			{"Whose it is", ownerPanels()},
			{"What is not covered", coveragePanels()},
			{"Over time", historyPanels()},
		},
	}
}

func wrongNowPanels() []panel {
	subjects := func(v verdict, title, description string) panel {
		return panel{
			title: title, description: description, unit: "none", empty: "no data", width: 8, height: 4,
			draw:    count(v.colour()),
			queries: []query{{expr: "sum(" + hasVerdict(v) + ")"}},
		}
	}
	return []panel{
		subjects(stale, "Stale", "Subjects that provably lack a change, in any replica, resource or stage."),
		subjects(unknown, "Unknown", "Subjects with nothing stale, and a view that cannot be judged or a gap in coverage."),
		subjects(fresh, "Fresh", "Subjects with no gap whose every view is proven fresh, standby replicas aside."),
		{
			title:       "Who is stale",
			description: "Each stale view, with its team, the likeliest cause and the age of the oldest change that it lacks.",
			unit:        "s", empty: "none", width: 24,
			draw:    rows(column{name: "staleness", colours: steps(stale.colour())}),
			queries: []query{{expr: owned(withCause(`stalewatch_staleness_seconds{`+inScope+`}`, stale))}},
		},
		{
			title:       "Alerts firing",
			description: "Alerts of stalewatch that fire now, whether or not Alertmanager mutes them.",
			unit:        "none", empty: "none", width: 24,
			draw:    rows(column{name: "alerts"}),
			queries: []query{{expr: owned(`count by (` + bySubject + `, alertname, severity) (` + firing + `)`)}},
		},
	}
}

func ownerPanels() []panel {
	var columns []column
	var counts []query
	for v := stale; v >= fresh; v-- {
		columns = append(columns, column{name: v.String(), colours: steps(neutral, from(1, v.colour()))})
		counts = append(counts, query{expr: "sum by (team) (" + hasVerdict(v) + ")"})
	}
	return []panel{
		{
			title:       "Teams, worst first",
			description: "How many of each team's subjects have each verdict.",
			unit:        "none", empty: "none", width: 8, height: 10,
			draw:    rows(columns...),
			queries: counts,
		},
		{
			title:       "Subjects, worst first",
			description: "The worst verdict of each subject, its team and where it runs. Its name opens the Controller dashboard.",
			unit:        "none", width: 16, height: 10,
			draw:    rows(column{name: "verdict", mappings: verdictMappings()}),
			queries: []query{{expr: owned(worstOfSubject())}},
		},
	}
}

func coveragePanels() []panel {
	number := func(title, description, empty, expr string) panel {
		return panel{
			title: title, description: description, unit: "none", empty: empty, width: 6, height: 4,
			draw: count(unknown.colour()), queries: []query{{expr: expr}},
		}
	}
	// The second half makes it 0, and not absent, where there are subjects and none matches.
	countOf := func(metric, matcher string) string {
		return fmt.Sprintf("sum(%s{%s, %s} or 0 * %[1]s{%[2]s})", metric, inScope, matcher)
	}
	gaps := `stalewatch_coverage_gaps{` + inScope + `}`
	timeWithGap := fmt.Sprintf("max by (%s, cause) (60 * count_over_time(%s[$__range:1m]) and %[2]s)", bySubject, gaps)
	timeUnknown := `sum without (verdict) (increase(stalewatch_verdict_seconds_total{` + inScope + `, verdict="unknown"}[$__range]))`
	kindsJudged := fmt.Sprintf(`count by (%s) (group by (%[1]s, group, resource) (stalewatch_verdict{%s, stage="reconciled"}))`, bySubject, inScope)
	return []panel{
		number("Incomplete searches", "Instances with --all whose last search for controllers failed, or saw only a part. Their log says why.",
			"none searches", `sum(1 - stalewatch_discovery_successful{`+inPlace+`})`),
		number("Unreadable API groups", "Groups of custom kinds that an instance with --all may not read. Its status page gives the rule to add.",
			"no data", countOf("stalewatch_subject_info", `subject=~"unreadable/.+"`)),
		number("Not scraped", "Containers of stalewatch that Prometheus cannot scrape. Nothing on this page speaks for their subjects.",
			"no data", `sum(1 - up{`+inPlace+`, container="stalewatch"})`),
		number("Without a team", "Subjects whose alerts cannot be routed by team. Label the workload or its namespace.",
			"no data", countOf(owners, `team=""`)),
		{
			title:       "Who is unknown",
			description: "Each view that cannot be judged, and each gap, with the reason and how much of the time range it has been unknown.",
			unit:        "s", empty: "none", width: 24,
			draw:    rows(column{name: "time unknown", colours: steps(unknown.colour())}),
			queries: []query{{expr: owned(withCause(timeUnknown, unknown) + "\nor " + timeWithGap)}},
		},
		{
			title:       "Cache not judged",
			description: "Subjects that are judged on their work alone. It takes a sidecar with the tap or the hook, or informer gauges, to see a cache.",
			unit:        "none", empty: "none", width: 12,
			draw: rows(column{name: "kinds"}),
			queries: []query{{expr: owned(kindsJudged +
				` unless on (cluster, subject) stalewatch_verdict{stage=~"delivered|cached|handled"}`)}},
		},
		{
			title:       "Time since the last sign of life",
			description: "How long ago each subject renewed its Lease, answered on its metrics page, had a ready pod or wrote a status. An idle controller with only the last of these can be silent for long.",
			unit:        "s", empty: "none seen", width: 12,
			draw:    rows(column{name: "silent for"}),
			queries: []query{{expr: owned(`time() - max by (` + bySubject + `) (stalewatch_last_sign_of_life_timestamp_seconds{` + inScope + `})`)}},
		},
	}
}

func historyPanels() []panel {
	timeNotFresh := `sum_over_time(stalewatch_subject_verdict{` + inScope + `, verdict=~"stale|unknown"}[$__range] @ end())`
	peakStaleness := `max_over_time(stalewatch_staleness_seconds{` + inScope + `, stage!="reconciled"}[$__range] @ end())`
	share := measured(`max by (`+bySubject+`, stage) (stalewatch_staleness_seconds{`+inScope+`} / stalewatch_max_staleness_seconds{`+inScope+`})`,
		bySubject+", stage", inScope+`, stage!="reconciled"`)
	return []panel{
		{
			title:       "Worst verdict",
			description: "The 25 subjects that were stale or unknown for longest. A gap is time with no sidecar, or no scrape.",
			unit:        "none", width: 24, height: 14,
			draw:    verdictTimeline(),
			queries: []query{{onlyWorst(worstOfSubject(), 25, timeNotFresh), "{{cluster}} {{namespace}}/{{subject}}"}},
		},
		{
			title:       "Staleness as a share of the limit",
			description: "The worst measured view of each stage, for the ten subjects that fell furthest behind. Above 100% it is stale. Unknown views are not measured.",
			unit:        "percentunit", width: 24,
			draw:    linesWithLimit(),
			queries: []query{{onlyWorst(share, 10, peakStaleness), "{{cluster}} {{namespace}}/{{subject}} {{stage}}"}},
		},
		staleWritesPanel(),
	}
}
