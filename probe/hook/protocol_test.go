package hook

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/client-go/tools/cache"
)

var update = flag.Bool("update", false, "rewrite the golden transcript")

// The sidecar's tests read the same file, which is all that the two modules share.
const transcript = "testdata/protocol-1.jsonl"

func TestTranscript(t *testing.T) {
	b := newBench(t)
	tracker, indexer := newTracker(b.reporter), cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, cache.Indexers{})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(indexer.AddIndexers(tracker.indexers()))
	informer := &scripted{store: indexer}
	tracker.informer = informer
	var h cache.ResourceEventHandler
	handle, err := tracker.addHandler(cache.ResourceEventHandlerFuncs{}, func(wrapped cache.ResourceEventHandler) (registration, error) {
		h = wrapped
		return scriptedRegistration{informer: informer}, nil
	})
	must(err)
	step := func(events func()) {
		b.now.Add(int64(time.Second))
		events()
		b.now.Add(int64(100 * time.Millisecond))
		must(b.session.report())
	}

	b.now.Store(int64(time.Minute))
	must(b.session.greet())
	step(func() {
		request(tracker.begin(t.Context()), "/apis/apps/v1/namespaces/ns/deployments?labelSelector=app%3Dx&fieldSelector=metadata.name!%3Dz")
		tracker.failed(403)
	})
	step(func() {
		tracker.listed("10")
		tracker.watching()
		must(indexer.Add(newObject("a", "7")))
		h.OnAdd(newObject("a", "7"), true)
		informer.synced = true
	})
	step(func() {
		must(indexer.Add(newObject("b", "11")))
		tracker.store.sawDeletion(newObject("a", "12"))
		must(indexer.Delete(newObject("a", "12")))
		h.(*handler).view.calls.Add(1) // as if it were inside OnAdd
	})
	step(func() {
		tracker.failed(410)
		tracker.listed("12")
	})
	step(func() { tracker.removeHandler(handle) })
	step(func() { informer.stopped = true })

	// Sizes depend on the platform.
	got := regexp.MustCompile(`"size":\d+`).ReplaceAll(b.wire.Bytes(), []byte(`"size":300`))
	if *update {
		must(os.WriteFile(transcript, got, 0o644))
	}
	want, err := os.ReadFile(transcript)
	must(err)
	if !bytes.Equal(got, want) {
		t.Errorf("released sidecars read protocol 1, so it may only grow; got\n%s", got)
	}
	_ = indexer.List() // a stopped informer is reported only while its store is alive
}

// scripted is an informer with no goroutines, so that a transcript is the same every time.
type scripted struct {
	cache.SharedIndexInformer
	store           cache.Store
	synced, stopped bool
}

func (s *scripted) GetStore() cache.Store { return s.store }
func (s *scripted) HasSynced() bool       { return s.synced }
func (s *scripted) IsStopped() bool       { return s.stopped }

type scriptedRegistration struct {
	cache.ResourceEventHandlerRegistration // for the methods of newer releases
	informer                               *scripted
}

func (r scriptedRegistration) HasSynced() bool { return r.informer.synced }

func FuzzAppendChange(f *testing.F) {
	f.Add("ns", "system:node", "12")
	f.Add("", "a \"quoted\"\nname\\ é", "")
	f.Fuzz(func(t *testing.T, namespace, name, version string) {
		c := change{identity: identity{objectKey{namespace, name}, version, version}}
		line := appendChange(nil, &c)
		var got struct{ Key, UID, Version string }
		if err := json.Unmarshal(line, &got); err != nil || bytes.ContainsRune(line, '\n') {
			t.Fatalf("%q: %v", line, err)
		}
		valid := utf8.ValidString(strings.Join([]string{namespace, name, version}, " "))
		if valid && (got.Key != c.key.String() || got.UID != version || got.Version != version) {
			t.Errorf("%q reads as %+v", line, got)
		}
	})
}
