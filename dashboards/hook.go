package main

import "fmt"

func changeRow() row {
	var stages []query
	for _, stage := range []string{"delivered|cached", "handled", "reconciled"} {
		rate := func(part string) string {
			return fmt.Sprintf(`sum by (stage, witness) (rate(stalewatch_freshness_lag_seconds_%s{%s, stage=~%q}[$__rate_interval]))`, part, ofSubject, stage)
		}
		stages = append(stages, query{rate("sum") + "\n/ (" + rate("count") + " > 0)", "{{stage}} ({{witness}})"})
	}
	byResource := func(counter string) []query {
		return []query{{`sum by (group, resource) (rate(` + counter + `{` + ofSubject + `}[$__rate_interval]))`, "{{resource}} {{group}}"}}
	}
	return row{"Inside the controller", []panel{
		{
			title:       "The way of a change",
			description: "The mean time from a change until each stage, in the order in which it passes them. The space between two lines is the time spent in between.",
			unit:        "s", empty: "no changes", width: 24, draw: lines(), queries: stages,
		},
		{
			title:       "Objects scanned",
			description: "Objects a second that the subject's lists and index look-ups walk. The status page names the functions. Needs the hook.",
			unit:        "short", width: 8, draw: lines(), queries: byResource("stalewatch_cache_scanned_objects_total"),
		},
		{
			title:       "Cache reads",
			description: "Reads by kind, and those that returned or missed a divergent object. Needs the hook.",
			unit:        "ops", width: 8, draw: lines(),
			queries: []query{
				{`sum by (kind) (rate(stalewatch_cache_reads_total{` + ofSubject + `}[$__rate_interval]))`, "{{kind}}"},
				{`sum(rate(stalewatch_stale_reads_total{` + ofSubject + `}[$__rate_interval]))`, "stale"},
			},
		},
		{
			title:       "Informers that a read started",
			description: "Informers with no handler, which cache a whole kind because of a Get or List. Needs the hook.",
			unit:        "short", width: 8, draw: lines(),
			queries: []query{{`max by (group, resource) (stalewatch_read_started_informers{` + ofSubject + `})`, "{{resource}} {{group}}"}},
		},
	}}
}
