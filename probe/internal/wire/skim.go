package wire

import (
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// Skimming keeps of each object only the parts that identify it, and lets the rest pass through the
// buffer. Many lists or watches of large objects at once then cost no more than those of small ones.

const (
	// skimFrom is the length from which an object is skimmed. A shorter one is quicker to read whole.
	skimFrom = mediumBuffer / 2
	// shortAnnotations is more than a bookmark has. No other object's annotations are needed.
	shortAnnotations = 1 << 10
)

// SkimList is ReadList with no Object.Raw, and of a long object with only the identity in Object.Metadata.
func SkimList(r io.Reader, contentType string, each func(*Object) error) (ListMeta, error) {
	return readList(&window{source: r, skim: true}, contentType, each)
}

// SkimWatch is to NewWatch what SkimList is to ReadList.
func SkimWatch(r io.Reader, contentType string) (*Watch, error) {
	w, err := NewWatch(r, contentType)
	if err == nil {
		w.in.skim = true
	}
	return w, err
}

// finish makes up for what skimming left out of an object.
func (w *window) finish(o *Object, skipped int) {
	o.Size += skipped
	if w.skim {
		o.Raw = nil
	}
}

// jsonItem consumes an object, a table row or an event. If it is long and may be skimmed, the result
// lacks some of its members, and skipped is their length.
func (w *window) jsonItem() (item []byte, skipped int, err error) {
	if !w.skim {
		item, err = w.value()
		return item, 0, err
	}
	item, err = w.valueWithin(skimFrom)
	if item != nil || err != nil {
		return item, 0, err
	}
	began := w.offset()
	item, err = w.skimJSON(nil, inItem)
	return item, int(w.offset()-began) - len(item), err
}

// level says where in an item skimming is.
type level int

const (
	inItem   level = iota
	inObject       // of an event or a table row
	inMetadata
)

// keeps reports whether a member is needed whole.
func (l level) keeps(key string) bool {
	if l == inMetadata {
		return key == `"name"` || key == `"namespace"` || key == `"uid"` || key == `"resourceVersion"`
	}
	return key == `"type"` || key == `"code"` || key == `"rows"`
}

// skimJSON consumes a JSON object, and appends what is needed of it.
func (w *window) skimJSON(kept []byte, at level) ([]byte, error) {
	kept = append(kept, '{')
	empty := len(kept)
	keep := func(key string, value []byte) {
		if len(kept) > empty {
			kept = append(kept, ',')
		}
		kept = append(append(append(kept, key...), ':'), value...)
	}
	err := w.object(func(key string) error {
		first, err := w.peek()
		if err != nil {
			return err
		}
		var value []byte
		switch {
		case len(kept) > MaxObject:
			err = ErrTooLarge
		case first == '{' && key == `"object"` && at == inItem:
			keep(key, nil)
			kept, err = w.skimJSON(kept, inObject)
		case first == '{' && key == `"metadata"` && at != inMetadata:
			keep(key, nil)
			kept, err = w.skimJSON(kept, inMetadata)
		case at.keeps(key):
			value, err = w.value()
			keep(key, value)
		case key == `"annotations"` && at == inMetadata:
			value, err = w.shortValue(shortAnnotations)
			if value != nil {
				keep(key, value)
			}
		default:
			err = w.skipValue()
		}
		return err
	})
	return append(kept, '}'), err
}

// shortValue consumes one JSON value, and returns it unless it is longer than limit.
func (w *window) shortValue(limit int) ([]byte, error) {
	value, err := w.valueWithin(limit)
	if value == nil && err == nil {
		return nil, w.skipValue()
	}
	if len(value) > limit {
		return nil, nil
	}
	return value, err
}

// skipValue consumes one JSON value without holding all of it.
func (w *window) skipValue() error {
	if first := w.bytes()[0]; first != '"' && first != '{' && first != '[' {
		_, err := w.value()
		return err
	}
	var s splitter
	for {
		buffered := w.bytes()
		if n := s.closing(buffered); n >= 0 {
			w.take(n)
			return nil
		}
		// All that matters of what has passed is whether it ends in the middle of an escape.
		s.pos = 0
		if escaped(buffered) {
			s.pos = 1
		}
		w.take(len(buffered) - s.pos)
		if err := w.more(); err != nil {
			return err
		}
	}
}

// protoPath names the fields that lead from a message to the object's metadata.
type protoPath []protowire.Number

var (
	itemPath  = protoPath{metadataField}
	eventPath = protoPath{eventObject, rawContent, envelopeRaw, metadataField}
)

// protoItem consumes an object or an event of a known size. If it is long and may be skimmed, the
// result lacks the object's other fields, and skipped is their length.
func (w *window) protoItem(size uint64, path protoPath) (item []byte, skipped int, err error) {
	if !w.skim || size <= skimFrom {
		item, err = w.next(size)
		return item, 0, err
	}
	return w.skimProto(size, path)
}

func (w *window) skimProto(size uint64, path protoPath) (kept []byte, skipped int, err error) {
	end := w.offset() + size
	if len(path) == 2 { // the envelope of an event's object
		prefix, err := w.next(uint64(len(magic)))
		if err != nil {
			return nil, 0, err
		}
		kept = append(kept, prefix...)
	}
	for w.offset() < end {
		number, kind, length, err := w.anyHeader()
		if err != nil {
			return nil, 0, err
		}
		if w.offset() > end || length > end-w.offset() || len(kept) > MaxObject {
			return nil, 0, ErrMalformed
		}
		var value []byte
		switch {
		case kind == protowire.VarintType: // as the code of a Status
			varint, _, err := w.varint()
			if err != nil {
				return nil, 0, err
			}
			kept = protowire.AppendVarint(protowire.AppendTag(kept, number, kind), varint)
			continue
		case isSkipped(path, number, kind, length, len(kept)):
			if err := w.skip(length); err != nil {
				return nil, 0, err
			}
			continue
		case len(path) > 0 && number == path[0]:
			value, skipped, err = w.skimProto(length, path[1:])
		default:
			value, err = w.next(length)
		}
		if err != nil {
			return nil, 0, err
		}
		kept = protowire.AppendBytes(protowire.AppendTag(kept, number, protowire.BytesType), value)
	}
	if len(path) == 1 { // the object itself
		skipped = int(size) - len(kept)
	}
	return kept, skipped, nil
}

// isSkipped reports whether a field is not needed, in a message of which so many bytes have been kept.
func isSkipped(path protoPath, number protowire.Number, kind protowire.Type, length uint64, kept int) bool {
	switch {
	case len(path) > 1: // the wrappers of an event
		return false
	case kind != protowire.BytesType:
		return true
	case len(path) == 1:
		return number != path[0]
	case number == metaAnnotations:
		return uint64(kept)+length > shortAnnotations
	default:
		return number != metaName && number != metaNamespace && number != metaUID && number != metaVersion
	}
}

// anyHeader consumes the tag of a field, and its length if it has one. A varint's length is given as 0.
func (w *window) anyHeader() (number protowire.Number, kind protowire.Type, length uint64, err error) {
	tag, _, err := w.varint()
	if err != nil {
		return 0, 0, 0, err
	}
	number, kind = protowire.DecodeTag(tag)
	switch kind {
	case protowire.VarintType:
	case protowire.Fixed32Type:
		length = 4
	case protowire.Fixed64Type:
		length = 8
	case protowire.BytesType:
		length, _, err = w.varint()
	default:
		err = ErrMalformed
	}
	return number, kind, length, err
}

func (w *window) skip(n uint64) error {
	for {
		n -= uint64(len(w.take(int(min(n, uint64(len(w.bytes())))))))
		if n == 0 {
			return nil
		}
		if err := w.more(); err != nil {
			return err
		}
	}
}
