package scrape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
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

var errTooLarge = fmt.Errorf("the page is larger than %d MiB, or has more than %d MiB of informer gauges", maxPage>>20, maxKept>>20)

// Page is what we need of the subject's metrics.
type Page struct {
	Stores map[view.Resource]Store
	// Leading is nil if the subject exports no leader gauge.
	Leading *bool
	Started time.Time // zero if not exported
}

// Store is the gauges of one resource's informers.
type Store struct {
	Version   string // the API version
	Level     uint64 // the lowest; 0 if one has not synced
	Informers int
}

func parse(r io.Reader) (Page, error) {
	kept, err := keep(r)
	if err != nil {
		return Page{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(kept)
	if err != nil {
		return Page{}, errors.New("its informer, leader or start time gauges are not in the Prometheus text format")
	}
	page := Page{Stores: map[view.Resource]Store{}}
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

// keep reads the page as a stream, and returns only the lines of our three gauges.
func keep(r io.Reader) (*bytes.Buffer, error) {
	var kept bytes.Buffer
	lines := bufio.NewReaderSize(r, 16<<10)
	for total, atStart := 0, true; ; {
		line, err := lines.ReadSlice('\n')
		if atStart && wanted(line) {
			kept.Write(bytes.TrimRight(line, "\r\n"))
			kept.WriteByte('\n')
		}
		total += len(line)
		if total > maxPage || kept.Len() > maxKept {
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

func wanted(line []byte) bool {
	name := line[:max(bytes.IndexAny(line, "{ "), 0)]
	return string(name) == storeGauge || string(name) == leaderGauge || string(name) == startGauge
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
