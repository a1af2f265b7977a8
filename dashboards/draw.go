package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/heatmap"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/statetimeline"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// neutral is the colour of the theme's text. It replaces Grafana's default base colour, green, which
// a missing value would get too.
const neutral = "text"

func steps(base string, above ...dashboard.Threshold) *dashboard.ThresholdsConfigBuilder {
	return dashboard.NewThresholdsConfigBuilder().
		Mode(dashboard.ThresholdsModeAbsolute).
		Steps(append([]dashboard.Threshold{{Color: base}}, above...))
}

func from(value float64, colour string) dashboard.Threshold {
	return dashboard.Threshold{Value: &value, Color: colour}
}

func legend() *common.VizLegendOptionsBuilder {
	return common.NewVizLegendOptionsBuilder().
		ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)
}

func tooltip(mode common.TooltipDisplayMode) *common.VizTooltipOptionsBuilder {
	return common.NewVizTooltipOptionsBuilder().Mode(mode).Sort(common.SortOrderDescending)
}

// lines draws series over time, and leaves a gap where one is absent.
func lines() *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().
		Min(0).
		SpanNulls(common.BoolOrFloat64{Bool: new(false)}).
		ShowPoints(common.VisibilityModeAuto).
		Thresholds(steps(neutral)).
		Legend(legend()).
		Tooltip(tooltip(common.TooltipDisplayModeMulti))
}

// linesWithLimit adds a dashed line at 1, for series that are multiples of a limit.
func linesWithLimit() *timeseries.PanelBuilder {
	return lines().AxisSoftMax(1.2).
		Thresholds(steps("transparent", from(1, "red"))).
		ThresholdsStyle(common.NewGraphThresholdsStyleConfigBuilder().Mode(common.GraphThresholdsStyleModeDashed))
}

// count draws one number, in a colour unless it is zero.
func count(colour string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().
		Orientation(common.VizOrientationAuto).
		GraphMode(common.BigValueGraphModeNone).
		ColorMode(common.BigValueColorModeValue).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(steps(neutral, from(1, colour)))
}

func verdictTimeline() *statetimeline.PanelBuilder {
	return statetimeline.NewPanelBuilder().
		Mappings(verdictMappings()).
		// Coloured by thresholds, a timeline would ignore the mappings.
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor(neutral)).
		Thresholds(steps(neutral)).
		NeverSpanNulls().
		MergeValues(true).
		ShowValue(common.VisibilityModeNever).
		FillOpacity(80).
		Legend(legend()).
		Tooltip(tooltip(common.TooltipDisplayModeSingle))
}

func buckets() *heatmap.PanelBuilder {
	return heatmap.NewPanelBuilder().
		Calculate(false).
		MaxDataPoints(120).
		Tooltip(heatmap.NewHeatmapTooltipBuilder().Mode(common.TooltipDisplayModeSingle)).
		YAxis(heatmap.NewYAxisConfigBuilder().Unit("s")).
		Color(heatmap.NewHeatmapColorOptionsBuilder().
			Mode(heatmap.HeatmapColorModeScheme).Scheme("Oranges").Fill("dark-orange").Exponent(0.5).Steps(64))
}

// column is the value of one query in a table.
type column struct {
	name string
	// colours is the colour of the text by value; the default is neutral.
	colours   *dashboard.ThresholdsConfigBuilder
	mappings  []dashboard.ValueMapping
	ascending bool
}

// organize holds the options of Grafana's transformation of that name.
type organize struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Rename  map[string]string `json:"renameByName"`
}

// rows draws a table with one column for each query, sorted by the first.
func rows(columns ...column) *table.PanelBuilder {
	t := table.NewPanelBuilder().
		Filterable(true).
		Thresholds(steps(neutral)).
		SortBy([]cog.Builder[common.TableSortByFieldState]{
			common.NewTableSortByFieldStateBuilder().DisplayName(columns[0].name).Desc(!columns[0].ascending),
		}).
		// The core group is the empty string, which is not a missing value.
		OverrideByName("group", []dashboard.DynamicConfigValue{{Id: "noValue", Value: "core"}}).
		OverrideByName("subject", []dashboard.DynamicConfigValue{{Id: "links", Value: []dataLink{controllerLink()}}})

	names := map[string]string{}
	for i, c := range columns {
		if len(columns) == 1 {
			names["Value"] = c.name
		}
		names["Value #"+refID(i)] = c.name
		style := []dashboard.DynamicConfigValue{{Id: "custom.cellOptions", Value: common.NewTableColorTextCellOptions()}}
		if c.colours != nil {
			colours, _ := c.colours.Build() // steps sets every field that the builder checks
			style = append(style, dashboard.DynamicConfigValue{Id: "thresholds", Value: colours})
		}
		if c.mappings != nil {
			style = append(style, dashboard.DynamicConfigValue{Id: "mappings", Value: c.mappings})
		}
		t.OverrideByName(c.name, style)
	}
	return t.
		WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: struct{}{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: organize{map[string]bool{"Time": true}, names}})
}

type dataLink struct {
	Title string `json:"title"`
	URL   string `json:"url"`
}

func controllerLink() dataLink {
	return dataLink{
		Title: "Open the controller",
		URL: "/d/stalewatch-controller?${datasource:queryparam}&${cluster:queryparam}" +
			"&var-namespace=${__data.fields.namespace:percentencode}&var-subject=${__value.raw:percentencode}&${__url_time_range}",
	}
}
