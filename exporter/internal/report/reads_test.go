package report

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestReadsReachEveryRenderingAsText(t *testing.T) {
	snapshot := fixture.Snapshot("private")
	subject := &snapshot.Subjects[0]
	subject.MayWatch = []view.Resource{{Group: "batch", Name: "cronjobs"}}
	subject.Resources[0].Reads = &view.Reads{
		Scanners:      []view.Scanner{{Caller: view.Caller{Function: "main.listAll<script>alert\x1b"}, Scanned: 10_000, PerSecond: 250}},
		StartedByRead: []view.ReadInformer{{Caller: view.Caller{Function: "main.getOne"}, Objects: 33_000, Bytes: 1 << 30, ObjectsRead: 1}},
	}
	r := Build(snapshot, NewHistory(time.Time{}), true)
	for name, write := range map[string]func(io.Writer) error{"text": r.WriteText, "page": r.WriteHTML, "JSON": r.WriteJSON} {
		var out strings.Builder
		if err := write(&out); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"main.listAll", "Add an index", "main.getOne", "33000", "DisableFor", "cronjobs.batch"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("the %s lacks %q", name, want)
			}
		}
		if strings.Contains(out.String(), "\x1b") || name == "page" && strings.Contains(out.String(), "<script>alert") {
			t.Errorf("the %s does not escape a function's name", name)
		}
	}
}

func TestAdviceOnAnInformerThatAReadStarted(t *testing.T) {
	for _, c := range []struct {
		objects, read int
		want          string
	}{{0, 0, "holds nothing"}, {1, 1, "Most of it"}, {2, 1, "live"}, {10, 6, "Most of it"}, {10, 0, "live"}} {
		if got := readInformerAdvice(view.ReadInformer{Objects: c.objects, ObjectsRead: c.read}); !strings.Contains(got, c.want) {
			t.Errorf("%d of %d read: %s", c.read, c.objects, got)
		}
	}
}

func TestAStandbyWithNoInformerIsNoConcern(t *testing.T) {
	subject := view.Subject{Name: "operator", Leader: &view.Leader{Standby: true}, Witnesses: []view.WitnessState{{Witness: view.WitnessHook}}}
	r := Build(&view.Snapshot{Subjects: []view.Subject{subject}}, NewHistory(time.Time{}), true)
	if r.Verdict != view.Standby || len(r.Concerns()) > 0 {
		t.Errorf("the verdict is %s, with the concerns %+v", r.Verdict, r.Concerns())
	}
}
