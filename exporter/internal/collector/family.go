package collector

import (
	"fmt"
	"slices"

	"k8s.io/component-base/metrics"
)

var (
	subjectLabels  = []string{"subject"}
	resourceLabels = []string{"subject", "group", "resource"}
	viewLabels     = []string{"subject", "group", "resource", "stage", "witness"}
)

// family is one metric of a T. It is a counter if its name ends in "_total", and a gauge otherwise.
type family[T any] struct {
	stability metrics.StabilityLevel
	name      string
	label     string // its own label, beside those that name the T
	help      string
	value     func(T) samples
}

// samples maps each value of a family's own label to a series' value. Empty means absent.
type samples map[string]float64

// noLabel is the key of the one sample of a family without a label of its own.
const noLabel = ""

func declare[T any](c *Collector, labels []string, families []family[T]) {
	for _, f := range families {
		all := slices.Clone(labels)
		if f.label != noLabel {
			all = append(all, f.label)
		}
		c.descs[f.name] = metrics.NewDesc(prefix+f.name, f.help, all, nil, f.stability, "")
	}
}

func collect[T any](out scrape, families []family[T], item T, labels []string) {
	for _, f := range families {
		if out.wants(f.name) {
			out.samples(f.name, f.value(item), labels)
		}
	}
}

func wantsAny[T any](out scrape, families []family[T]) bool {
	return slices.ContainsFunc(families, func(f family[T]) bool { return out.wants(f.name) })
}

type number interface{ int | int64 | uint64 | float64 }

func one[N number](value N) samples { return samples{noLabel: float64(value)} }

func each[K ~string, N number](keys []K, value func(K) N) samples {
	all := samples{}
	for _, key := range keys {
		all[string(key)] = float64(value(key))
	}
	return all
}

// when leaves a measurement that is not known absent, rather than 0.
func (s samples) when(known bool) samples {
	if !known {
		return nil
	}
	return s
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// stableHelp marks a help text as component-base does, for metrics that its types cannot express.
func stableHelp(help string) string { return fmt.Sprintf("[%s] %s", metrics.STABLE, help) }
