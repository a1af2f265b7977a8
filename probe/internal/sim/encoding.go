package sim

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	jsonType     = "application/json"
	protobufType = "application/vnd.kubernetes.protobuf"

	added, modified, deleted, bookmark, failed = "ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"

	undecodableLabel = "undecodable"
)

// event is one message of a watch.
type event struct {
	kind string
	// object has only a resource and a version in a bookmark, and nothing in an error.
	object object
	// endsList marks the bookmark that follows the contents of a streaming list.
	endsList bool
	code     int
}

// page is one answer to a list.
type page struct {
	resource  resource
	objects   []*object
	version   int
	next      string
	remaining int
}

// encoding turns the API's messages into bytes and back.
type encoding interface {
	contentType() string
	encodePage(page) []byte
	encodeEvent(event) []byte
	decodePage(resource, []byte) (page, error)
	decodeEvent(resource, []byte) (event, error)
	// frame and unframe mark the ends of events in a plain HTTP stream.
	frame([]byte) []byte
	unframe(*bufio.Reader) ([]byte, error)
}

func labelsOf(o *object) map[string]string {
	labels := map[string]string{"tier": "db", undecodableLabel: strconv.FormatBool(o.undecodable)}
	if o.selected {
		labels["tier"] = "web"
	}
	return labels
}

type jsonEncoding struct{}

func (jsonEncoding) contentType() string { return jsonType }

func objectJSON(o *object) []byte {
	text := fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,"metadata":{"name":%q,"namespace":%q,"uid":%q,"resourceVersion":"%d",`+
		`"creationTimestamp":%q,"labels":{"tier":%q,%q:"%t"}`,
		o.resource.kind, o.resource.apiVersion(), o.name(), o.namespace(), o.uid, o.version,
		o.created.UTC().Format(time.RFC3339), labelsOf(o)["tier"], undecodableLabel, o.undecodable)
	switch {
	case o.resource != deployments:
		return append(text, `},"data":{}}`...)
	case o.observed == 0:
		return fmt.Appendf(text, `,"generation":%d},"spec":{},"status":{}}`, o.generation)
	default:
		return fmt.Appendf(text, `,"generation":%d},"spec":{},"status":{"observedGeneration":%d}}`, o.generation, o.observed)
	}
}

func statusJSON(code int) []byte {
	return fmt.Appendf(nil, `{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":%q,"code":%d}`,
		http.StatusText(code), code)
}

func (jsonEncoding) encodePage(p page) []byte {
	text := fmt.Appendf(nil, `{"kind":"%sList","apiVersion":%q,"metadata":{"resourceVersion":"%d"`,
		p.resource.kind, p.resource.apiVersion(), p.version)
	if p.next != "" {
		text = fmt.Appendf(text, `,"continue":%q,"remainingItemCount":%d`, p.next, p.remaining)
	}
	var items [][]byte
	for _, o := range p.objects {
		items = append(items, objectJSON(o))
	}
	return fmt.Appendf(text, `},"items":[%s]}`, bytes.Join(items, []byte(",")))
}

func (jsonEncoding) encodeEvent(e event) []byte {
	var content []byte
	switch e.kind {
	case failed:
		content = statusJSON(e.code)
	case bookmark:
		annotations := ""
		if e.endsList {
			annotations = fmt.Sprintf(`,"annotations":{%q:"true"}`, metav1.InitialEventsAnnotationKey)
		}
		content = fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,"metadata":{"resourceVersion":"%d"%s}}`,
			e.object.resource.kind, e.object.resource.apiVersion(), e.object.version, annotations)
	default:
		content = objectJSON(&e.object)
	}
	return fmt.Appendf(nil, "{\"type\":%q,\"object\":%s}\n", e.kind, content)
}

func objectFromJSON(r resource, item gjson.Result) *object {
	meta := item.Get("metadata")
	return &object{
		objectID:    objectID{r, meta.Get("namespace").Str + "/" + meta.Get("name").Str},
		uid:         meta.Get("uid").Str,
		version:     int(meta.Get("resourceVersion").Int()),
		undecodable: meta.Get("labels." + undecodableLabel).Bool(),
		generation:  int(meta.Get("generation").Int()),
		observed:    int(item.Get("status.observedGeneration").Int()),
	}
}

func (jsonEncoding) decodePage(r resource, content []byte) (page, error) {
	list := gjson.ParseBytes(content)
	p := page{resource: r, version: int(list.Get("metadata.resourceVersion").Int()), next: list.Get("metadata.continue").Str}
	for _, item := range list.Get("items").Array() {
		p.objects = append(p.objects, objectFromJSON(r, item))
	}
	return p, nil
}

func (jsonEncoding) decodeEvent(r resource, content []byte) (event, error) {
	message := gjson.ParseBytes(content)
	item := message.Get("object")
	return event{
		kind: message.Get("type").Str, object: *objectFromJSON(r, item), code: int(item.Get("code").Int()),
		endsList: bytes.Contains(content, []byte(metav1.InitialEventsAnnotationKey)),
	}, nil
}

func (jsonEncoding) frame(message []byte) []byte { return message }

func (jsonEncoding) unframe(stream *bufio.Reader) ([]byte, error) { return stream.ReadBytes('\n') }

// protobufEncoding sends only metadata, which is the first field of every kind. It serves ConfigMaps.
type protobufEncoding struct{}

const protobufMagic = "k8s\x00"

type protobufMessage interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

func marshal(message protobufMessage) []byte {
	content, err := message.Marshal()
	if err != nil {
		panic(err) // these types always encode
	}
	return content
}

func wrap(kind string, message protobufMessage) []byte {
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: marshal(message)}
	return append([]byte(protobufMagic), marshal(&envelope)...)
}

func unwrap(content []byte, message protobufMessage) error {
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(bytes.TrimPrefix(content, []byte(protobufMagic))); err != nil {
		return err
	}
	return message.Unmarshal(envelope.Raw)
}

func metadataOf(o *object) metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: o.name(), Namespace: o.namespace(), UID: types.UID(o.uid), ResourceVersion: strconv.Itoa(o.version), Labels: labelsOf(o),
	}}
}

func objectFromMetadata(r resource, meta metav1.ObjectMeta) *object {
	return &object{
		objectID: objectID{r, meta.Namespace + "/" + meta.Name}, uid: string(meta.UID), version: number(meta.ResourceVersion),
		undecodable: meta.Labels[undecodableLabel] == "true",
	}
}

// number is 0 for anything but a number.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (protobufEncoding) contentType() string { return protobufType }

func (protobufEncoding) encodePage(p page) []byte {
	list := metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(p.version), Continue: p.next}}
	if p.next != "" {
		list.RemainingItemCount = new(int64(p.remaining))
	}
	for _, o := range p.objects {
		list.Items = append(list.Items, metadataOf(o))
	}
	return wrap(p.resource.kind+"List", &list)
}

func (protobufEncoding) encodeEvent(e event) []byte {
	message := metav1.WatchEvent{Type: e.kind}
	switch e.kind {
	case failed:
		message.Object.Raw = wrap("Status", &metav1.Status{Status: metav1.StatusFailure, Code: int32(e.code)})
	case bookmark:
		mark := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(e.object.version)}}
		if e.endsList {
			mark.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		}
		message.Object.Raw = wrap(e.object.resource.kind, &mark)
	default:
		message.Object.Raw = wrap(e.object.resource.kind, new(metadataOf(&e.object)))
	}
	return marshal(&message)
}

func (protobufEncoding) decodePage(r resource, content []byte) (page, error) {
	var list metav1.PartialObjectMetadataList
	err := unwrap(content, &list)
	p := page{resource: r, version: number(list.ResourceVersion), next: list.Continue}
	for _, item := range list.Items {
		p.objects = append(p.objects, objectFromMetadata(r, item.ObjectMeta))
	}
	return p, err
}

func (protobufEncoding) decodeEvent(r resource, content []byte) (event, error) {
	var message metav1.WatchEvent
	if err := message.Unmarshal(content); err != nil {
		return event{}, err
	}
	if message.Type == failed {
		var status metav1.Status
		err := unwrap(message.Object.Raw, &status)
		return event{kind: failed, code: int(status.Code)}, err
	}
	var item metav1.PartialObjectMetadata
	err := unwrap(message.Object.Raw, &item)
	_, endsList := item.Annotations[metav1.InitialEventsAnnotationKey]
	return event{kind: message.Type, object: *objectFromMetadata(r, item.ObjectMeta), endsList: endsList}, err
}

func (protobufEncoding) frame(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)
}

func (protobufEncoding) unframe(stream *bufio.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(stream, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	message := make([]byte, length)
	_, err := io.ReadFull(stream, message)
	return message, err
}
