package incident

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// allowance is how long after the staleness limit a catch still counts.
const allowance = 2 * time.Second

// Load reads the records that tests left in dir.
func Load(dir string) ([]Record, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(files))
	for i, file := range files {
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(content, &records[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	return records, nil
}

// Scoreboard renders every case as Markdown, misses included. The error names each case that was
// not played, failed, or was caught late.
func Scoreboard(records []Record) (string, error) {
	records = slices.SortedFunc(slices.Values(records), func(a, b Record) int {
		return cmp.Or(strings.Compare(a.Witness, b.Witness), strings.Compare(a.Finding, b.Finding), cmp.Compare(b.After, a.After))
	})
	var (
		faults         = "| # | Fault | Witness | Finding | After | With no annotation | Its `/healthz` | Its own metrics |\n|---|---|---|---|--:|---|---|---|\n"
		healthy        = "| # | Healthy case | Witness | Outcome |\n|---|---|---|---|\n"
		misses         []error
		right          = map[bool]int{}
		total          = map[bool]int{}
		late, unproven int
		byDefault      int
	)
	for _, e := range Catalogue() {
		played := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.ID != e.ID })
		played = slices.CompactFunc(played, sameOutcome) // the slowest comes first, and stays
		if len(played) == 0 {
			played = []Record{{}}
		}
		before := len(misses)
		for i, r := range played {
			if miss := r.miss(); miss != "" && (!e.Slow() || !r.Passed) {
				misses = append(misses, fmt.Errorf("incident %s: %s", e.ID, miss))
				r.Finding = strings.TrimSpace("**MISS: " + miss + "** " + r.Finding)
			}
			if r.Settings != "" {
				r.Finding += " (with `" + r.Settings + "`)"
			}
			id, title := e.ID, e.Title
			if i > 0 {
				id, title = "", ""
			}
			if e.Healthy() {
				healthy += row(id, title, r.Witness, r.Finding)
			} else {
				faults += row(id, title, r.Witness, r.Finding, seconds(r.After), cmp.Or(r.Default, "not measured"), cmp.Or(r.Health, "n/a"), cmp.Or(r.Metrics, "n/a"))
			}
		}
		total[e.Healthy()]++
		if isCaughtByDefault(played) {
			byDefault++
		}
		switch {
		case len(misses) > before:
		case slices.ContainsFunc(played, func(r Record) bool { return r.Unproven }):
			unproven++
		case slices.ContainsFunc(played, func(r Record) bool { return r.miss() != "" }):
			late++
		default:
			right[e.Healthy()]++
		}
	}
	return fmt.Sprintf("%d of %d faults caught in time, %d caught late, %d only shown as `unknown`; %d of %d healthy cases raised nothing.\n"+
		"With no annotation at all, a sidecar catches %d of the faults.\n\n%s\n%s",
		right[false], total[false], late, unproven, right[true], total[true], byDefault, faults, healthy), errors.Join(misses...)
}

// isCaughtByDefault reports whether the default set-up was measured, and caught every variant that it was measured on.
func isCaughtByDefault(played []Record) bool {
	measured := slices.DeleteFunc(slices.Clone(played), func(r Record) bool { return r.Default == "" })
	return len(measured) > 0 && !slices.ContainsFunc(measured, func(r Record) bool { return !r.Passed || !isCatch(r.Default) })
}

func sameOutcome(a, b Record) bool {
	return a.Default == b.Default &&
		a.Witness == b.Witness && a.Finding == b.Finding && a.Settings == b.Settings && a.Health == b.Health && a.Metrics == b.Metrics &&
		(a.miss() == "") == (b.miss() == "") && a.Passed == b.Passed
}

func (r Record) miss() string {
	switch {
	case r.Test == "":
		return "not played"
	case !r.Passed:
		return r.Test + " failed"
	case r.Limit > 0 && r.After > r.Limit+allowance:
		return fmt.Sprintf("caught after %s, with a limit of %s", seconds(r.After), seconds(r.Limit))
	}
	return ""
}

func seconds(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
