package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	asJSON  = "application/json"
	asProto = "application/vnd.kubernetes.protobuf;stream=watch"
)

var (
	sample = metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "a<b", UID: "u", ResourceVersion: "7",
		Annotations: map[string]string{"tricky": `}]"name":"x" \`, "large": strings.Repeat("x", 100)},
	}}
	sampleID = Object{Namespace: "ns", Name: "a<b", UID: "u", Version: "7"}
	endMark  = metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: "9", Annotations: map[string]string{initialEventsEnd: "true"},
	}}
	identityOnly = cmpopts.IgnoreFields(Object{}, "Raw", "Metadata", "Size")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type message interface{ Marshal() ([]byte, error) }

func envelope(kind string, m message) []byte {
	unknown := runtime.Unknown{TypeMeta: runtime.TypeMeta{Kind: kind}, Raw: must(m.Marshal())}
	return append([]byte(magic), must(unknown.Marshal())...)
}

func frame(contentType string, kind EventType, m message) []byte {
	if contentType == asJSON {
		return fmt.Appendf(nil, "{\"type\":%q,\"object\":%s}\n", kind, must(json.Marshal(m)))
	}
	event := metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: envelope("Thing", m)}}
	body := must(event.Marshal())
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func listOf(contentType string, count int, item metav1.PartialObjectMetadata) []byte {
	list := &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "next", RemainingItemCount: new(int64(300))}}
	for range count {
		list.Items = append(list.Items, item)
	}
	if contentType == asJSON {
		return must(json.Marshal(list))
	}
	return envelope("ThingList", list)
}

func watchOf(contentType string) []byte {
	return bytes.Join([][]byte{
		frame(contentType, Added, &sample), frame(contentType, Bookmark, &endMark),
		frame(contentType, Deleted, &sample), frame(contentType, Error, &metav1.Status{Code: 410}),
	}, nil)
}

func readAll(r io.Reader, contentType string) (events []Event, err error) {
	w, err := NewWatch(r, contentType)
	for err == nil {
		var e *Event
		if e, err = w.Next(); err == nil {
			events = append(events, *e)
		}
	}
	return events, err
}

const row = `{"cells":["x",1],"object":{"metadata":{"uid":"u","resourceVersion":"7","namespace":"ns","name":"a\u003cb"}}}`

func TestListsGiveEachObjectHoweverTheyAreChunked(t *testing.T) {
	large := *sample.DeepCopy()
	large.Annotations["large"] = strings.Repeat("x", 3*largeBuffer)
	var pretty bytes.Buffer
	if err := json.Indent(&pretty, listOf(asJSON, 2, sample), "", "\t"); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		contentType string
		body        []byte
	}{
		"json":           {asJSON, listOf(asJSON, 2, sample)},
		"protobuf":       {asProto, listOf(asProto, 2, sample)},
		"large json":     {asJSON, listOf(asJSON, 2, large)},
		"large protobuf": {asProto, listOf(asProto, 2, large)},
		"pretty":         {asJSON, pretty.Bytes()},
		"table, metadata last": {asJSON + ";as=Table", []byte(`{"rows":[` + row + `,` + row +
			`],"n":1,"metadata":{"continue":"next","remainingItemCount":300,"resourceVersion":"9"}}`)},
	} {
		for _, r := range []io.Reader{bytes.NewReader(tc.body), iotest.OneByteReader(bytes.NewReader(tc.body))} {
			var got []Object
			meta, err := ReadList(r, tc.contentType, func(o *Object) error {
				got = append(got, *o)
				return nil
			})
			if err != nil || meta != (ListMeta{"9", "next", 300}) {
				t.Fatalf("%s: got %v, %v", name, meta, err)
			}
			if diff := cmp.Diff([]Object{sampleID, sampleID}, got, identityOnly); diff != "" || got[0].Size == 0 {
				t.Errorf("%s: size %d, %s", name, got[0].Size, diff)
			}
		}
	}
}

func TestACutListIsAnError(t *testing.T) {
	for contentType, trailer := range map[string]int{asJSON: 0, asProto: 4} {
		body := listOf(contentType, 2, sample)
		for n := range len(body) - trailer {
			_, err := ReadList(bytes.NewReader(body[:n]), contentType, func(*Object) error { return nil })
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%s cut at %d: %v", contentType, n, err)
			}
		}
	}
}

func TestWatchEndsCleanlyOnlyBetweenEvents(t *testing.T) {
	want := []Event{
		{Type: Added, Object: sampleID},
		{Type: Bookmark, Object: Object{Version: "9", InitialEventsEnd: true}},
		{Type: Deleted, Object: sampleID},
		{Type: Error, Code: 410},
	}
	for _, contentType := range []string{asJSON, asProto} {
		body := watchOf(contentType)
		got, err := readAll(iotest.OneByteReader(bytes.NewReader(body)), contentType)
		if diff := cmp.Diff(want, got, identityOnly); diff != "" || !errors.Is(err, io.EOF) {
			t.Errorf("%s: %v, %s", contentType, err, diff)
		}
		if _, err := readAll(bytes.NewReader(body[:len(body)-3]), contentType); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s cut: %v", contentType, err)
		}
	}
}

func TestWatchOfTables(t *testing.T) {
	body := `{"object":{"kind":"Table","metadata":{"resourceVersion":"7"},"rows":[` + row + `]},"type":"MODIFIED"}
		{"type":"BOOKMARK","object":{"kind":"Table","metadata":{"resourceVersion":"9"},"rows":[]}}`
	got, _ := readAll(strings.NewReader(body), asJSON)
	want := []Event{{Type: Modified, Object: sampleID}, {Type: Bookmark, Object: Object{Version: "9"}}}
	if diff := cmp.Diff(want, got, identityOnly); diff != "" {
		t.Error(diff)
	}
}

func TestAnIdleWatchHoldsASmallBuffer(t *testing.T) {
	large := *sample.DeepCopy()
	large.Annotations["large"] = strings.Repeat("x", 1<<20)
	w := must(NewWatch(bytes.NewReader(frame(asJSON, Added, &large)), asJSON))
	must(w.Next())
	if _, err := w.Next(); !errors.Is(err, io.EOF) || len(w.in.buf) != smallBuffer {
		t.Errorf("holds %d bytes after %v", len(w.in.buf), err)
	}
}

func TestUnreadableInputIsRefusedWithoutQuotingIt(t *testing.T) {
	for name, tc := range map[string]struct {
		contentType, body string
		want              error
	}{
		"cbor":      {"application/cbor", "hunter2", ErrEncoding},
		"html":      {asJSON, "<p>hunter2", ErrMalformed},
		"status":    {asJSON, `{"kind":"Status","message":"hunter2"}`, ErrMalformed},
		"nameless":  {asJSON, `{"items":[{"metadata":{"uid":"hunter2"}}]}`, ErrMalformed},
		"bare rows": {asJSON, `{"rows":[{"cells":["hunter2"],"object":null}]}`, ErrMalformed},
		"long name": {asJSON, `{"items":[{"metadata":{"name":"` + strings.Repeat("hunter2", maxField) + `"}}]}`, ErrTooLarge},
		"deep":      {asJSON, `{"items":[` + strings.Repeat("[", MaxObject+1), ErrTooLarge},
		"no magic":  {asProto, "hunter2", ErrMalformed},
		"huge":      {asProto, magic + "\x0a\xff\xff\xff\xff\x0f", ErrTooLarge},
	} {
		_, err := ReadList(strings.NewReader(tc.body), tc.contentType, func(*Object) error { return nil })
		if !errors.Is(err, tc.want) || !Unreadable(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// fuzz checks that a decoder's answer does not depend on how its input is chunked.
func fuzz(f *testing.F, seed func(contentType string) []byte, decode func(io.Reader, string) string) {
	f.Add(seed(asJSON), true)
	f.Add(seed(asProto), false)
	f.Add([]byte(`{"type":"ADDED","object":{"metadata":{},"rows":[`+row+`]},"rows":[`+row+`]}`), true)
	f.Fuzz(func(t *testing.T, body []byte, isJSON bool) {
		contentType := map[bool]string{true: asJSON, false: asProto}[isJSON]
		whole := decode(bytes.NewReader(body), contentType)
		if split := decode(iotest.OneByteReader(bytes.NewReader(body)), contentType); whole != split {
			t.Errorf("whole: %s\nbyte by byte: %s", whole, split)
		}
	})
}

func FuzzList(f *testing.F) {
	fuzz(f, func(contentType string) []byte { return listOf(contentType, 2, sample) }, func(r io.Reader, contentType string) string {
		var names []string
		meta, err := ReadList(r, contentType, func(o *Object) error {
			names = append(names, o.Name, o.Version)
			return nil
		})
		return fmt.Sprint(names, meta, err)
	})
}

func FuzzWatch(f *testing.F) {
	fuzz(f, watchOf, func(r io.Reader, contentType string) string {
		events, err := readAll(r, contentType)
		for i := range events {
			events[i].Object.Raw, events[i].Object.Metadata = nil, nil
		}
		return fmt.Sprint(events, err)
	})
}

func BenchmarkReadList(b *testing.B) {
	for name, contentType := range map[string]string{"json": asJSON, "protobuf": asProto} {
		body := listOf(contentType, 1000, sample)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				must(ReadList(bytes.NewReader(body), contentType, func(*Object) error { return nil }))
			}
		})
	}
}
