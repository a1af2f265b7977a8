package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

const (
	// maxYAML caps a body that is YAML and not also JSON, since only a whole parse finds its metadata.
	maxYAML = 256 << 10
	// protoHead is more than the fields of ObjectMeta that come before the labels can take.
	protoHead = 8 << 10

	metaDeletionTimestamp = 9
	evictionOptions       = 2
)

// Preconditions are what a write demands of the object that it changes.
type Preconditions struct {
	Version, UID string
	// Tests is true for a JSON patch with a test operation, on whichever field.
	Tests bool
}

// Meta is the identity of the one object in a body.
type Meta struct {
	Object
	// Terminating is true if the object has a deletion timestamp.
	Terminating bool
	// FirstGeneration is true if the object's spec has never changed. It is read only from JSON.
	FirstGeneration bool
}

// ReadMeta reads a body that holds one object, and stops at the end of its metadata. An object without
// a name, such as a Status, gives no error.
func ReadMeta(r io.Reader, contentType string) (Meta, error) {
	in := &window{source: r}
	in.resize(mediumBuffer)
	defer in.release()
	switch EncodingOf(contentType) {
	case JSON:
		return readJSONMeta(in)
	case Protobuf:
		return readProtoMeta(in)
	default:
		return Meta{}, ErrEncoding
	}
}

func readJSONMeta(in *window) (Meta, error) {
	var meta Meta
	found := false
	err := in.object(func(key string) error {
		value, err := in.value()
		if err != nil || key != `"metadata"` || string(value) == "null" {
			return err
		}
		if meta, err = jsonMeta(value); err != nil {
			return err
		}
		found = true
		return io.EOF // the rest is content
	})
	if found {
		return meta, nil
	}
	return Meta{}, err
}

func jsonMeta(metadata []byte) (Meta, error) {
	var meta Meta
	var id identity
	err := members(metadata, func(key, value []byte) bool {
		id.takeJSON(key, value)
		switch string(key) {
		case `"deletionTimestamp"`:
			meta.Terminating = string(value) != "null"
		case `"generation"`:
			meta.FirstGeneration = string(value) == "1"
		}
		return true
	})
	if err != nil {
		return Meta{}, err
	}
	if err := unquote(&id.name, &id.namespace, &id.uid, &id.version); err != nil {
		return Meta{}, err
	}
	err = id.copyTo(&meta.Object)
	return meta, err
}

func readProtoMeta(in *window) (Meta, error) {
	if err := in.expectMagic(); err != nil {
		return Meta{}, err
	}
	for {
		number, size, _, err := in.header()
		if err != nil {
			return Meta{}, err
		}
		value, err := in.next(min(size, protoHead))
		switch {
		case err != nil:
			return Meta{}, err
		case number == envelopeRaw:
			return protoMeta(value)
		case size > protoHead:
			return Meta{}, ErrTooLarge
		}
		if kind, _ := field(value, typeKind); number == envelopeType && string(kind) == "Status" {
			return Meta{}, nil
		}
	}
}

// protoMeta reads the start of an object. Every encoder puts fields in the order of their numbers.
func protoMeta(head []byte) (Meta, error) {
	number, kind, tagSize := protowire.ConsumeTag(head)
	if tagSize < 0 || number != metadataField || kind != protowire.BytesType {
		return Meta{}, ErrMalformed
	}
	size, sizeSize := protowire.ConsumeVarint(head[tagSize:])
	if sizeSize < 0 {
		return Meta{}, ErrMalformed
	}
	metadata := head[tagSize+sizeSize:]
	whole := size <= uint64(len(metadata))
	if whole {
		metadata = metadata[:size]
	}
	var meta Meta
	var id identity
	err := fields(metadata, func(number protowire.Number, value []byte) {
		id.takeProto(number, value)
		if number == metaDeletionTimestamp {
			meta.Terminating = true
		}
	})
	if err != nil && (whole || id.version == nil) {
		return Meta{}, err
	}
	err = id.copyTo(&meta.Object)
	return meta, err
}

// ReadPreconditions reads the body of an update, or of any kind of patch.
func ReadPreconditions(body []byte, mediaType string) (Preconditions, error) {
	switch types.PatchType(mediaType) {
	case types.JSONPatchType:
		return jsonPatchPreconditions(body)
	case types.MergePatchType, types.StrategicMergePatchType, "":
		mediaType = "application/json"
	case types.ApplyYAMLPatchType, "application/yaml":
		// Most clients send JSON under these types.
		if found, err := ReadPreconditions(body, "application/json"); err == nil {
			return found, nil
		}
		return yamlPreconditions(body)
	}
	meta, err := ReadMeta(bytes.NewReader(body), mediaType)
	return Preconditions{Version: meta.Version, UID: meta.UID}, err
}

func yamlPreconditions(body []byte) (Preconditions, error) {
	if len(body) > maxYAML {
		return Preconditions{}, ErrTooLarge
	}
	var object struct {
		Metadata struct{ ResourceVersion, UID string }
	}
	if yaml.Unmarshal(body, &object) != nil {
		return Preconditions{}, ErrMalformed
	}
	return bounded(Preconditions{Version: object.Metadata.ResourceVersion, UID: object.Metadata.UID})
}

func jsonPatchPreconditions(body []byte) (Preconditions, error) {
	var found Preconditions
	in := &window{source: bytes.NewReader(body)}
	in.resize(mediumBuffer)
	defer in.release()
	err := in.sequence('[', ']', func() error {
		operation, err := in.value()
		if err != nil {
			return err
		}
		return found.addOperation(operation)
	})
	if err != nil {
		return Preconditions{}, err
	}
	return bounded(found)
}

func (p *Preconditions) addOperation(operation []byte) error {
	var op, path, value []byte
	err := members(operation, func(key, content []byte) bool {
		switch string(key) {
		case `"op"`:
			op = content
		case `"path"`:
			path = content
		case `"value"`:
			value = content
		}
		return true
	})
	if err != nil {
		return err
	}
	if err := unquote(&op, &path); err != nil {
		return err
	}
	p.Tests = p.Tests || string(op) == "test"
	switch string(path) {
	case "/metadata/resourceVersion":
		err = unquote(&value)
		p.Version = string(value)
	case "/metadata/uid":
		err = unquote(&value)
		p.UID = string(value)
	}
	return err
}

// ReadDeleteOptions reads the body of a delete, which may be empty, or that of an eviction.
func ReadDeleteOptions(body []byte, mediaType string, eviction bool) (found Preconditions, dryRun bool, err error) {
	var options metav1.DeleteOptions
	switch {
	case len(body) == 0:
	case EncodingOf(mediaType) == Protobuf:
		err = protoDeleteOptions(body, eviction, &options)
	case strings.Contains(mediaType, "cbor"):
		err = ErrEncoding
	case eviction:
		err = json.Unmarshal(body, &struct{ DeleteOptions *metav1.DeleteOptions }{&options})
	default:
		err = json.Unmarshal(body, &options)
	}
	if err != nil {
		return Preconditions{}, false, ErrMalformed
	}
	if p := options.Preconditions; p != nil && p.UID != nil {
		found.UID = string(*p.UID)
	}
	if p := options.Preconditions; p != nil && p.ResourceVersion != nil {
		found.Version = *p.ResourceVersion
	}
	found, err = bounded(found)
	return found, len(options.DryRun) > 0, err
}

func protoDeleteOptions(body []byte, eviction bool, options *metav1.DeleteOptions) error {
	message, err := protoContent(body)
	if err == nil && eviction {
		message, err = field(message, evictionOptions)
	}
	if err != nil {
		return err
	}
	return options.Unmarshal(message)
}

// ReadStatus reads the Status with which the API server refuses a request, or answers some deletes.
func ReadStatus(body []byte, contentType string) (*metav1.Status, error) {
	status := &metav1.Status{}
	var err error
	switch EncodingOf(contentType) {
	case JSON:
		err = json.Unmarshal(body, status)
	case Protobuf:
		if body, err = protoContent(body); err == nil {
			err = status.Unmarshal(body)
		}
	default:
		return nil, ErrEncoding
	}
	if err != nil {
		return nil, ErrMalformed
	}
	return status, nil
}

// protoContent takes a message out of its envelope.
func protoContent(body []byte) ([]byte, error) {
	envelope, enveloped := bytes.CutPrefix(body, []byte(magic))
	if !enveloped {
		return nil, ErrMalformed
	}
	return field(envelope, envelopeRaw)
}

func bounded(p Preconditions) (Preconditions, error) {
	if max(len(p.Version), len(p.UID)) > maxField {
		return Preconditions{}, ErrTooLarge
	}
	return p, nil
}
