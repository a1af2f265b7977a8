package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

const (
	tag = "stalewatch"

	// inPlace and inScope are the label matchers of the variables. "All" is ".*", which also matches
	// series that have no cluster or namespace label.
	inPlace = `cluster=~"$cluster", namespace=~"$namespace"`
	inScope = inPlace + `, subject=~"$subject"`
	// bySubject identifies a subject, whatever its replicas and shards.
	bySubject = "cluster, namespace, subject"
)

// board is one dashboard.
type board struct {
	name, title, description string
	from, refresh            string
	// oneSubject makes the subject a single choice.
	oneSubject  bool
	variables   []cog.Builder[dashboard.VariableModel]
	annotations []cog.Builder[dashboard.AnnotationQuery]
	rows        []row
}

type row struct {
	title  string
	panels []panel
}

//nolint:staticcheck // The v2 model that the SDK prefers needs Grafana 12 or later.
func (b board) build() (dashboard.Dashboard, error) {
	subject := labelVariable("subject", `stalewatch_verdict{`+inPlace+`}`)
	if !b.oneSubject {
		subject = anyOf(subject).AllValue(".*")
	}
	d := dashboard.NewDashboardBuilder("stalewatch / "+b.title).
		Uid(tag+"-"+b.name).
		Description(b.description).
		Tags([]string{tag}).
		Time(b.from, "now").
		Refresh(b.refresh).
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("stalewatch").
			Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).IncludeVars(true).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("data source").Type("prometheus")).
		WithVariable(anyOf(labelVariable("cluster", "stalewatch_verdict")).AllValue(".*")).
		WithVariable(anyOf(labelVariable("namespace", `stalewatch_verdict{cluster=~"$cluster"}`)).AllValue(".*")).
		WithVariable(subject)
	for _, v := range b.variables {
		d.WithVariable(v)
	}
	for _, a := range b.annotations {
		d.Annotation(a)
	}
	var id uint32
	for _, r := range b.rows {
		id++
		d.WithRow(dashboard.NewRowBuilder(r.title).Id(id))
		for _, p := range r.panels {
			id++
			p.id = id
			d.WithPanel(p)
		}
	}
	model, err := d.Build()
	// The SDK's default tucks links and annotation switches away in a menu.
	for i := range model.Links {
		model.Links[i].Placement = nil
	}
	for i := range model.Annotations.List {
		model.Annotations.List[i].Placement = nil
	}
	return model, err
}

func datasource() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

func labelVariable(label, selector string) *dashboard.QueryVariableBuilder {
	query := "label_values(" + selector + ", " + label + ")"
	return dashboard.NewQueryVariableBuilder(label).
		Datasource(datasource()).
		Query(dashboard.StringOrMap{String: &query}).
		Definition(query).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).
		Sort(dashboard.VariableSortAlphabeticalAsc)
}

// anyOf lets a variable take several values, and starts it at all of them.
func anyOf(v *dashboard.QueryVariableBuilder) *dashboard.QueryVariableBuilder {
	return v.Multi(true).IncludeAll(true).Current(dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{String: new("All")},
		Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	})
}
