package incident

import (
	"strings"
	"testing"
	"time"
)

func TestScoreboard(t *testing.T) {
	for name, test := range map[string]struct {
		change     func(first *Record)
		head, miss string
	}{
		"all right":     {func(*Record) {}, "20 of 20 faults caught in time, 0 caught late, 0 only shown as `unknown`; 10 of 10", ""},
		"unproven":      {func(r *Record) { r.Unproven = true }, "19 of 20 faults caught in time, 0 caught late, 1 only", ""},
		"not staleness": {func(r *Record) { r.After, r.Limit = time.Hour, 0 }, "20 of 20", ""},
		"absent":        {func(r *Record) { r.ID = "2" }, "19 of 20", "not played"},
		"failed":        {func(r *Record) { r.Passed = false }, "19 of 20", "TestIncident failed"},
		"late":          {func(r *Record) { r.After += 100 * time.Millisecond }, "19 of 20", "caught after 12.1 s"},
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
