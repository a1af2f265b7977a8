package clients_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const (
	streaming  = "client-go, streaming lists"
	paged      = "client-go, plain lists"
	runtime    = "controller-runtime"
	pythonList = "Python, list first"
	pythonBare = "Python, bare watch loop"
	javascript = "JavaScript informer"
	fluentName = "kubernetes-fluent-client"
)

type column struct {
	name  string
	start library
}

var columns = []column{
	{streaming, goSample(sample.Options{})},
	{paged, goSample(sample.Options{Env: []string{"KUBE_FEATURE_WatchListClient=false"}})},
	{runtime, goSample(sample.Options{Program: sample.Runtime})},
	{pythonList, python("list")},
	{pythonBare, python("bare")},
	{javascript, node("informer.mjs", "@kubernetes/client-node")},
	{fluentName, fluent("600")},
}

// outcome is a verdict with its cause, and whether the client's cache is in truth right.
type outcome struct {
	verdict, cause string
	right          bool
}

var fresh = outcome{verdict: "fresh", right: true}

func stale(cause string) outcome { return outcome{verdict: "stale", cause: cause} }

// scenario is one row of the matrix. Each leaves at most the ConfigMap a wrong.
type scenario struct {
	name   string
	play   func(*lane, *client)
	usual  outcome
	except map[string]outcome
	// start replaces a column's client.
	start map[string]library
}

var scenarios = []scenario{
	{name: "Healthy: watches time out, and expire with 410", usual: fresh, play: func(l *lane, c *client) {
		for _, end := range []func(fault.Match) int{l.faults.Cut, l.faults.Expire} {
			l.maps.Update("b")
			c.awaitCurrent()
			l.renewWatches(end)
		}
		l.maps.Create("c")
		c.awaitCurrent()
		l.maps.Delete("a")
		l.t.Cleanup(func() { l.Now(sw.NoEpisode(l.view)) })
	}},
	{name: "Half-open connection", usual: stale("watch_silent"), play: func(l *lane, _ *client) {
		l.faults.Blackhole(subjectOnly)
		l.maps.Update("a")
	}},
	{name: "Stalled watch; an object is deleted and made again", usual: stale("watch_silent"), play: func(l *lane, _ *client) {
		l.faults.Stall(subjectOnly)
		l.maps.Delete("a")
		l.maps.Create("a")
	}},
	{name: "Lost delete event", usual: stale("event_lost"), play: loseDeletion},
	{
		name: "Lost delete event, with lists beside the watch", usual: stale("event_lost"), play: listAndLoseDeletion,
		except: map[string]outcome{
			pythonList: {"unknown", "list_beside_watch", false},
			pythonBare: {"unknown", "list_beside_watch", false},
			javascript: {"unknown", "list_beside_watch", false},
			fluentName: {"unknown", "list_beside_watch", true},
		},
		start: map[string]library{fluentName: fluent("2")},
	},
	{
		name: "Deletion between two watches", usual: fresh, except: map[string]outcome{pythonBare: stale("deletion_not_sent")},
		play: func(l *lane, _ *client) {
			l.faults.Stall(subjectOnly)
			l.maps.Delete("a")
			l.renewWatches(l.faults.Cut)
		},
	},
	{
		name: "Relist returns older state", usual: stale("version_regression"), except: map[string]outcome{pythonBare: fresh},
		play: func(l *lane, c *client) {
			old := l.maps.ListVersion()
			l.maps.Delete("a")
			c.awaitCurrent()
			l.faults.ReplayList(subjectOnly, old)
			l.faults.StallAll(subjectOnly)
			l.renewWatches(l.faults.Expire)
		},
	},
	{name: "Rights withdrawn", usual: stale("forbidden"), play: func(l *lane, _ *client) {
		l.faults.Refuse(subjectOnly, http.StatusForbidden)
		l.faults.Stall(subjectOnly)
		l.faults.Cut(subjectOnly)
		l.maps.Update("a")
	}},
	{name: "Frozen process", usual: stale("not_reading"), play: func(l *lane, c *client) {
		c.freeze()
		l.maps.Delete("a")
	}},
	{
		name: "Deletion while the sidecar is down", usual: fresh, except: map[string]outcome{pythonBare: {"unknown", "watch_restarted", false}},
		play: func(l *lane, c *client) {
			l.awaitSaved(2)
			l.Kill()
			l.maps.Delete("a")
			if c.awaitRetries != nil {
				c.awaitRetries()
			}
			l.Restart()
		},
	},
	{
		name: "Deletion while the client restarts", usual: fresh, except: map[string]outcome{pythonBare: {"unknown", "watch_restarted", true}},
		play: restartAndDelete,
	},
}

func loseDeletion(l *lane, _ *client) {
	l.faults.Drop(subjectOnly, fault.Deletion("a"))
	l.maps.Delete("a")
	l.maps.Update("b")
}

func listAndLoseDeletion(l *lane, c *client) {
	api := l.api().ConfigMaps(l.maps.Namespace)
	l.every(2*time.Second, func() { _, _ = api.List(l.t.Context(), metav1.ListOptions{}) })
	loseDeletion(l, c)
}

func restartAndDelete(l *lane, c *client) {
	c.Kill()
	l.awaitWatches(0) // or the old watch could still take the deletion
	l.maps.Delete("a")
	c.restart()
}

func (s scenario) outcomeFor(c column) outcome { return cmp.Or(s.except[c.name], s.usual) }

func TestMatrix(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		for _, column := range columns {
			t.Run(s.name+"/"+column.name, func(t *testing.T) {
				t.Parallel()
				start := column.start
				if other := s.start[column.name]; other != nil {
					start = other
				}
				l := newLane(t)
				c := l.run(start)
				s.play(l, c)
				l.expect(c, s.outcomeFor(column))
			})
		}
	}
}

// expect waits for an outcome, and checks it against the client's true cache.
func (l *lane) expect(c *client, want outcome) {
	l.t.Helper()
	if want.right {
		c.awaitCurrent()
	} else {
		c.Await("to go wrong", func() error {
			if wrong := c.wrong(); len(wrong) != 1 {
				return fmt.Errorf("it has %v wrong", wrong)
			}
			return nil
		})
	}
	switch want.verdict {
	case "fresh":
		// By its count the view is this process's, and not that of one that was just killed.
		l.Eventually(sw.Fresh(l.view), l.countsObjectsOf(c))
		l.staysFresh()
	case "stale":
		// The margin is for a busy machine.
		rig.Within(l.t, 2*limit, "the end of a fresh verdict", func() error { return sw.NotVerdict(l.view, "fresh")(l.Metrics()) })
		wrong := c.wrong()
		l.AwaitReport(l.view, "stale", want.cause, wrong)
		if now := c.wrong(); !maps.Equal(now, wrong) {
			l.t.Errorf("the client was blamed for %v, and has %v wrong", wrong, now)
		}
	default:
		began := time.Now()
		l.AwaitReport(l.view, "unknown", want.cause, l.only("a", "ghost"))
		l.Always(max(pastLimit-time.Since(began), time.Second), sw.Unknown(l.view), sw.NoEpisode(l.view))
	}
	if wrong := c.wrong(); (len(wrong) == 0) != want.right {
		l.t.Errorf("the verdict is %s, and the client has %v wrong", want.verdict, wrong)
	}
}

// countsObjectsOf holds if the tap counts the client's objects once for each watch that it has open.
func (l *lane) countsObjectsOf(c *client) sw.Condition {
	return func(m sw.Metrics) error {
		watches := l.faults.Watches(fault.Match{Resource: "configmaps", Where: subjectOnly.Where})
		return sw.Equals("cache_objects", l.view, float64(len(c.cache())*max(watches, 1)))(m)
	}
}

func matrixTable() string {
	var table strings.Builder
	table.WriteString("| What happens |")
	for _, c := range columns {
		fmt.Fprintf(&table, " %s |", c.name)
	}
	table.WriteString("\n|" + strings.Repeat("---|", len(columns)+1) + "\n")
	for _, s := range scenarios {
		fmt.Fprintf(&table, "| %s |", s.name)
		for _, c := range columns {
			switch o := s.outcomeFor(c); {
			case o.verdict != "unknown":
				fmt.Fprintf(&table, " %s |", o.verdict)
			case o.right:
				fmt.Fprintf(&table, " **unknown** (`%s`; the cache is right) |", o.cause)
			default:
				fmt.Fprintf(&table, " **unknown** (`%s`; the cache is wrong) |", o.cause)
			}
		}
		table.WriteString("\n")
	}
	return table.String()
}

// TestTheManualHasTheMatrix publishes what TestMatrix asserts.
func TestTheManualHasTheMatrix(t *testing.T) {
	const begin, end = "<!-- begin matrix -->\n", "<!-- end matrix -->\n"
	path := filepath.Join(rig.Root(t), "docs", "clients.md")
	page, err := os.ReadFile(path)
	rig.Check(t, err)
	before, rest, _ := strings.Cut(string(page), begin)
	table, after, found := strings.Cut(rest, end)
	switch {
	case !found:
		t.Fatalf("%s lacks the matrix's markers", path)
	case os.Getenv("UPDATE_GOLDEN") != "":
		rig.Check(t, os.WriteFile(path, []byte(before+begin+matrixTable()+end+after), 0o644))
	case table != matrixTable():
		t.Errorf("the matrix in %s is out of date; run `make generate`", path)
	}
}
