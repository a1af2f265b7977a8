package hookd

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/view"
)

var pods = view.Resource{Name: "pods"}

func readsLine(report string) string { return `{"type":"reads","view":1,"reads":{` + report + `}}` }

func (b *bench) reads() *view.Reads {
	all, _ := b.subject.reportReads(epoch.Add(b.now))
	return all[pods]
}

func TestReadsAddUpAcrossRestarts(t *testing.T) {
	b := newBench(t)
	first := b.connected()
	if got := b.reads(); got != nil {
		t.Fatalf("a store whose reads are not counted shows %+v", got)
	}
	first.send(readsLine(`"gets":3,"lists":2,"scanned":1000,"objectsRead":7`), readsLine(`"gets":1,"lookups":5,"stale":1`))
	first.hangUp()
	b.dial(hello("Q"), open, snapshot, synced, readsLine(`"gets":10,"objectsRead":1,"startedBy":{"function":"main.f","source":"f.go:3"}`), tick(0))
	want := &view.Reads{
		Gets: 14, Lists: 2, Lookups: 5, Scanned: 1000, Stale: 1, ObjectsRead: 1,
		StartedByRead: []view.ReadInformer{{Caller: view.Caller{Function: "main.f", Source: "f.go:3"}, Objects: 33_000, Bytes: 1 << 30, ObjectsRead: 1}},
	}
	if diff := cmp.Diff(want, b.reads()); diff != "" {
		t.Error(diff)
	}
}

func TestScannersAreRankedByRecentRate(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	scan := func(function string, objects int) {
		p.send(readsLine(fmt.Sprintf(`"scans":[{"function":%q,"scanned":%d}]`, function, objects)))
	}
	scan("main.atStart", 1_000_000)
	for second := range 3600 {
		b.now += time.Second
		scan("main.steady", 100)
		scan(fmt.Sprint("main.once", second), 1)
	}
	got := b.reads().Scanners
	if len(got) != maxScannersShown || got[0].Function != "main.steady" || got[0].Scanned != 360_000 || got[0].PerSecond < 99 || got[0].PerSecond > 101 {
		t.Errorf("got %+v", got)
	}
	if kept := len(b.subject.reads[pods].scanners); kept > maxScanners {
		t.Errorf("%d scanners are kept", kept)
	}
}

func TestDivergentObjectsGoOnlyToALibraryThatListens(t *testing.T) {
	b := newBench(t)
	b.divergent = map[string]string{"ns/old": "3", "ns/missing": ""}
	p := b.connected()
	after := func(lines ...string) string {
		p.replies.Reset()
		b.now += time.Second
		p.send(append(lines, tick(b.now))...)
		return strings.TrimSpace(p.replies.String())
	}
	if got := after(); got != "" {
		t.Errorf("an older library was sent %s", got)
	}
	if got := after(readsLine("")); got != `{"type":"divergent","view":1,"objects":[{"key":"ns/missing"},{"key":"ns/old","version":"3"}]}` {
		t.Errorf("sent %s", got)
	}
	if got := after(); got != "" {
		t.Errorf("sent again: %s", got)
	}
	b.divergent = nil
	if got := after(); got != `{"type":"divergent","view":1}` {
		t.Errorf("sent %s", got)
	}
}

func TestReadsGate(t *testing.T) {
	b := newBench(t)
	b.subject.countsReads = false
	p := b.connected()
	p.send(readsLine(`"gets":1`))
	if strings.Contains(p.replies.String(), "reads") || b.reads() != nil {
		t.Errorf("replied %s, and shows %+v", &p.replies, b.reads())
	}
}

func TestReadsAndNamesOutOfRangeAreRefused(t *testing.T) {
	long := strings.Repeat("x", maxText+1)
	for _, line := range []string{
		readsLine(`"gets":-1`), readsLine(`"scanned":18446744073709551615`), readsLine(`"objectsRead":-1`),
		readsLine(`"scans":[{"function":"` + long + `"}]`), readsLine(`"scans":[` + strings.Repeat("{},", maxEntries) + `{}]`),
		`{"type":"reads","view":2,"reads":{}}`, `{"type":"unseen","unseen":[{"source":"` + long + `"}]}`,
	} {
		p := newBench(t).connected()
		p.send(line)
		if !p.ended || !strings.Contains(p.replies.String(), "refusal") {
			t.Errorf("accepted %.80s", line)
		}
	}
}

func TestStaleReadsNameTheLatestObjects(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	for i := range 2 * view.MaxExamples {
		p.send(readsLine(fmt.Sprintf(`"stale":2,"staleKeys":["ns/%d","ns/always"]`, i)))
	}
	_, findings := b.subject.reportReads(epoch)
	for _, f := range findings {
		if f.Kind == view.FindingStaleReads && (len(f.Examples) != view.MaxExamples || f.Examples[0].Key != "ns/always" || f.Examples[1].Key != "ns/39") {
			t.Errorf("got %+v", f)
		}
	}
}

func TestStaleReadsAreALowerBoundBeyondTheObjectsThatAreChecked(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	b.divergent = map[string]string{}
	for i := range maxDivergent {
		b.divergent[fmt.Sprint(i)] = "1"
	}
	b.now = time.Second
	p.send(readsLine(""), tick(b.now))
	if !b.reads().StaleAtLeast {
		t.Error("the count passes for exact")
	}
}
