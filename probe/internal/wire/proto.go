package wire

import (
	"bytes"
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

const magic = "k8s\x00"

// Field numbers, from apimachinery's generated.proto files.
const (
	envelopeType, envelopeRaw          = 1, 2
	typeKind                           = 2
	metadataField, listItems           = 1, 2
	listVersion, listContinue          = 2, 3
	listRemaining                      = 4
	metaName, metaNamespace, metaUID   = 1, 3, 5
	metaVersion, metaAnnotations       = 6, 12
	entryKey, entryValue               = 1, 2
	eventKind, eventObject, rawContent = 1, 2, 1
	statusCode                         = 6
)

// fields calls visit with each field of a buffered message: the content of a length-delimited one,
// or the encoding of a varint. Groups are refused, since Kubernetes has none and they nest.
func fields(message []byte, visit func(number protowire.Number, value []byte)) error {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 || kind == protowire.StartGroupType {
			return ErrMalformed
		}
		message = message[n:]
		if n = protowire.ConsumeFieldValue(number, kind, message); n < 0 {
			return ErrMalformed
		}
		value := message[:n]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		visit(number, value)
		message = message[n:]
	}
	return nil
}

func field(message []byte, want protowire.Number) (found []byte, err error) {
	err = fields(message, func(number protowire.Number, value []byte) {
		if number == want {
			found = value
		}
	})
	return found, err
}

// Field returns a string or a message within a protobuf message, or nil if it has none that can be read.
func Field(message []byte, number protowire.Number) []byte {
	value, _ := field(message, number)
	return value
}

// varint consumes one varint, and also returns its length.
func (w *window) varint() (value, length uint64, err error) {
	for {
		value, n := binary.Uvarint(w.bytes())
		if n < 0 {
			return 0, 0, ErrMalformed
		}
		if n > 0 {
			w.take(n)
			return value, uint64(n), nil
		}
		if err := w.more(); err != nil {
			return 0, 0, err
		}
	}
}

// header consumes the tag and length of a field. Envelopes and lists have only length-delimited ones.
func (w *window) header() (number protowire.Number, size, headerSize uint64, err error) {
	tag, tagSize, err := w.varint()
	if err != nil {
		return 0, 0, 0, err
	}
	number, kind := protowire.DecodeTag(tag)
	if kind != protowire.BytesType {
		return 0, 0, 0, ErrMalformed
	}
	size, sizeSize, err := w.varint()
	return number, size, tagSize + sizeSize, err
}

func (w *window) expectMagic() error {
	prefix, err := w.next(uint64(len(magic)))
	if err == nil && string(prefix) != magic {
		return ErrMalformed
	}
	return err
}

func readProtoList(in *window, each func(*Object) error) (ListMeta, error) {
	if err := in.expectMagic(); err != nil {
		return ListMeta{}, err
	}
	for {
		number, size, _, err := in.header()
		if err != nil {
			return ListMeta{}, err
		}
		if number == envelopeRaw {
			return readProtoItems(in, size, each)
		}
		value, err := in.next(size)
		if err != nil {
			return ListMeta{}, err
		}
		if kind, _ := field(value, typeKind); number == envelopeType && !bytes.HasSuffix(kind, []byte("List")) {
			return ListMeta{}, ErrMalformed
		}
	}
}

func readProtoItems(in *window, left uint64, each func(*Object) error) (ListMeta, error) {
	var meta ListMeta
	var object Object
	for left > 0 {
		number, size, headerSize, err := in.header()
		if err != nil {
			return ListMeta{}, err
		}
		if headerSize > left || size > left-headerSize {
			return ListMeta{}, ErrMalformed
		}
		left -= headerSize + size
		if number == listItems {
			if err := readProtoItem(in, size, &object, each); err != nil {
				return ListMeta{}, err
			}
			continue
		}
		value, err := in.next(size)
		if err == nil && number == metadataField {
			meta, err = protoListMeta(value)
		}
		if err != nil {
			return ListMeta{}, err
		}
	}
	return meta, nil
}

func readProtoItem(in *window, size uint64, object *Object, each func(*Object) error) error {
	item, skipped, err := in.protoItem(size, itemPath)
	if err != nil {
		return err
	}
	if err := protoObject(item, object); err != nil {
		return err
	}
	if object.Name == "" {
		return ErrMalformed
	}
	in.finish(object, skipped)
	return each(object)
}

func protoListMeta(message []byte) (ListMeta, error) {
	version, err := field(message, listVersion)
	token, tokenErr := field(message, listContinue)
	if err != nil || tokenErr != nil {
		return ListMeta{}, ErrMalformed
	}
	count, _ := field(message, listRemaining) // the message has just been found well-formed
	remaining, _ := protowire.ConsumeVarint(count)
	return listMeta(version, token, int(remaining))
}

// takeProto keeps a field of an object's metadata if it is part of the identity.
func (id *identity) takeProto(number protowire.Number, value []byte) {
	switch number {
	case metaName:
		id.name = value
	case metaNamespace:
		id.namespace = value
	case metaUID:
		id.uid = value
	case metaVersion:
		id.version = value
	}
}

func protoObject(message []byte, o *Object) error {
	metadata, err := field(message, metadataField)
	if err != nil {
		return err
	}
	var id identity
	o.Size = len(message)
	o.Metadata = metadata
	err = fields(metadata, func(number protowire.Number, value []byte) {
		id.takeProto(number, value)
		if number == metaAnnotations && len(id.name) == 0 && isInitialEventsEnd(value) {
			o.InitialEventsEnd = true
		}
	})
	if err != nil {
		return err
	}
	return id.copyTo(o)
}

func isInitialEventsEnd(annotation []byte) bool {
	return string(Field(annotation, entryKey)) == initialEventsEnd && string(Field(annotation, entryValue)) == "true"
}

func readProtoEvent(in *window, e *Event) error {
	if len(in.bytes()) == 0 {
		if err := in.await(); err != nil {
			return err
		}
	}
	length, err := in.next(4)
	if err != nil {
		return err
	}
	frame, skipped, err := in.protoItem(uint64(binary.BigEndian.Uint32(length)), eventPath)
	if err != nil {
		return err
	}
	defer in.finish(&e.Object, skipped)
	kind, kindErr := field(frame, eventKind)
	extension, extensionErr := field(frame, eventObject)
	content, contentErr := field(extension, rawContent)
	message, messageErr := protoContent(content)
	if errors.Join(kindErr, extensionErr, contentErr, messageErr) != nil {
		return ErrMalformed
	}
	if e.Type, err = eventType(kind); err != nil {
		return err
	}
	if e.Type != Error {
		return protoObject(message, &e.Object)
	}
	encoded, err := field(message, statusCode)
	code, _ := protowire.ConsumeVarint(encoded)
	e.Object, e.Code = Object{Size: len(message)}, int(int32(code))
	return err
}
