package evidence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

const tick = 250 * time.Millisecond

var secrets = view.ID{Subject: "ctl", Resource: view.Resource{Name: "secrets"}, Stage: view.StageDelivered, Witness: view.WitnessTap}

func snapshot(results ...view.Result) *view.Snapshot {
	return &view.Snapshot{Taken: time.Now(), Subjects: []view.Subject{{Resources: []view.ResourceState{{Results: results}}}}}
}

func judge(l *Log, d time.Duration, results ...view.Result) {
	for range d / tick {
		l.Judged(snapshot(results...))
		time.Sleep(tick)
	}
}

// logged plays a scenario on a fake clock, and returns the lines that it wrote.
func logged(t *testing.T, options Options, play func(*Log)) (lines []string, records []Record) {
	t.Helper()
	var out bytes.Buffer
	synctest.Test(t, func(*testing.T) {
		l := NewLog(&out, options)
		play(l)
		l.Close()
	})
	for line := range strings.Lines(out.String()) {
		var r Record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		lines, records = append(lines, line), append(records, r)
	}
	return lines, records
}

func fresh() view.Result { return view.Result{ID: secrets, Verdict: view.Fresh, Limit: time.Minute} }

func TestAQuietMinuteIsOneSpanAndDeletionsCountApart(t *testing.T) {
	_, records := logged(t, Options{Cluster: "prod", Instance: "ns/pod"}, func(l *Log) {
		l.Lag(secrets, view.Lag{Duration: 20 * time.Millisecond, Count: 3})
		l.Lag(secrets, view.Lag{Duration: 90 * time.Millisecond, Count: 2, Deletion: true})
		judge(l, time.Minute+tick, fresh())
	})
	if len(records) != 3 {
		t.Fatalf("got %d records, want start, summary and stop", len(records))
	}
	for i, r := range records {
		if r.Format != 1 || r.Cluster != "prod" || r.Instance != "ns/pod" || r.Seq != uint64(i+1) || r.Run != records[0].Run {
			t.Errorf("record %d has the header %+v", i, r)
		}
	}
	want := []Coverage{{
		View: viewOf(secrets), LimitMS: 60000, Spans: []Span{{ToMS: 60000, Verdict: view.Fresh, MaxMS: 250}},
		Lags: Lags{Changes: 3, WorstLagMS: 20, Deletions: 2, WorstDeletionLagMS: 90},
	}}
	if diff := cmp.Diff(want, records[1].Summary.Views); diff != "" {
		t.Error(diff)
	}
}

func TestTimeWithoutSnapshotsHasNoSpan(t *testing.T) {
	_, records := logged(t, Options{}, func(l *Log) {
		judge(l, 5*time.Second+tick, fresh())
		time.Sleep(10*time.Second - tick)
		judge(l, 5*time.Second+tick, fresh())
	})
	want := []Span{{ToMS: 5000, Verdict: view.Fresh, MaxMS: 250}, {FromMS: 15000, ToMS: 20000, Verdict: view.Fresh, MaxMS: 250}}
	if diff := cmp.Diff(want, records[1].Summary.Views[0].Spans); diff != "" {
		t.Error(diff)
	}
}

func TestAClockStepOrANewLimitStartsANewSummary(t *testing.T) {
	for name, change := range map[string]func(*view.Snapshot){
		"clock": func(s *view.Snapshot) { s.Taken = s.Taken.Add(-time.Hour) },
		"limit": func(s *view.Snapshot) { s.Subjects[0].Resources[0].Results[0].Limit = time.Hour },
	} {
		_, records := logged(t, Options{}, func(l *Log) {
			judge(l, 5*time.Second, fresh())
			for range 8 {
				s := snapshot(fresh())
				change(s)
				l.Judged(s)
				time.Sleep(tick)
			}
		})
		if len(records) != 4 {
			t.Fatalf("%s: got %d records, want two summaries", name, len(records))
		}
		for _, r := range records[1:3] {
			if spans := r.Summary.Views[0].Spans; len(spans) != 1 || spans[0].FromMS != 0 || spans[0].ToMS != r.Time.Sub(r.Summary.From).Milliseconds() {
				t.Errorf("%s: spans %+v do not fill their summary", name, spans)
			}
		}
	}
}

func TestVolumeIsBoundedWhileEverythingFlaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	lines, records := logged(t, Options{}, func(l *Log) {
		results := make([]view.Result, 50)
		for range 2 * time.Minute / tick {
			for i := range results {
				results[i] = fresh()
				results[i].Resource.Name = fmt.Sprint("resource", i)
				results[i].Verdict = view.Verdicts()[random.IntN(4)]
				results[i].Staleness = time.Duration(random.Int64N(int64(time.Hour)))
				l.Event(view.Event{Kind: view.Healed, Time: time.Now(), ID: secrets})
			}
			judge(l, tick, results...)
		}
	})
	heals := 0
	for i, r := range records {
		if len(lines[i]) >= 16<<10 {
			t.Errorf("a line has %d bytes, which a container runtime would split", len(lines[i]))
		}
		if r.Type == TypeHeal {
			heals++
		}
		for j := 0; r.Summary != nil && j < len(r.Summary.Views); j++ {
			if n := len(r.Summary.Views[j].Spans); n > maxSpans {
				t.Errorf("a view has %d spans", n)
			}
		}
	}
	last := records[len(records)-1]
	if heals > eventBurst+120*eventsPerSecond || int(last.Dropped)+heals != 50*480 || last.Seq != last.Dropped+uint64(len(records)) {
		t.Errorf("%d heals written, %d dropped, last sequence number %d of %d records", heals, last.Dropped, last.Seq, len(records))
	}
}

func TestABlockedWriterStallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer func() { _ = reader.Close() }()
		l := NewLog(writer, Options{Interval: time.Second})
		judge(l, time.Hour, fresh()) // synctest fails a test that blocks for good
		if l.Records() != 0 || l.Dropped() < 3500-queueLines {
			t.Errorf("%d records written and %d dropped", l.Records(), l.Dropped())
		}
		before := time.Now()
		l.Close()
		l.Close()
		l.Event(view.Event{Kind: view.Healed})
		if waited := time.Since(before); waited > 2*closeTimeout {
			t.Errorf("closing took %s", waited)
		}
	})
}

// failsOnce writes half of its first line.
type failsOnce struct{ bytes.Buffer }

func (w *failsOnce) Write(p []byte) (int, error) {
	if w.Len() == 0 {
		n, _ := w.Buffer.Write(p[:len(p)/2])
		return n, errors.New("no space left on device")
	}
	return w.Buffer.Write(p)
}

func TestAFailedWriteSpoilsOneRecordOnly(t *testing.T) {
	var out failsOnce
	l := NewLog(&out, Options{})
	l.Close()
	_, second, _ := strings.Cut(out.String(), "\n")
	if !json.Valid([]byte(second)) || l.Dropped() != 1 || l.Records() != 1 {
		t.Errorf("%d written, %d dropped: %q", l.Records(), l.Dropped(), out.String())
	}
}

func TestObjectNamesAreOptInAndStayText(t *testing.T) {
	const key = "ns/<b>\"x\"\n\x1b[2J\u009b\u202e\x7f\U0001F600"
	for _, names := range []bool{false, true} {
		lines, records := logged(t, Options{ObjectNames: names}, func(l *Log) {
			l.Event(view.Event{Kind: view.EpisodeStarted, Time: time.Now(), ID: secrets, Episode: &view.Episode{Objects: []view.Object{{Key: key}}}})
		})
		if objects := records[1].Episode.Objects; names != (len(objects) == 1) || names && objects[0].Key != key {
			t.Errorf("with names %t, the objects are %q", names, objects)
		}
		if strings.ContainsFunc(strings.TrimSuffix(lines[1], "\n"), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("the line is not printable ASCII: %q", lines[1])
		}
	}
}

func TestAnEpisodeBringsTheSummaryForward(t *testing.T) {
	logged(t, Options{Interval: time.Hour}, func(l *Log) {
		judge(l, 20*time.Second, fresh())
		l.Event(view.Event{Kind: view.EpisodeEnded, Time: time.Now(), ID: secrets, Episode: &view.Episode{}})
		judge(l, earlySummaryDelay+tick, fresh())
		if l.Records() != 3 {
			t.Errorf("%d records are written, want start, episode and summary", l.Records())
		}
	})
}

func TestOnlyChangedSettingsAreRecorded(t *testing.T) {
	_, records := logged(t, Options{}, func(l *Log) {
		l.ConfigApplied([]spec.Subject{{Name: "a"}})
		l.ConfigApplied([]spec.Subject{{Name: "a"}})
		l.ConfigApplied([]spec.Subject{{Name: "b"}})
		l.ConfigRejected()
	})
	if len(records) != 5 || records[1].Config.Digest == records[2].Config.Digest || !records[2].Config.Applied || records[3].Config.Applied {
		t.Errorf("records: %+v", records)
	}
}

func TestAFloodOfOneRecordHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		l := NewLog(writer, Options{Interval: time.Second, ObjectNames: true})
		for range 3 * eventBurst {
			l.Event(view.Event{Kind: view.Healed, Time: time.Now(), ID: secrets})
		}
		large := &view.Episode{Objects: slices.Repeat([]view.Object{{Key: strings.Repeat("x", maxText)}}, maxListed)}
		for range eventBurst {
			l.Event(view.Event{Kind: view.EpisodeEnded, Time: time.Now(), ID: secrets, Episode: large})
		}
		// The queue is as full as events can make it, and nothing reads yet.
		staleWrites := view.Finding{Kind: view.FindingStaleWrites, Examples: []view.Example{{Key: large.Objects[0].Key}}}
		staleWrites.Add(7, string(view.WriteRevived))
		var out bytes.Buffer
		for round := range 40 {
			if round == 20 {
				go func() { _, _ = io.Copy(&out, reader) }() // until the test closes the pipe
			}
			s := snapshot(fresh())
			s.Subjects[0].Findings = []view.Finding{staleWrites}
			l.Judged(s)
			time.Sleep(tick)
		}
		l.Close()
		_ = writer.Close()
		synctest.Wait()
		for part, want := range map[string]int{`"type":"summary"`: 10, `"revived":7`: 1} {
			if got := strings.Count(out.String(), part); got != want {
				t.Errorf("%d records have %s, want %d", got, part, want)
			}
		}
		if !strings.Contains(out.String(), `"type":"episode_end"`) || l.Dropped() == 0 {
			t.Errorf("no episode was written, or none of the %d drops was counted", l.Dropped())
		}
	})
}
