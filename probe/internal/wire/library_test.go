package wire

import (
	"bytes"
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// BenchmarkJSONWatch compares the CPU time of this package's scanner with that of the libraries that could
// replace it. gjson cannot read a stream, so encoding/json cuts the events for it.
func BenchmarkJSONWatch(b *testing.B) {
	const events = 1000
	event := `{"type":"MODIFIED","object":{"kind":"Thing","metadata":{"name":"a","namespace":"n","uid":"u","resourceVersion":"7"},` +
		`"spec":{"items":[` + strings.Repeat(`{"name":"a-field","value":"some text of a usual length","port":8080},`, 40) + "{}]}}}\n"
	stream := bytes.Repeat([]byte(event), events)
	readers := map[string]func() (next func() (name string)){
		"wire": func() func() string {
			watch := must(NewWatch(bytes.NewReader(stream), asJSON))
			return func() string { return must(watch.Next()).Object.Name }
		},
		"json": func() func() string {
			decoder := json.NewDecoder(bytes.NewReader(stream))
			return func() string {
				var e struct {
					Type   string
					Object struct {
						Metadata struct{ Name, Namespace, UID, ResourceVersion string }
					}
				}
				return must(&e, decoder.Decode(&e)).Object.Metadata.Name
			}
		},
		"gjson": func() func() string {
			decoder := json.NewDecoder(bytes.NewReader(stream))
			var raw json.RawMessage
			return func() string {
				return gjson.GetBytes(*must(&raw, decoder.Decode(&raw)), "object.metadata.name").Str
			}
		},
	}
	for name, open := range readers {
		b.Run(name, func(b *testing.B) {
			before := cpuTime()
			for b.Loop() {
				next := open()
				for range events {
					if got := next(); got != "a" {
						b.Fatalf("read the name %q", got)
					}
				}
			}
			b.ReportMetric(float64(cpuTime()-before)/float64(b.N*events), "cpu-ns/event")
		})
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(&usage, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
