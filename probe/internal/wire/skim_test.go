package wire

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// choppy reads in pieces of random length, so that every kind of boundary falls between two reads.
type choppy struct {
	io.Reader
	random *rand.Rand
}

func (c choppy) Read(p []byte) (int, error) { return c.Reader.Read(p[:1+c.random.IntN(len(p))]) }

func largeMap(random *rand.Rand, size int) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: sample.ObjectMeta, Data: map[string]string{}, Immutable: new(true)}
	for _, key := range []string{"metadata", "object", "z"} {
		var text strings.Builder
		for range size / 3 {
			text.WriteByte(`\\\"{}[]x`[random.IntN(9)])
		}
		object.Data[key] = text.String()
	}
	// kubectl apply puts a copy of the whole object here.
	object.Annotations = map[string]string{"last-applied": object.Data["z"]}
	return object
}

func TestSkimmingFindsWhatReadingFindsInASmallBuffer(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		contentType := []string{asJSON, asProto}[seed%2]
		var body []byte
		for range 4 {
			body = append(body, frame(contentType, Modified, largeMap(random, random.IntN(4*largeBuffer)))...)
		}
		body = append(body, frame(contentType, Error, &metav1.Status{Code: 410, Message: strings.Repeat("x", largeBuffer)})...)
		want, _ := readAll(bytes.NewReader(body), contentType)
		w := must(SkimWatch(choppy{bytes.NewReader(body), random}, contentType))
		for _, event := range want {
			if diff := cmp.Diff(&event, must(w.Next()), cmpopts.IgnoreFields(Object{}, "Raw", "Metadata")); diff != "" || len(w.in.buf) > mediumBuffer {
				t.Fatalf("seed %d, with a buffer of %d: %s", seed, len(w.in.buf), diff)
			}
		}
		if _, err := w.Next(); len(want) != 5 || !errors.Is(err, io.EOF) {
			t.Fatalf("seed %d: %v after %d events", seed, err, len(want))
		}
	}
}

func TestALongBookmarkKeepsItsMark(t *testing.T) {
	bookmark := &corev1.ConfigMap{Data: map[string]string{"a": strings.Repeat("x", largeBuffer)}}
	bookmark.ResourceVersion = "7"
	bookmark.Annotations = map[string]string{initialEventsEnd: "true"}
	for _, contentType := range []string{asJSON, asProto} {
		event := must(must(SkimWatch(bytes.NewReader(frame(contentType, Bookmark, bookmark)), contentType)).Next())
		if !event.Object.InitialEventsEnd || event.Object.Version != "7" {
			t.Errorf("%s: got %+v", contentType, event.Object)
		}
	}
}

func TestWatchesShareAnAllowance(t *testing.T) {
	for _, contentType := range []string{asJSON, asProto} {
		allowance := &Allowance{Limit: largeBuffer}
		open := func(size int) *Watch {
			object := &corev1.ConfigMap{ObjectMeta: sample.ObjectMeta, Data: map[string]string{"a": strings.Repeat("x", size)}}
			w := must(NewWatch(bytes.NewReader(frame(contentType, Modified, object)), contentType))
			w.Within(allowance)
			return w
		}
		first, second := open(largeBuffer/2), open(largeBuffer/2)
		must(first.Next())
		must(open(smallBuffer).Next())
		if _, err := second.Next(); !errors.Is(err, ErrBuffersFull) || Unreadable(err) {
			t.Errorf("%s: a second large event gave %v", contentType, err)
		}
		second.Release()
		if _, err := first.Next(); !errors.Is(err, io.EOF) || allowance.used.Load() != 0 {
			t.Errorf("%s: between events, %d bytes are held: %v", contentType, allowance.used.Load(), err)
		}
	}
}

func TestSkimmingAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	list := &corev1.ConfigMapList{Items: []corev1.ConfigMap{*largeMap(random, 1<<20), *largeMap(random, 9), *largeMap(random, 1<<18)}}
	for contentType, body := range map[string][]byte{asJSON: must(json.Marshal(list)), asProto: envelope("ConfigMapList", list)} {
		var read, skimmed []Object
		must(ReadList(bytes.NewReader(body), contentType, func(o *Object) error {
			o.Raw = nil
			read = append(read, *o)
			return nil
		}))
		in := &window{source: bytes.NewReader(body), skim: true}
		must(readList(in, contentType, func(o *Object) error {
			if len(in.buf) > mediumBuffer {
				t.Errorf("%s: the buffer has grown to %d", contentType, len(in.buf))
			}
			skimmed = append(skimmed, *o)
			return nil
		}))
		if diff := cmp.Diff(read, skimmed, cmpopts.IgnoreFields(Object{}, "Metadata")); diff != "" || len(read) != 3 {
			t.Errorf("%s: %s", contentType, diff)
		}
		_, err := SkimList(bytes.NewReader(body[:1<<19]), contentType, nil)
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s cut within an object: %v", contentType, err)
		}
	}
}

func TestEachGzipMemberIsReadWithoutWaitingForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := io.Pipe()
		content := NewGzipReader(from)
		w := must(SkimWatch(content, asJSON))
		for range 3 {
			go func() {
				member := gzip.NewWriter(to)
				must(member.Write(frame(asJSON, Added, &sample)))
				_ = member.Close()
			}()
			if event := must(w.Next()); event.Object.Name != sample.Name {
				t.Fatalf("got %+v", event)
			}
			synctest.Wait()
		}
		go func() {
			must(to.Write(GzipMember(frame(asJSON, Error, &metav1.Status{Code: 410}))))
			_ = to.Close()
		}()
		if event := must(w.Next()); event.Code != 410 {
			t.Fatalf("got %+v", event)
		}
		if _, err := w.Next(); !errors.Is(err, io.EOF) || content.(*gzipReader).inflater != nil {
			t.Errorf("at the end: %v, with %p held", err, content.(*gzipReader).inflater)
		}
	})
}

func TestGzipEndsCleanlyOnlyBetweenMembers(t *testing.T) {
	member := GzipMember([]byte("text"))
	two := bytes.Repeat(member, 2)
	for n := range len(two) + 1 {
		for _, r := range []io.Reader{bytes.NewReader(two[:n]), iotest.OneByteReader(bytes.NewReader(two[:n]))} {
			if _, err := io.ReadAll(NewGzipReader(r)); (err == nil) != (n%len(member) == 0) {
				t.Fatalf("cut at %d: %v", n, err)
			}
		}
	}
}

func TestAPanicMakesTheReplyUnreadable(t *testing.T) {
	_, listErr := ReadList(bytes.NewReader(listOf(asJSON, 1, sample)), asJSON, func(*Object) error { panic("a bug") })
	_, watchErr := must(NewWatch(nil, asProto)).Next()
	if !Unreadable(listErr) || !Unreadable(watchErr) {
		t.Errorf("got %v and %v", listErr, watchErr)
	}
}
