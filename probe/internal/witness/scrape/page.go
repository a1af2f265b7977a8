package scrape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

const (
	storeGauge  = "informer_store_resource_version"
	leaderGauge = "leader_election_master_status"
	startGauge  = "process_start_time_seconds"

	// maxPage caps what is read, and maxKept the lines of it that we need.
	maxPage = 64 << 20
	maxKept = 1 << 20
	// gaugeDigits is how much of a version the gauge holds: what a float can.
	gaugeDigits  = 15
	gaugeModulus = 1_000_000_000_000_000
)

var errTooLarge = fmt.Errorf("the page is larger than %d MiB, or has more than %d MiB of informer gauges or %d work queues",
	maxPage>>20, maxKept>>20, maxQueues)

// foreignPrefixes begin the names of series that stalewatch, Envoy, Istio's agent and Linkerd's proxy export.
var foreignPrefixes = []string{"stalewatch_build_info", "envoy_server_", "envoy_cluster_", "istio_agent_", "istio_requests_", "proxy_build_info"}

var metricName = regexp.MustCompile(`^[a-zA-Z_:][\w:]*$`)

// Page is what we need of the subject's metrics.
type Page struct {
	Host   string
	Stores map[view.Resource]Store
	Queues map[string]Queue // by name
	// Leading is nil if the subject exports no leader gauge.
	Leading *bool
	Started time.Time // zero if not exported
	// HasSamples is true of any page of metrics, and FromRuntime of one with some of controller-runtime's.
	HasSamples, FromRuntime bool
	// Foreign is true if it has series that only stalewatch or a mesh proxy exports.
	Foreign bool
}

// isControllers reports whether the page has what a witness needs, or will have once its replica leads.
func (p Page) isControllers() bool {
	standsBy := p.Leading != nil && !*p.Leading
	return len(p.Stores) > 0 || len(p.Queues) > 0 || p.FromRuntime || standsBy
}

// Store is the gauges of one resource's informers.
type Store struct {
	Version   string // the API version
	Level     uint64 // the lowest; 0 if one has not synced
	Informers int
}

func parse(r io.Reader) (Page, error) {
	page := Page{Stores: map[view.Resource]Store{}, Queues: map[string]Queue{}}
	kept, err := page.scan(r)
	if err != nil {
		return Page{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(kept)
	if err != nil {
		return Page{}, errors.New("its informer, leader or start time gauges are not in the Prometheus text format")
	}
	for _, m := range families[storeGauge].GetMetric() {
		value := m.GetUntyped().GetValue()
		resource := view.Resource{Group: label(m, "group"), Name: label(m, "resource")}
		if !(value >= 0 && value < gaugeModulus) || resource.Name == "" {
			return Page{}, fmt.Errorf("a series of %s has no resource label, or a value that is no version", storeGauge)
		}
		store := page.Stores[resource]
		store.Informers++
		if store.Informers == 1 || uint64(value) < store.Level {
			store.Version = label(m, "version")
			store.Level = uint64(value)
		}
		page.Stores[resource] = store
	}
	for _, m := range families[leaderGauge].GetMetric() {
		page.Leading = new(m.GetUntyped().GetValue() == 1 || page.Leading != nil && *page.Leading)
	}
	for _, m := range families[startGauge].GetMetric() {
		if seconds := m.GetUntyped().GetValue(); seconds > 0 && seconds < 1e11 {
			page.Started = time.UnixMilli(int64(seconds * 1000))
		}
	}
	return page, nil
}

// scan reads the page as a stream. It takes in the work queues, and returns the lines of our three gauges.
func (p *Page) scan(r io.Reader) (*bytes.Buffer, error) {
	var kept bytes.Buffer
	lines := bufio.NewReaderSize(r, 16<<10)
	for total, atStart := 0, true; ; {
		line, err := lines.ReadSlice('\n')
		if atStart {
			p.scanLine(line, &kept)
		}
		total += len(line)
		if total > maxPage || kept.Len() > maxKept || len(p.Queues) > maxQueues {
			return nil, errTooLarge
		}
		switch atStart = err == nil; {
		case errors.Is(err, io.EOF):
			return &kept, nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

func (p *Page) scanLine(line []byte, kept *bytes.Buffer) {
	name := line[:max(bytes.IndexAny(line, "{ "), 0)]
	sample := line[len(name):]
	if !p.HasSamples && metricName.Match(name) {
		_, _, p.HasSamples = splitSample(string(bytes.TrimSpace(sample)))
	}
	p.FromRuntime = p.FromRuntime || bytes.HasPrefix(name, []byte("controller_runtime_"))
	for _, prefix := range foreignPrefixes {
		p.Foreign = p.Foreign || bytes.HasPrefix(name, []byte(prefix))
	}
	if series, ok := seriesOfQueues[string(name)]; ok {
		addQueueSample(p.Queues, series, sample)
	}
	if string(name) == storeGauge || string(name) == leaderGauge || string(name) == startGauge {
		kept.Write(bytes.TrimRight(line, "\r\n"))
		kept.WriteByte('\n')
	}
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

// widen restores the digits that the gauge drops, by taking the version nearest to ours.
func widen(level uint64, near string) string {
	if level == 0 {
		return ""
	}
	cut := len(near) - gaugeDigits
	if cut <= 0 || !ledger.Ordered(near) {
		return strconv.FormatUint(level, 10)
	}
	high, err := strconv.ParseUint(near[:cut], 10, 64)
	low, _ := strconv.ParseUint(near[cut:], 10, 64)
	switch {
	case err != nil:
		return fmt.Sprintf("%s%015d", near[:cut], level)
	case level > low+gaugeModulus/2:
		high--
	case low > level+gaugeModulus/2:
		high++
	}
	if high == 0 {
		return strconv.FormatUint(level, 10)
	}
	return fmt.Sprintf("%d%015d", high, level)
}
