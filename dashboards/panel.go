package main

import (
	"cmp"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

// panel is what every kind of panel has in common.
type panel struct {
	id                 uint32
	title, description string
	unit               string
	// empty is shown in place of a missing value. It is never a number.
	empty         string
	width, height uint32 // of a grid 24 wide; the height defaults to 8
	draw          cog.Builder[dashboard.Panel]
	queries       []query
}

type query struct{ expr, legend string }

// Build implements cog.Builder.
func (p panel) Build() (dashboard.Panel, error) {
	model, err := p.draw.Build()
	if err != nil {
		return model, err
	}
	model.Id, model.Title, model.Description = &p.id, &p.title, &p.description
	model.Datasource = new(datasource())
	model.GridPos = &dashboard.GridPos{W: p.width, H: cmp.Or(p.height, 8)}
	if model.FieldConfig == nil {
		model.FieldConfig = dashboard.NewFieldConfigSource()
	}
	model.FieldConfig.Defaults.Unit = &p.unit
	model.FieldConfig.Defaults.NoValue = new(cmp.Or(p.empty, "unknown"))
	if model.FieldConfig.Overrides == nil {
		// Encoded as null otherwise, where Grafana's schema wants a list.
		model.FieldConfig.Overrides = []dashboard.DashboardFieldConfigSourceOverrides{}
	}

	for i, q := range p.queries {
		target := prometheus.NewDataqueryBuilder().Datasource(datasource()).RefId(refID(i)).Expr(q.expr)
		if q.legend != "" {
			target.LegendFormat(q.legend)
		}
		switch model.Type {
		case "table":
			target.Instant().Format(prometheus.PromQueryFormatTable)
		case "stat":
			// A range query would go on showing the last value of a series that has gone.
			target.Instant()
		case "heatmap":
			target.Range().Format(prometheus.PromQueryFormatHeatmap)
		default:
			target.Range()
		}
		built, err := target.Build()
		if err != nil {
			return model, err
		}
		model.Targets = append(model.Targets, built)
	}
	return model, nil
}

func refID(i int) string { return string(rune('A' + i)) }
