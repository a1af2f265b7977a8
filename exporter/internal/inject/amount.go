package inject

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

const (
	cpu     = "cpu"
	memory  = "memory"
	storage = "ephemeral-storage"
)

// amount is a quantity in thousandths of a core or of a byte. Zero means that none is stated.
type amount float64

const (
	millicore amount = 1
	mebibyte  amount = 1000 << 20
)

// shortQuantity leaves out long exponents, which can take the parser minutes.
var shortQuantity = regexp.MustCompile(`^[0-9.]{1,24}([a-zA-Z]{1,2}|[eE][-+]?[0-9]{1,2})?$`)

// parseAmount gives zero for what is not a quantity. The API server will refuse such a pod anyway.
func parseAmount(text string) amount {
	if !shortQuantity.MatchString(text) {
		return 0
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0
	}
	return amount(math.Round(quantity.AsApproximateFloat64() * 1000))
}

func (a amount) format(resourceName string) string {
	if resourceName == cpu {
		return resource.NewMilliQuantity(int64(a), resource.DecimalSI).String()
	}
	return resource.NewQuantity(int64(math.Ceil(float64(a)/1000)), resource.BinarySI).String()
}

// over divides by a ratio, and rounds up to a whole millicore or mebibyte. With no ratio it gives zero.
func (a amount) over(ratio float64, resourceName string) amount {
	if ratio == 0 {
		return 0
	}
	step := mebibyte
	if resourceName == cpu {
		step = millicore
	}
	return amount(math.Ceil(float64(a/step)/ratio)) * step
}

// allowance is how much a container or a pod asks for and may use of one resource.
type allowance struct{ request, limit amount }

func (a allowance) plus(b allowance) allowance {
	return allowance{request: a.request + b.request, limit: a.limit + b.limit}
}

func (a allowance) atLeast(b allowance) allowance {
	return allowance{request: max(a.request, b.request), limit: max(a.limit, b.limit)}
}

// quantities holds raw JSON, because manifests write quantities as numbers too.
type quantities map[string]json.RawMessage

func (q quantities) of(name string) amount { return parseAmount(unquote(q[name])) }

type resources struct {
	Requests quantities `json:"requests,omitempty"`
	Limits   quantities `json:"limits,omitempty"`
}

func (r resources) isSet() bool { return len(r.Requests)+len(r.Limits) > 0 }

// of takes the limit for a request that is left out, as the API server does.
func (r resources) of(name string) allowance {
	size := allowance{request: r.Requests.of(name), limit: r.Limits.of(name)}
	if r.Requests[name] == nil {
		size.request = size.limit
	}
	return size
}

// with returns a copy in which the changes replace the values of the same names.
func (r resources) with(changes resources) resources {
	merged := resources{Requests: quantities{}, Limits: quantities{}}
	for _, source := range []resources{r, changes} {
		maps.Copy(merged.Requests, source.Requests)
		maps.Copy(merged.Limits, source.Limits)
	}
	return merged
}

func resourcesOf(size map[string]allowance) resources {
	spelled := resources{Requests: quantities{}, Limits: quantities{}}
	for name, a := range size {
		if a.request > 0 {
			spelled.Requests[name] = splice.Encode(a.request.format(name))
		}
		if a.limit > 0 {
			spelled.Limits[name] = splice.Encode(a.limit.format(name))
		}
	}
	if !spelled.isSet() {
		return resources{}
	}
	return spelled
}

func (s podSpec) isGuaranteed() bool {
	for _, c := range s.allContainers() {
		for _, name := range []string{cpu, memory} {
			if size := c.Resources.of(name); size.limit == 0 || size.request != size.limit {
				return false
			}
		}
	}
	return true
}

func (s podSpec) isBestEffort() bool {
	return s.total(cpu) == allowance{} && s.total(memory) == allowance{}
}

// total is what the whole pod counts as. A plain init container runs only beside the native sidecars before it.
func (s podSpec) total(name string) allowance {
	var running, duringStart allowance
	for _, c := range s.InitContainers {
		withThisOne := running.plus(c.Resources.of(name))
		duringStart = duringStart.atLeast(withThisOne)
		if c.RestartPolicy == "Always" {
			running = withThisOne
		}
	}
	for _, c := range s.Containers {
		running = running.plus(c.Resources.of(name))
	}
	sum := running.atLeast(duringStart)
	own := s.Resources.of(name)
	return allowance{request: cmp.Or(own.request, sum.request), limit: cmp.Or(own.limit, sum.limit)}
}
