package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestDemoTellsItsStory(t *testing.T) {
	var out strings.Builder
	defer func() { t.Log(out.String()) }()
	setUp(t, &out).play()

	story := regexp.MustCompile(`(?s)` + strings.Join([]string{
		`stalewatch: fresh`,
		`/healthz 200, holds anvil bolt crank +\| stalewatch: stale [^\n]*/freshz 503`,
		`watch_silent`, `outdated +demo/bolt`, `missing +demo/dial`,
		`holds anvil bolt crank dial +\| stalewatch: fresh`,
		`event_lost`, `ghost +demo/crank`,
		`the controller holds anvil bolt dial\.`,
		`patch demo/bolt: hit_replacement`,
		`fight over demo/anvil: spec\.colour, between (auditor and painter|painter and auditor)`,
	}, `.*`))
	if !story.MatchString(out.String()) {
		t.Errorf("the output does not match %s", story)
	}
}
