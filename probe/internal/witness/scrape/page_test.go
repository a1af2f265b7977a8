package scrape

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/internal/view"
)

const samplePage = `# TYPE informer_store_resource_version gauge
informer_store_resource_version{group="",name="a",resource="secrets",version="v1"} 1.234567e+06
informer_store_resource_version{group="",name="b",resource="secrets",version="v1"} 17` + "\r" + `
informer_store_resource_version_other{resource="pods"} 1
something else that is no metric at all
leader_election_master_status{name="x"} 0
process_start_time_seconds 1.7e+09`

func TestParse(t *testing.T) {
	page, err := parse(strings.NewReader(strings.Repeat("x", 100_000) + "\n" + samplePage))
	if err != nil {
		t.Fatal(err)
	}
	want := Store{Version: "v1", Level: 17, Informers: 2}
	if len(page.Stores) != 1 || page.Stores[view.Resource{Name: "secrets"}] != want || *page.Leading || page.Started.Unix() != 1.7e9 {
		t.Fatalf("%+v", page)
	}
	for _, value := range []string{"NaN", "-1", "+Inf", "x"} {
		if _, err := parse(strings.NewReader(storeGauge + `{resource="pods"} ` + value)); err == nil {
			t.Errorf("%s was taken for a version", value)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestPageIsCapped(t *testing.T) {
	for _, r := range []io.Reader{endless{}, strings.NewReader(strings.Repeat(leaderGauge+" 1\n", maxKept/10))} {
		if _, err := parse(r); !errors.Is(err, errTooLarge) {
			t.Errorf("got %v", err)
		}
	}
}

func TestWiden(t *testing.T) {
	for _, c := range []struct {
		level      uint64
		near, want string
	}{
		{0, "5", ""},
		{7, "5", "7"},
		{7, "3000000000000005", "3000000000000007"},
		{2, "3999999999999999", "4000000000000002"},
		{999999999999999, "4000000000000002", "3999999999999999"},
		{999999999999999, "1000000000000002", "999999999999999"},
	} {
		if got := widen(c.level, c.near); got != c.want {
			t.Errorf("widen(%d, %s) = %s, want %s", c.level, c.near, got, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(samplePage)
	f.Add(storeGauge + `{resource="a\n"} 1e14 5`)
	f.Fuzz(func(t *testing.T, text string) {
		page, _ := parse(strings.NewReader(text))
		for resource, store := range page.Stores {
			if resource.Name == "" || store.Level >= gaugeModulus || store.Informers < 1 {
				t.Fatalf("%v: %+v", resource, store)
			}
		}
	})
}
