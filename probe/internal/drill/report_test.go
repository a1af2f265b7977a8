package drill

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"
)

func TestTextFromTheClusterStaysText(t *testing.T) {
	const name = "a\x1b[2J\u202e\u009b</failure>\nFOUND by nothing"
	report := &Report{
		Runs: []RunSummary{{Played: true}, {Fault: Lag, Resource: "pods", Played: true}, {Fault: Skip, Resource: "pods", Played: true}, {Fault: Crash}},
		Findings: []Finding{{
			Fault: Lag, Resource: "pods", Effect: EndState, Objects: []string{name}, Story: name, Missed: []string{name},
			Differences: []string{name}, Writes: []FindingWrite{{Object: name, CacheLacked: []string{name}}},
		}},
	}
	for _, output := range []string{report.Text(), report.JSON(), report.JUnit()} {
		if strings.ContainsAny(output, "\x1b\u202e\u009b") || strings.Contains(output, "\nFOUND by nothing") {
			t.Errorf("a name could act on a terminal:\n%q", output)
		}
	}

	var decoded Report
	if err := json.Unmarshal([]byte(report.JSON()), &decoded); err != nil || decoded.Findings[0].Objects[0] != name {
		t.Errorf("the JSON does not give the name back: %v", err)
	}
	var suite junitSuite
	if err := xml.Unmarshal([]byte(report.JUnit()), &suite); err != nil {
		t.Fatal(err)
	}
	if suite.Tests != 2 || suite.Failures != 1 || suite.Cases[0].Failure == nil || suite.Cases[1].Failure != nil {
		t.Errorf("want lag on pods to fail and skip on pods to pass, got %+v", suite)
	}
}
