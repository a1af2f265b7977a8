package crd

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

const noRights = "get list watch"

func TestEachSetOfRights(t *testing.T) {
	for _, c := range []struct {
		forbidden string
		source    view.DefinitionSource
		within    time.Duration
		perHour   int
	}{
		{"", view.SourceCRD, time.Second, 66},
		{"watch", view.SourceCRD, time.Minute, 135},
		{"list watch", view.SourceCRD, time.Minute, 135},
		{noRights, view.SourceOpenAPI, time.Minute, 135},
	} {
		t.Run("forbidden="+c.forbidden, func(t *testing.T) {
			onBench(t, c.forbidden, func(b *bench) {
				if state := b.expect(time.Second, "none"); state.Source != c.source {
					b.Errorf("source %s, want %s", state.Source, c.source)
				}
				b.write(20)
				if state := b.expect(c.within, "drift"); !state.Loosened || len(b.events) != 1 {
					b.Errorf("%d events, and %+v", len(b.events), state)
				}
				b.write(10)
				b.expect(c.within, "none")

				b.count()
				b.expect(time.Hour, "none")
				if requests := b.count(); requests > c.perHour {
					b.Errorf("%d requests in an idle hour, want at most %d", requests, c.perHour)
				}

				b.write(0)
				b.expect(c.within, "drift")
				b.write(10)
				if state := b.expect(c.within, "drift"); state.Changes[view.ChangeDeleted] != 1 || state.Changes[view.ChangeRecreated] != 1 {
					b.Errorf("changes: %v", state.Changes)
				}

				b.subject.Forget(widgets)
				b.count()
				time.Sleep(time.Hour)
				if requests := b.count(); requests > 0 || len(b.follower.trackers) > 0 {
					b.Errorf("%d requests and %d trackers after Forget", requests, len(b.follower.trackers))
				}
			})
		})
	}
}

func TestBuiltInResourcesCostNoLastingRequests(t *testing.T) {
	for _, forbidden := range []string{"", noRights} {
		onBench(t, forbidden, func(b *bench) {
			for range 10 {
				b.count()
				for _, r := range []view.Resource{{Name: "pods"}, {Group: "apps", Name: "deployments"}, {Group: "networking.k8s.io", Name: "ingresses"}} {
					if state := b.subject.State(r, b.facts, time.Now()); state != nil {
						b.Errorf("%s has a definition: %+v", r, state)
					}
				}
				time.Sleep(time.Hour)
			}
			if requests := b.count(); requests > 0 {
				b.Errorf("%d requests in the last hour", requests)
			}
		})
	}
}

func TestALateInstallationIsNoChange(t *testing.T) {
	for _, forbidden := range []string{"", noRights} {
		onBench(t, forbidden, func(b *bench) {
			b.write(0)
			if state := b.after(time.Minute); state != nil {
				b.Errorf("before the installation: %+v", state)
			}
			b.write(10)
			if b.expect(time.Minute, "none"); len(b.events) > 0 {
				b.Errorf("an event: %+v", <-b.events)
			}
		})
	}
}

func TestWhatHappenedDuringAnOutageIsReplayed(t *testing.T) {
	onBench(t, "", func(b *bench) {
		b.expect(time.Second, "none")
		b.set(func() { b.down = true })
		b.expect(time.Second, "unknown down")
		b.write(20)
		b.write(10)
		b.expect(time.Minute, "unknown down")
		b.set(func() { b.down = false })
		if state := b.expect(25*time.Second, "none"); state.Loosenings != 1 || len(state.Recent) != 2 {
			b.Errorf("the loosening and its revert were missed: %+v", state)
		}
		b.write(20)
		b.expect(time.Second, "drift")
		b.set(func() { b.down = true })
		b.expect(time.Second, "drift down")
	})
}

func TestAStalledWatchHidesNoChange(t *testing.T) {
	onBench(t, "", func(b *bench) {
		b.expect(time.Second, "none")
		b.set(func() { b.stalled = time.Now() })
		b.write(20)
		if state := b.after(160 * time.Second); state.Drift == 0 {
			b.Errorf("no drift: %+v", state)
		}
		b.write(10)
		b.expect(time.Second, "none")
		b.set(func() { b.stalled = time.Now().Add(time.Hour) })
		b.write(20)
		b.expect(5*time.Minute, "unknown down")
	})
}

func TestAStartingServerIsNotADeletion(t *testing.T) {
	onBench(t, noRights, func(b *bench) {
		b.expect(time.Second, "none")
		b.set(func() { b.down = true })
		b.expect(time.Minute, "unknown down")
		b.set(func() { b.down, b.hidden = false, true })
		for b.count(); b.count() == 0; {
			b.after(time.Second)
		}
		b.after(3 * time.Second)
		b.set(func() { b.hidden = false })
		if b.expect(time.Minute, "none"); len(b.events) > 0 {
			b.Errorf("an event: %+v", (<-b.events).Change)
		}
	})
}

func TestRightsComeAndGoWithoutAChange(t *testing.T) {
	onBench(t, "", func(b *bench) {
		b.expect(time.Second, "none")
		for _, step := range []struct {
			forbidden string
			source    view.DefinitionSource
		}{{noRights, view.SourceOpenAPI}, {"", view.SourceCRD}} {
			b.set(func() { b.forbidden = step.forbidden })
			if state := b.expect(21*time.Minute, "none"); state.Source != step.source || len(b.events) > 0 {
				b.Errorf("source %s, want %s; %d events", state.Source, step.source, len(b.events))
			}
		}
	})
}

func TestTheRefusalsOfAStartingServerAreSoonRetried(t *testing.T) {
	for _, forbidden := range []string{"watch", "list watch", noRights} {
		onBench(t, "", func(b *bench) {
			for i := range 3 {
				b.expect(time.Minute, "none")
				b.set(func() { b.down = true })
				b.after(time.Second)
				b.set(func() { b.down, b.forbidden = false, forbidden })
				b.after(5 * time.Second)
				b.set(func() { b.forbidden = "" })
				b.after(10 * time.Second)
				b.write(20)
				b.write(10)
				if state := b.expect(time.Second, "none"); state.Loosenings != uint64(i+1) {
					b.Fatalf("not watching again after %q was refused: %+v", forbidden, state)
				}
			}
		})
	}
}

func TestAnUndoingThatTheIndexNeverShowsIsSeen(t *testing.T) {
	onBench(t, noRights, func(b *bench) {
		b.set(func() { b.indexed = 10 })
		b.write(20)
		b.expect(time.Second, "none")
		b.write(10)
		b.expect(time.Minute, "drift")
	})
}

func TestARestartSetsOffAPoll(t *testing.T) {
	onBench(t, noRights, func(b *bench) {
		b.expect(10*time.Second, "none")
		b.facts.Started = time.Now()
		b.after(time.Second)
		b.write(20)
		b.expect(time.Minute, "drift") // unknown, had no poll come between the restart and the change
	})
}

func TestReceiptEndsDrift(t *testing.T) {
	onBench(t, "", func(b *bench) {
		held := "1"
		b.facts.Received = func(name, version string) bool {
			return name == "widgets.example.com" && version != "" && version <= held
		}
		b.expect(time.Second, "none")
		b.write(20)
		b.write(30)
		held = "2"
		b.expect(time.Second, "drift")
		held = "3"
		b.expect(time.Second, "none")
	})
}

func TestSubjectsShareTheFollowingAndAReloadKeepsDrift(t *testing.T) {
	onBench(t, "", func(b *bench) {
		b.expect(time.Second, "none")
		b.count()
		other := b.open(spec.Subject{Name: "b"})
		other.State(widgets, b.facts, time.Now())
		b.write(20)
		b.expect(time.Second, "drift")
		other.Close()

		if err := b.subject.Configure(spec.Subject{Name: "a"}); err != nil {
			b.Fatal(err)
		}
		b.expect(time.Second, "drift")
		if requests := b.count(); requests > 0 || len(b.events) != 2 {
			b.Errorf("%d further requests and %d events, want 0 and 2", requests, len(b.events))
		}
	})
}

func podJSON(defaultContainer string, starts map[string]time.Time) string {
	var statuses []string
	for name, start := range starts {
		statuses = append(statuses, fmt.Sprintf(`{"name":%q,"state":{"running":{"startedAt":%q}}}`, name, start.Format(time.RFC3339)))
	}
	return fmt.Sprintf(`{"metadata":{"annotations":{"kubectl.kubernetes.io/default-container":%q}},"status":{"containerStatuses":[%s]}}`,
		defaultContainer, strings.Join(statuses, ","))
}

func TestStartFromPods(t *testing.T) {
	type started = map[string]time.Time
	onBench(t, "", func(b *bench) {
		old := b.facts.Started
		b.facts.Started = time.Time{}
		b.subject = b.open(spec.Subject{Name: "sidecar", Pod: &spec.Pod{Namespace: "n", Name: "p"}})
		b.expect(time.Second, "none")
		b.write(20)
		if state := b.expect(2*time.Second, "unknown"); !strings.Contains(state.Detail, "pods cannot be read") {
			b.Errorf("no reason in %q", state.Detail)
		}
		now := time.Now()
		for _, step := range []struct{ pod, want string }{
			{podJSON("", started{"manager": old, "stalewatch": now}), "drift"},
			{podJSON("manager", started{"manager": old, "proxy": now}), "drift"},
			{podJSON("", started{"manager": now, "proxy": old}), "unknown"},
			{podJSON("manager", started{"manager": now, "proxy": old}), "none"},
		} {
			b.set(func() { b.pods = step.pod })
			b.expect(time.Minute, step.want)
		}

		b.facts.Started = old // a witness that misses the next restart
		b.write(30)
		b.expect(2*time.Second, "drift")
		b.set(func() { b.pods = podJSON("", started{"manager": time.Now()}) })
		b.expect(time.Minute, "none")
	})
	onBench(t, "", func(b *bench) {
		old := podJSON("", started{"manager": b.facts.Started})
		b.subject = b.open(spec.Subject{Name: "standalone", Definitions: spec.Definitions{PodSelector: "app=a"}})
		b.expect(time.Second, "none")
		b.set(func() { b.pods = `{"items":[` + old + `]}` })
		b.write(20)
		b.expect(2*time.Second, "drift")
		b.facts.Started = time.Now() // the replica that a witness sees
		restarted := podJSON("", started{"manager": time.Now()})
		b.set(func() { b.pods = `{"items":[` + restarted + "," + old + `]}` })
		b.expect(time.Minute, "drift")
		b.set(func() { b.pods = `{"items":[` + restarted + `,{}]}` })
		b.expect(time.Minute, "none")
	})
}

func TestWriter(t *testing.T) {
	entry := func(name string, second int, owns string) string {
		return fmt.Sprintf(`{"manager":%q,"operation":"Update","time":"2030-01-01T00:00:%02dZ","fieldsV1":{"f:spec":{%s}}}`, name, second, owns)
	}
	parse := func(entries ...string) (m []metav1.ManagedFieldsEntry) {
		if err := json.Unmarshal([]byte(`[`+strings.Join(entries, ",")+`]`), &m); err != nil {
			t.Fatal(err)
		}
		return m
	}
	const versions, conversion, bundle = `"f:versions":{}`, `"f:conversion":{"f:strategy":{}}`, `"f:conversion":{"f:caBundle":{}}`
	before := parse(entry("helm", 1, versions+","+conversion), entry("injector", 5, bundle))
	for _, c := range []struct {
		after []metav1.ManagedFieldsEntry
		kind  view.ChangeKind
		want  string
	}{
		{parse(entry("helm", 1, conversion), entry("injector", 9, bundle), entry("edit", 1, versions)), view.ChangeSchema, "edit"},
		{before, view.ChangeSchema, "helm"}, // twice within a second
		{parse(entry("helm", 2, versions+","+conversion), entry("injector", 5, bundle)), view.ChangeConversion, "helm"},
		{before, view.ChangeConversion, ""},
		{parse(), view.ChangeSchema, ""},
	} {
		if got := writer(before, c.after, []view.ChangeKind{c.kind}); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.after, got, c.want)
		}
	}
}

func FuzzSight(f *testing.F) {
	f.Add([]byte((&server{maximums: []int{1}}).crd(1)))
	f.Add([]byte(`{"metadata":{"managedFields":[{"manager":"m","time":"2030-01-01T00:00:00Z","fieldsV1":{"f:spec":{"f:versions":{}}}},{}]}}`))
	f.Fuzz(func(t *testing.T, object []byte) {
		sighting, _, err := parseSighting(object, metav1.ObjectMeta{})
		if err == nil && (sighting.By.After(time.Now()) || sighting.After.After(sighting.By)) {
			t.Errorf("a change between %v and %v", sighting.After, sighting.By)
		}
	})
}

func TestSeveralEditsInOneSightingNameNoWriter(t *testing.T) {
	object := []byte(strings.Replace((&server{maximums: []int{1}}).crd(1), `"uid":"u"`, `"uid":"u","generation":3`, 1))
	for before, named := range map[int64]bool{1: false, 2: true} {
		sighting, _, err := parseSighting(object, metav1.ObjectMeta{UID: "u", Generation: before})
		if err != nil || (sighting.Writer != nil) != named {
			t.Errorf("from generation %d to 3: a writer is named: %t, error: %v", before, sighting.Writer != nil, err)
		}
	}
}

func TestARotatedBundleDoesNotDateADefinition(t *testing.T) {
	var crd metav1.ObjectMeta
	if err := json.Unmarshal([]byte(`{"generation":5,"managedFields":[
{"manager":"helm","time":"2020-01-01T00:00:00Z","fieldsV1":{"f:spec":{"f:versions":{}}}},
{"manager":"injector","time":"2021-01-01T00:00:00Z","fieldsV1":{"f:spec":{"f:conversion":{"f:webhook":{"f:clientConfig":{"f:caBundle":{}}}}}}}]}`), &crd); err != nil {
		t.Fatal(err)
	}
	if written := writtenBy(crd, time.Now()); written.Year() != 2020 {
		t.Errorf("written by %s", written)
	}
}
