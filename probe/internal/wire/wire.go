// Package wire reads the API server's lists and watches as streams, and keeps of each object only
// what identifies it. It understands JSON (whole objects, PartialObjectMetadata and Table) and
// Kubernetes protobuf. No error quotes the input.
//
// It has its own JSON scanner because every event of every watch passes through it. encoding/json takes
// about six times the CPU, and gjson cannot read a stream: see BenchmarkJSONWatch.
package wire

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"strings"
)

const (
	// MaxObject caps one object or event. etcd's default limit is 1.5 MiB.
	MaxObject = 16 << 20
	// maxField caps a name, namespace, UID or version, which callers keep.
	maxField = 1 << 10
	// maxContinue caps a list's continue token.
	maxContinue = 16 << 10

	initialEventsEnd = "k8s.io/initial-events-end"
)

// Errors that mean that the input cannot be read, as opposed to a stream that failed or was cut.
var (
	ErrEncoding  = errors.New("the encoding is neither JSON nor Kubernetes protobuf")
	ErrMalformed = errors.New("the reply is not a well-formed list or watch")
	ErrTooLarge  = fmt.Errorf("an object is larger than %d MiB, or its name or version is too long", MaxObject>>20)
	ErrPanic     = errors.New("stalewatch failed while it read the reply; please report this")
)

// Recover turns a panic into ErrPanic, and must be deferred. A bug that only some reply brings out then
// costs that reply's view, and not the process, which may carry the subject's traffic.
func Recover(err *error) {
	if value := recover(); value != nil {
		slog.Error("Recovered from a panic while reading a list or watch", "panic", value, "stack", string(debug.Stack()))
		*err = ErrPanic
	}
}

// Unreadable reports whether err is about the content. Any other error means that the stream broke.
func Unreadable(err error) bool {
	return errors.Is(err, ErrEncoding) || errors.Is(err, ErrMalformed) || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrPanic)
}

// Object is the identity of one object. Its strings may be kept.
type Object struct {
	Namespace, Name, UID, Version string
	// Size is the length of the encoded object.
	Size int
	// InitialEventsEnd marks the bookmark that ends a streaming list.
	InitialEventsEnd bool
	// Raw is the object's JSON, valid until the next object is read. It is nil for protobuf.
	Raw []byte
	// Metadata is still encoded, and lasts as long as Raw.
	Metadata []byte
}

// ListMeta is the metadata of one page of a list.
type ListMeta struct {
	Version, Continue string
	// Remaining counts the objects of further pages. It is 0 if the server does not say.
	Remaining int
}

// EventType says what happened to an object.
type EventType string

// The types of event.
const (
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"
	Bookmark EventType = "BOOKMARK"
	Error    EventType = "ERROR"
)

// Event is one frame of a watch.
type Event struct {
	Type   EventType
	Object Object
	// Code is the HTTP status of an Error.
	Code int
}

// Encoding is a way to put objects on the wire.
type Encoding int

// The encodings.
const (
	Unknown Encoding = iota
	JSON
	Protobuf
)

// EncodingOf reads a Content-Type header.
func EncodingOf(contentType string) Encoding {
	mediaType, _, _ := strings.Cut(contentType, ";")
	switch strings.ToLower(strings.TrimSpace(mediaType)) {
	case "application/json":
		return JSON
	case "application/vnd.kubernetes.protobuf":
		return Protobuf
	default:
		return Unknown
	}
}

// ReadList calls each for every object of one page, and stops at its first error. The Object is
// reused. A list that is cut short gives io.ErrUnexpectedEOF.
func ReadList(r io.Reader, contentType string, each func(*Object) error) (ListMeta, error) {
	return readList(&window{source: r}, contentType, each)
}

func readList(in *window, contentType string, each func(*Object) error) (_ ListMeta, err error) {
	defer Recover(&err)
	if !in.skim {
		in.resize(largeBuffer) // so that a long list takes few reads
	}
	defer in.release()
	switch EncodingOf(contentType) {
	case JSON:
		return readJSONList(in, each)
	case Protobuf:
		return readProtoList(in, each)
	default:
		return ListMeta{}, ErrEncoding
	}
}

// Watch reads the events of one watch.
type Watch struct {
	in       window
	encoding Encoding
	event    Event
}

// NewWatch reads nothing until Next is called.
func NewWatch(r io.Reader, contentType string) (*Watch, error) {
	encoding := EncodingOf(contentType)
	if encoding == Unknown {
		return nil, ErrEncoding
	}
	return &Watch{in: window{source: r}, encoding: encoding}, nil
}

// Next returns the next event, which is valid until the following call. It returns io.EOF only
// between two events.
func (w *Watch) Next() (_ *Event, err error) {
	defer Recover(&err)
	w.event = Event{Object: Object{Namespace: w.event.Object.Namespace}}
	if w.encoding == JSON {
		err = readJSONEvent(&w.in, &w.event)
	} else {
		err = readProtoEvent(&w.in, &w.event)
	}
	if err != nil {
		return nil, err
	}
	if w.event.Type != Bookmark && w.event.Type != Error && w.event.Object.Name == "" {
		return nil, ErrMalformed
	}
	return &w.event, nil
}

func eventType(text []byte) (EventType, error) {
	for _, known := range [...]EventType{Modified, Added, Deleted, Bookmark, Error} {
		if string(text) == string(known) {
			return known, nil
		}
	}
	return "", ErrMalformed
}

// identity holds an object's fields while they still alias the buffer.
type identity struct{ namespace, name, uid, version []byte }

func (id *identity) copyTo(o *Object) error {
	if max(len(id.namespace), len(id.name), len(id.uid), len(id.version)) > maxField {
		return ErrTooLarge
	}
	// Neighbours mostly share a namespace, and the comparison does not allocate.
	if o.Namespace != string(id.namespace) {
		o.Namespace = string(id.namespace)
	}
	o.Name, o.UID, o.Version = string(id.name), string(id.uid), string(id.version)
	return nil
}

func listMeta(version, token []byte, remaining int) (ListMeta, error) {
	if len(version) > maxField || len(token) > maxContinue {
		return ListMeta{}, ErrTooLarge
	}
	return ListMeta{Version: string(version), Continue: string(token), Remaining: max(remaining, 0)}, nil
}
