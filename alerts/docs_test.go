package alerts

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	runbooks   = "../docs/runbooks/"
	repository = "https://github.com/stalewatch/stalewatch/blob/main/"
)

func TestEveryAlertIsComplete(t *testing.T) {
	for _, a := range shipped(t) {
		if !slices.Contains([]string{"critical", "warning", "info"}, a.Labels["severity"]) {
			t.Errorf("%s has severity %q", a.Name, a.Labels["severity"])
		}
		if a.Labels["cis_safeguard"] == "" || a.Labels["nist_csf"] == "" {
			t.Errorf("%s lacks a control label", a.Name)
		}
		if a.Annotations["summary"] == "" || a.Annotations["description"] == "" {
			t.Errorf("%s lacks a summary or a description", a.Name)
		}
		if want := repository + "docs/runbooks/" + a.Name + ".md"; a.Annotations["runbook_url"] != want {
			t.Errorf("%s should link to %s", a.Name, want)
		}
	}
}

func TestRunbooksMatchTheRules(t *testing.T) {
	pages := glob(t, runbooks+"*.md")
	for _, a := range shipped(t) {
		page := filepath.Clean(runbooks + a.Name + ".md")
		pages = slices.DeleteFunc(pages, func(p string) bool { return p == page })
		text := read(t, page)
		for _, want := range []string{"# " + a.Name + "\n", "## What to do\n"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks the heading %q", page, want)
			}
		}
	}
	if len(pages) > 0 {
		t.Errorf("runbooks with no alert: %q", pages)
	}
}

// expectRows checks that a page has one table row for each alert and no other, which starts with
// the given cells and goes on to a sentence.
func expectRows(t *testing.T, page string, cells func(alert) []string) {
	t.Helper()
	rows := slices.DeleteFunc(strings.Split(read(t, page), "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "| [Stalewatch")
	})
	for _, a := range shipped(t) {
		start := fmt.Sprintf("| [%s](runbooks/%[1]s.md) | %s | ", a.Name, strings.Join(cells(a), " | "))
		i := slices.IndexFunc(rows, func(row string) bool { return strings.HasPrefix(row, start) && strings.HasSuffix(row, ". |") })
		if i < 0 {
			t.Errorf("%s needs a row that starts %q and ends with a sentence", page, start)
			continue
		}
		rows = slices.Delete(rows, i, i+1)
	}
	for _, row := range rows {
		t.Errorf("%s has a row that matches no alert: %s", page, row)
	}
}

func TestIndexMatchesTheRules(t *testing.T) {
	expectRows(t, "../docs/alerts.md", func(a alert) []string {
		return []string{a.Labels["severity"], cmp.Or(a.For, "0s")}
	})
}

func TestMapOfControlsMatchesTheRules(t *testing.T) {
	const page = "../docs/controls.md"
	text := read(t, page)
	expectRows(t, page, func(a alert) []string {
		for _, label := range []string{"cis_safeguard", "nist_csf", "owasp_nhi"} {
			if id := a.Labels[label]; id != "" && !strings.Contains(text, "| `"+id+"` |") {
				t.Errorf("%s does not say what %s is", page, id)
			}
		}
		return []string{a.Labels["cis_safeguard"], a.Labels["nist_csf"], cmp.Or(a.Labels["owasp_nhi"], "-")}
	})
}
