package incident

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestScoreboard(t *testing.T) {
	faults := len(slices.DeleteFunc(Catalogue(), Entry.Healthy))
	healthy := len(Catalogue()) - faults
	all, allButOne := fmt.Sprintf("%d of %[1]d", faults), fmt.Sprintf("%d of %d", faults-1, faults)
	for name, test := range map[string]struct {
		change     func(first *Record)
		head, miss string
	}{
		"all right":     {func(*Record) {}, all + fmt.Sprintf(" faults caught in time, 0 caught late, 0 only shown as `unknown`; %d of %[1]d", healthy), ""},
		"unproven":      {func(r *Record) { r.Unproven = true }, allButOne + " faults caught in time, 0 caught late, 1 only", ""},
		"not staleness": {func(r *Record) { r.After, r.Limit = time.Hour, 0 }, all, ""},
		"absent":        {func(r *Record) { r.ID = "2" }, allButOne, "not played"},
		"failed":        {func(r *Record) { r.Passed = false }, allButOne, "TestIncident failed"},
		"late":          {func(r *Record) { r.After += 100 * time.Millisecond }, allButOne, "caught after 12.1 s"},
	} {
		t.Run(name, func(t *testing.T) {
			var records []Record
			for _, e := range Catalogue() {
				records = append(records, Record{ID: e.ID, Test: "TestIncident", Passed: true, After: 12 * time.Second, Limit: 10 * time.Second})
			}
			test.change(&records[0])
			table, err := Scoreboard(records)
			if !strings.HasPrefix(table, test.head) || !strings.Contains(table, test.miss) {
				t.Errorf("want %q and %q in:\n%s", test.head, test.miss, table)
			}
			if (err != nil) != (test.miss != "") {
				t.Errorf("error is %v, want one only for a miss", err)
			}
		})
	}
}

func TestVariantsShareARowButHideNoMiss(t *testing.T) {
	variant := func(after time.Duration, passed bool) Record {
		return Record{ID: "7", Test: "TestIncident", Finding: "ghost", After: after, Passed: passed}
	}
	table, _ := Scoreboard([]Record{variant(2*time.Second, true), variant(3*time.Second, true), variant(time.Second, false)})
	if strings.Contains(table, "2.0 s") || !strings.Contains(table, "3.0 s") || !strings.Contains(table, "TestIncident failed") {
		t.Errorf("want the slowest variant and the failed one in:\n%s", table)
	}
}

func TestOnlyANamedFaultCountsForTheDefaultSetUp(t *testing.T) {
	played := func(id, outcome string) Record {
		return Record{ID: id, Test: "TestIncident", Passed: true, Finding: "ghost", Default: outcome}
	}
	table, _ := Scoreboard([]Record{
		played("1", "stale: `watch_silent`"), played("2", "gap `not_running`"), played("2", ""), played("3", ""),
		played("4", missed), played("5", "`unknown`: `witness_down`"), played("6", "drift"), played("6", missed),
	})
	if !strings.Contains(table, "a sidecar catches 2 of the faults") || !strings.Contains(table, "not measured") {
		t.Error(table)
	}
}
