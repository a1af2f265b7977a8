package main

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

var variableUse = regexp.MustCompile(`\$\{?([a-z]\w*)`)

func TestBoardsImportWithNoEdits(t *testing.T) {
	var uids []string
	for _, b := range boards() {
		model, err := b.build()
		if err != nil {
			t.Fatal(err)
		}
		uids = append(uids, *model.Uid)
		var variables []string
		for _, v := range model.Templating.List {
			variables = append(variables, v.Name)
		}
		if lacking := without([]string{"datasource", "cluster", "namespace", "subject"}, variables...); len(lacking) > 0 {
			t.Errorf("%s lacks the variables %q", b.name, lacking)
		}
		text, err := json.Marshal(model)
		if err != nil {
			t.Fatal(err)
		}
		for _, use := range variableUse.FindAllStringSubmatch(string(text), -1) {
			if !slices.Contains(variables, use[1]) {
				t.Errorf("%s uses $%s, which it does not define", b.name, use[1])
			}
		}
		if len(model.Links) == 0 || !slices.Equal(model.Links[0].Tags, model.Tags) {
			t.Errorf("%s does not link to the others", b.name)
		}
	}
	// People bookmark these.
	if want := []string{"stalewatch-fleet", "stalewatch-controller", "stalewatch-assurance"}; !slices.Equal(uids, want) {
		t.Errorf("UIDs are %q, want %q", uids, want)
	}
}

func builtPanels(t *testing.T) []*dashboard.Panel {
	t.Helper()
	var panels []*dashboard.Panel
	for _, b := range boards() {
		model, err := b.build()
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range model.Panels {
			if p.Panel != nil {
				panels = append(panels, p.Panel)
			}
		}
	}
	return panels
}

func TestEveryPanelExplainsItselfAndFits(t *testing.T) {
	for _, p := range builtPanels(t) {
		if *p.Description == "" || *p.FieldConfig.Defaults.Unit == "" || len(p.Targets) == 0 {
			t.Errorf("%s needs a description, a unit and a query", *p.Title)
		}
		if p.GridPos.W == 0 || p.GridPos.X+p.GridPos.W > 24 {
			t.Errorf("%s is off the grid: %+v", *p.Title, *p.GridPos)
		}
	}
}

func TestUnknownIsNeitherGreenNorZero(t *testing.T) {
	for _, p := range builtPanels(t) {
		defaults := p.FieldConfig.Defaults
		if _, err := strconv.ParseFloat(*defaults.NoValue, 64); err == nil {
			t.Errorf("%s shows a missing value as a number", *p.Title)
		}
		// Grafana gives a missing value the base colour, which is green unless set.
		if p.Type != "heatmap" && (defaults.Thresholds == nil || defaults.Thresholds.Steps[0].Color == fresh.colour()) {
			t.Errorf("%s shows a missing value in green", *p.Title)
		}
		text, err := json.Marshal(p)
		if err != nil {
			t.Fatal(err)
		}
		for _, filler := range []string{"vector(0)", `"spanNulls":true`} {
			if strings.Contains(string(text), filler) {
				t.Errorf("%s fills gaps with %s", *p.Title, filler)
			}
		}
	}
	if unknown.colour() == fresh.colour() || unknown < fresh {
		t.Error("fresh hides unknown")
	}
}
