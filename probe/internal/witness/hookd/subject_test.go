package hookd

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// This is what an older library writes, and what the present one writes to an older sidecar.
const transcript = "../../../hook/testdata/protocol-1.jsonl"

func readTranscript(t testing.TB) string {
	content, err := os.ReadFile(transcript)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestTranscript(t *testing.T) {
	const scope = "apps/v1/deployments namespace=ns selector=app=x field-selector=metadata.name!=z"
	afterTick := [][]string{
		{"started -1m0s", "up false", "1 open cached " + scope, "2 open handled " + scope, "1 blind witness_down", "2 blind witness_down",
			"error forbidden", "1 sees forbidden", "2 sees forbidden", "up true"},
		{"1 replace [ns/a] 300B v10 2.2s", "2 replace [ns/a] 0B v10 2.2s", "1 sees", "2 sees"},
		{"1 put ns/b v11 300B 3.2s", "1 delete ns/a v12 3.2s"},
		{"relist", "error expired", "2 sees handler_blocked"},
		{"2 close"},
		{"1 sees informer_stopped"},
	}
	b := newBench(t)
	lines := strings.Split(strings.TrimSpace(readTranscript(t)), "\n")
	p := b.dial(lines[0])
	if got := p.replies.String(); got != `{"type":"welcome","protocol":1,"wants":{"reconciled":true,"reads":true,"unseen":true}}`+"\n" {
		t.Errorf("replied %s", got)
	}
	// Each report arrives 50 ms late, which must not show in any time.
	b.now = 1150 * time.Millisecond
	for _, line := range lines[1:] {
		if p.send(line); strings.Contains(line, `"tick"`) {
			b.expect(afterTick[0]...)
			afterTick, b.now = afterTick[1:], b.now+1100*time.Millisecond
		}
	}
	if len(afterTick) > 0 || p.ended {
		t.Errorf("%d reports are missing; replies: %s", len(afterTick), &p.replies)
	}
}

func TestSilenceAndLatenessAreBlindness(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	b.now = silenceLimit
	b.subject.review()
	b.expect()
	b.now = 20 * time.Second
	b.subject.review()
	b.expect("1 blind witness_down", "up false")

	// Reports that lay in the socket tell of the past, however recently they were read.
	p.send(tick(time.Second), tick(2*time.Second))
	b.expect()
	p.send(tick(b.now))
	b.expect()
	b.now += wakeTime
	p.send(tick(b.now))
	b.expect("1 sees", "up true")
}

func TestReconnectionKeepsCachesAndRestartDropsThem(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	p.send(`{"type":"open","view":2,"stage":"handled","path":"/api/v1/pods"}`, tick(0))
	b.take()
	p.unread.WriteString(`{"type":"objects","vi`)
	p.send()
	p.hangUp()
	b.expect("1 blind witness_down", "2 blind witness_down", "up false")
	if strings.Contains(p.replies.String(), "refusal") {
		t.Errorf("half a line was refused: %s", &p.replies)
	}

	p = b.dial(hello("P"), open, snapshot, synced)
	b.expect("up false", "1 replace [] 0B v5 0s", "1 blind witness_down", "2 blind witness_down")
	p.send(tick(0))
	b.expect("2 close", "1 sees", "up true")

	// The new process may be heard before the old one's connection has ended.
	b.now = time.Second
	b.dial(hello("Q"), open, snapshot, synced, tick(0))
	b.expect("started 1s", "up false", "3 open cached v1/pods", "3 blind witness_down", "3 replace [] 0B v5 1s", "3 sees", "up true")
	p.hangUp()
	b.expect("1 close")
}

func TestAShortLivedSecondProcessIsForgotten(t *testing.T) {
	b := newBench(t)
	controller := b.connected()
	b.dial(hello("Q"), open, snapshot, synced, tick(0)).hangUp()
	for b.now <= silenceLimit {
		if b.subject.status.up {
			t.Fatalf("at %v it is too soon to tell which process is the controller", b.now)
		}
		b.now += time.Second
		controller.send(tick(b.now))
	}
	if !b.subject.status.up || len(b.subject.processes) != 1 {
		t.Errorf("%+v, with %d processes", b.subject.status, len(b.subject.processes))
	}
}

func TestNewerConnectionWins(t *testing.T) {
	b := newBench(t)
	old := b.connected()
	b.dial(hello("P"), open, snapshot, synced, tick(0))
	b.take()
	old.send(`{"type":"close","view":1}`)
	if b.expect(); !old.ended {
		t.Error("the old connection lives on")
	}
}

func TestConditions(t *testing.T) {
	const stopped = `{"type":"state","view":1,"stopped":true}`
	for _, tc := range []struct {
		stops, named bool
		line, want   string
	}{
		{line: stopped, want: "1 sees informer_stopped"},
		{line: stopped, stops: true, named: true, want: "1 sees informer_stopped"},
		{line: stopped, stops: true, want: "1 close"},
		{line: `{"type":"state","view":1,"failing":0}`, want: "1 sees watch_failing"},
		{line: `{"type":"state","view":1,"untracked":"a reason of the future"}`, want: "1 blind unreadable"},
		{line: `{"type":"objects","view":1,"objects":[{"key":"no-uid","version":"6"}]}`, want: "1 blind unreadable"},
		{line: `{"type":"failures","view":1,"code":-1,"count":1,"future":{}}`, want: "error other"},
	} {
		b := newBench(t)
		b.stops, b.named = tc.stops, tc.named
		b.connected().send(tc.line, `{"type":"a message of the future","view":9}`, tick(0))
		b.expect(tc.want)
	}

	b := newBench(t)
	b.dial(hello("P"), open, `{"type":"state","view":1,"failing":-1}`, tick(0))
	b.expect("started 0s", "up false", "1 open cached v1/pods", "1 blind witness_down", "1 sees never_synced", "up true")
}

func TestOneOfANamedResourcesInformersMayBeRetired(t *testing.T) {
	b := newBench(t)
	b.stops, b.named = true, true
	peer := b.connected()
	peer.send(`{"type":"open","view":2,"stage":"cached","path":"/api/v1/namespaces/a/pods"}`, tick(0))
	b.take()
	peer.send(`{"type":"state","view":2,"stopped":true}`, tick(0))
	b.expect("2 close")
	peer.send(`{"type":"state","view":1,"stopped":true}`, tick(0))
	b.expect("1 sees informer_stopped")
	peer.send(`{"type":"open","view":3,"stage":"cached","path":"/api/v1/namespaces/b/pods"}`, tick(0))
	if calls := b.take(); !slices.Contains(calls, "1 close") {
		t.Errorf("after another informer has started: %q", calls)
	}
}

func TestOnlyUnscopedInformersLeaveTheWitnessDown(t *testing.T) {
	b := newBench(t)
	b.dial(hello("P"), `{"type":"open","view":1,"stage":"cached","path":"/healthz"}`, snapshot, synced, `{"type":"tick","unscoped":1}`)
	if got := b.subject.status; got.up || !strings.Contains(got.detail, ": 2. Add config.Wrap") {
		t.Errorf("got %+v", got)
	}
}

func TestCappedViewIsJudgedOnceThereIsRoom(t *testing.T) {
	b := newBench(t)
	b.full = true
	p := b.connected()
	b.full, b.now = false, readmitInterval
	if p.send(tick(b.now)); !p.ended {
		t.Fatal("no snapshot was asked for")
	}
	b.take()
	b.now += wakeTime
	b.dial(hello("P"), open, snapshot, synced, tick(b.now))
	if calls := strings.Join(b.take(), ","); !strings.Contains(calls, "1 replace") || !strings.Contains(calls, "1 sees") {
		t.Errorf("got %s", calls)
	}
}

func TestScope(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces":                         "v1/namespaces",
		"/api/v1/namespaces/api/pods":                "v1/pods namespace=api",
		"/clusters/c1/apis/example.com/v1/widgets":   "example.com/v1/widgets",
		"/apis/apps/v1/namespaces/apis/statefulsets": "apps/v1/statefulsets namespace=apis",
		"/api/v1/namespaces/ns/pods/one":             "",
		"/api/v1/<script>":                           "",
		"/api/v1/..":                                 "",
	} {
		if scope, ok := (&message{Path: path}).scope(); ok != (want != "") || ok && scope.String() != want {
			t.Errorf("%s: got %q, %t", path, scope, ok)
		}
	}
}

func TestBadReportsAreRefused(t *testing.T) {
	objects := func(object string) string { return `{"type":"objects","view":1,"objects":[` + object + `]}` }
	for want, lines := range map[string][]string{
		"must be a hello":     {open},
		"only protocol 1":     {`{"type":"hello","protocols":[2],"process":"P"}`},
		"not a JSON message":  {hello("P"), `{"type":"open","view":"secret-name"}`},
		"a line is longer":    {hello("P"), strings.Repeat("[", maxLine+1)},
		"a text is longer":    {hello("P"), open, snapshot, objects(`{"key":"` + strings.Repeat("k", maxText+1) + `"}`)},
		"out of range":        {hello("P"), `{"type":"tick","at":9223372036854775807}`},
		"not open":            {hello("P"), snapshot},
		"in use":              {hello("P"), open, open},
		"with no snapshot":    {hello("P"), open, synced},
		"before any snapshot": {hello("P"), open, objects(`{"key":"secret-name"}`)},
		"within a snapshot":   {hello("P"), open, snapshot, objects(`{"key":"secret-name","gone":true}`)},
	} {
		b := newBench(t)
		p := b.dial(lines...)
		status := b.subject.status
		if !p.ended || !strings.Contains(p.replies.String(), want) || status.up || !strings.Contains(status.detail, want) || strings.Contains(status.detail, "secret") {
			t.Errorf("%s: replies %s, status %+v", want, &p.replies, status)
		}
	}
}

func FuzzServe(f *testing.F) {
	f.Add([]byte(readTranscript(f)))
	f.Add([]byte(strings.Join([]string{hello("P"), open, snapshot, snapshot, synced, tick(time.Hour), synced}, "\n") + "\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		b := newBench(t)
		b.stops = true
		b.subject.serve(&peer{unread: *bytes.NewBuffer(input), hungry: func(struct{}) bool { return false }})
		if b.subject.status.up {
			t.Error("the witness is up with no connection")
		}
		b.subject.close()
		calls := strings.Join(b.take(), "\n") + "\n"
		for id := 1; id <= b.caches; id++ {
			if !strings.Contains(calls, fmt.Sprintf("\n%d close\n", id)) {
				t.Errorf("cache %d was not closed", id)
			}
		}
	})
}

func TestOnlyReconciledChangesAreTimed(t *testing.T) {
	b := newBench(t)
	p := b.dial(hello("P"), strings.Replace(open, "cached", "reconciled", 1), snapshot, synced, tick(0))
	b.take()
	p.send(`{"type":"objects","view":1,"objects":[{"key":"a","uid":"u","version":"6"},` +
		`{"key":"a","uid":"u","version":"7","dropped":true},{"key":"a","version":"8","gone":true}]}`)
	b.expect("1 reconciled a v6 exists true 0s", "1 dropped a v7 exists true 0s", "1 reconciled a v8 exists false 0s")
}

func TestAClosedViewNoLongerCountsAgainstTheCap(t *testing.T) {
	b := newBench(t)
	b.full = true
	p := b.connected()
	p.send(`{"type":"close","view":1}`)
	b.expect("withdraw")
}

func TestProgramsAreNamedOnce(t *testing.T) {
	b := newBench(t)
	for _, process := range []string{"P", "Q"} {
		b.dial(`{"type":"hello","protocols":[1],"process":"` + process + `","program":"manager"}`)
	}
	b.dial(hello("R"))
	if got := b.subject.programs(); len(got) != 1 || got[0] != "manager" {
		t.Errorf("got %q", got)
	}
}
