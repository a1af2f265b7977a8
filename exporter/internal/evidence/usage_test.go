package evidence

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
)

func usageWith(pairs int) *footprint.Usage {
	at := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	u := &footprint.Usage{
		Revision: uint64(pairs), Watched: []footprint.Period{{From: at, To: at.Add(time.Hour)}}, Account: "a",
		Rules: &footprint.Rules{Read: at, In: map[string][]footprint.Rule{"empty": nil}},
	}
	for i := range pairs {
		resource := fmt.Sprintf("kind%04d", i)
		u.Rules.In[""] = append(u.Rules.In[""], footprint.Rule{Groups: []string{""}, Resources: []string{resource}, Verbs: []string{"get"}})
		u.Uses = append(u.Uses, footprint.Use{
			Pair: footprint.Pair{Resource: resource, Verb: "get"}, Basis: footprint.Requested, Namespaces: []string{""}, Count: 1, Last: at,
		})
	}
	return u
}

// logUsages returns the lines about usage of a log that sees each usage for an hour and a half.
func logUsages(t *testing.T, usages ...*footprint.Usage) (lines [][]byte) {
	synctest.Test(t, func(*testing.T) {
		var out bytes.Buffer
		log := NewLog(&out, Options{})
		for _, u := range usages {
			for range 90 * 30 {
				log.Judged(&view.Snapshot{Taken: time.Now(), Subjects: []view.Subject{{Name: "shop", Usage: u}}})
				time.Sleep(2 * time.Second)
			}
		}
		log.Close()
		lines = usageLines(out.Bytes())
	})
	return lines
}

func addUp(t *testing.T, lines [][]byte) *Usages {
	var all Usages
	for _, line := range lines {
		var r Record
		if err := json.Unmarshal(line, &r); err != nil || r.Usage.Validate() != nil {
			t.Fatalf("%v: %s", err, line)
		}
		all.Add(&r)
	}
	return &all
}

func TestUsageIsLoggedOnNewsHourlyAndAtTheEnd(t *testing.T) {
	lines := logUsages(t, usageWith(1), usageWith(2))
	if len(lines) != 5 {
		t.Errorf("%d records", len(lines))
	}
	if got := addUp(t, lines).Subjects()[0].Requests(); got != 2 {
		t.Errorf("%d requests: each record holds all that came before", got)
	}
}

func TestNewRightsAreLoggedWithinSecondsButNotWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log := NewLog(&out, Options{})
		defer log.Close()
		// Each second brings a new right.
		logged := func(from, to int) [][]byte {
			for pairs := from; pairs <= to; pairs++ {
				log.Judged(&view.Snapshot{Taken: time.Now(), Subjects: []view.Subject{{Name: "shop", Usage: usageWith(pairs)}}})
				time.Sleep(time.Second)
			}
			synctest.Wait()
			return usageLines(out.Bytes())
		}
		if got := addUp(t, logged(1, 5)).Subjects()[0].Requests(); got != 5 {
			t.Errorf("a crash after five seconds would leave %d of 5 rights", got)
		}
		if lines := logged(6, 55); len(lines) != earlyUsageBurst {
			t.Errorf("%d records in under a minute", len(lines))
		}
	})
}

func usageLines(log []byte) [][]byte {
	return slices.DeleteFunc(slices.Collect(bytes.Lines(log)), func(line []byte) bool { return !bytes.Contains(line, []byte(`"type":"usage"`)) })
}

func TestALongUsageComesInPartsThatAddUpInAnyOrder(t *testing.T) {
	want := usageWith(500)
	lines := logUsages(t, want)
	for _, line := range lines {
		if len(line) > 16<<10 {
			t.Errorf("a line has %d bytes", len(line))
		}
	}
	slices.Reverse(lines)
	if diff := cmp.Diff(footprint.Merge(want), addUp(t, slices.Concat(lines, lines)).Subjects()[0].Usage); diff != "" {
		t.Error(diff)
	}
}

// Counting the parts that are there would cut rights that are in use.
func TestAUsageThatLacksAPartGivesWayToTheOneBefore(t *testing.T) {
	lines := logUsages(t, usageWith(1), usageWith(500))
	all := addUp(t, lines[:4])
	if got := all.Subjects()[0].Requests(); got != 1 || all.Incomplete() != 1 {
		t.Errorf("%d requests, %d incomplete", got, all.Incomplete())
	}
}
