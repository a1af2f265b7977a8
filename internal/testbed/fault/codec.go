package fault

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Event identifies one watch event.
type Event struct {
	Type                             string // ADDED, MODIFIED, DELETED or BOOKMARK
	Namespace, Name, ResourceVersion string
}

func eventOf(eventType string, m *metav1.ObjectMeta) Event {
	return Event{Type: eventType, Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
}

// codec is the framing of one watch stream.
type codec interface {
	split(io.Reader) (next func() ([]byte, error))
	event(frame []byte) (Event, bool)
	failure(status int) []byte
}

func statusOf(code int) *metav1.Status {
	err := apierrors.NewGenericServerResponse(code, "get", schema.GroupResource{}, "", "injected fault", 0, false)
	if code == http.StatusGone {
		err = apierrors.NewResourceExpired("too old resource version: injected fault")
	}
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return &err.ErrStatus
}

func refuse(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(statusOf(code)) // fails only if the client has left
}

type jsonCodec struct{}

func (jsonCodec) split(r io.Reader) func() ([]byte, error) {
	decoder := json.NewDecoder(r)
	return func() ([]byte, error) {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		return append(raw, '\n'), err
	}
}

func (jsonCodec) event(frame []byte) (Event, bool) {
	var e struct {
		Type   string
		Object struct {
			Metadata metav1.ObjectMeta
			Rows     []struct{ Object metav1.PartialObjectMetadata } // kubectl watches tables
		}
	}
	if json.Unmarshal(frame, &e) != nil || e.Type == "ERROR" {
		return Event{}, false
	}
	if len(e.Object.Rows) > 0 {
		return eventOf(e.Type, &e.Object.Rows[0].Object.ObjectMeta), true
	}
	return eventOf(e.Type, &e.Object.Metadata), true
}

func (jsonCodec) failure(code int) []byte {
	status, _ := json.Marshal(statusOf(code)) // cannot fail
	return fmt.Appendf(nil, `{"type":"ERROR","object":%s}`+"\n", status)
}

// protobufCodec frames are a 32-bit length and a WatchEvent, whose object is the magic and an Unknown.
type protobufCodec struct{}

const protobufMagic = "k8s\x00"

func (protobufCodec) split(r io.Reader) func() ([]byte, error) {
	buffered := bufio.NewReader(r)
	return func() ([]byte, error) {
		header, err := buffered.Peek(4)
		if err != nil {
			return nil, err
		}
		frame := make([]byte, 4+binary.BigEndian.Uint32(header))
		_, err = io.ReadFull(buffered, frame)
		return frame, err
	}
}

func (protobufCodec) event(frame []byte) (Event, bool) {
	var (
		e        metav1.WatchEvent
		envelope runtime.Unknown
		object   metav1.PartialObjectMetadata // every kind has its metadata in field 1
	)
	ok := e.Unmarshal(frame[4:]) == nil && e.Type != "ERROR" &&
		envelope.Unmarshal(bytes.TrimPrefix(e.Object.Raw, []byte(protobufMagic))) == nil &&
		object.Unmarshal(envelope.Raw) == nil
	return eventOf(e.Type, &object.ObjectMeta), ok
}

func (protobufCodec) failure(code int) []byte {
	// Marshalling generated types cannot fail.
	status, _ := statusOf(code).Marshal()
	envelope, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Status"}, Raw: status}).Marshal()
	event, _ := (&metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Raw: append([]byte(protobufMagic), envelope...)}}).Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}

// opaque is a stream that we do not parse, such as a WebSocket: it can be stalled, delayed and cut.
type opaque struct{}

func (opaque) split(r io.Reader) func() ([]byte, error) {
	buffer := make([]byte, 32<<10)
	return func() ([]byte, error) {
		n, err := io.ReadAtLeast(r, buffer, 1)
		return bytes.Clone(buffer[:n]), err
	}
}

func (opaque) event([]byte) (Event, bool) { return Event{}, false }

func (opaque) failure(int) []byte { return nil }
