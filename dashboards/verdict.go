package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// verdict ranks the verdicts so that the maximum is the worst. None is zero, so that no absent value
// can pass for one.
type verdict int

const (
	standby verdict = iota + 1
	fresh
	unknown
	stale
)

func (v verdict) String() string { return [...]string{"standby", "fresh", "unknown", "stale"}[v-1] }
func (v verdict) colour() string { return [...]string{"blue", "green", "orange", "red"}[v-1] }

// worstVerdict is a query for the rank of the worst verdict in each group of views.
// Further queries for ranks may be given.
func worstVerdict(by, matchers string, ranks ...string) string {
	for v := stale; v >= standby; v-- {
		ranks = append(ranks, fmt.Sprintf(`%d * (stalewatch_verdict{%s, verdict="%s"} == 1)`, v, matchers, v))
	}
	return fmt.Sprintf("max by (%s) (\n  %s\n)", by, strings.Join(ranks, "\n  or "))
}

// withCause is a query for a value of each view that has the verdict, labelled with its cause.
func withCause(value string, v verdict) string {
	return fmt.Sprintf(`max by (%s, group, resource, stage, cause) (
  %s
  * ignoring (cause) group_right ()
  (stalewatch_cause{%s} and ignoring (verdict, cause) stalewatch_verdict{%[3]s, verdict="%s"} == 1)
)`, bySubject, value, inScope, v)
}

func verdictMappings() []dashboard.ValueMapping {
	options := map[string]dashboard.ValueMappingResult{}
	for v := standby; v <= stale; v++ {
		options[strconv.Itoa(int(v))] = dashboard.ValueMappingResult{Text: new(v.String()), Color: new(v.colour())}
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: options}}}
}

// measured drops the zeros of an aggregate while one of the views behind it is unknown, since the
// other views alone cannot show that nothing is wrong.
func measured(aggregate, on, views string) string {
	return fmt.Sprintf("%s > 0\nor (\n  %[1]s\n  unless on (%s) stalewatch_verdict{%s, verdict=\"unknown\"} == 1\n)", aggregate, on, views)
}
