package wire

import (
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// Skimming keeps of each object only the parts that identify it, and lets the rest pass through the
// buffer. Many lists of large objects at once then cost no more than lists of small ones.

// SkimList is ReadList with no Object.Raw.
func SkimList(r io.Reader, contentType string, each func(*Object) error) (ListMeta, error) {
	return readList(&window{source: r, skim: true}, contentType, each)
}

// SkimWatch is NewWatch with no Object.Raw.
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
	item, err = w.valueWithin(largeBuffer / 2)
	if item != nil || err != nil {
		return item, 0, err
	}
	began := w.offset()
	item, err = w.skimJSON(nil, true)
	return item, int(w.offset()-began) - len(item), err
}

func (w *window) skimJSON(kept []byte, outermost bool) ([]byte, error) {
	kept = append(kept, '{')
	empty := len(kept)
	err := w.object(func(key string) error {
		first, err := w.peek()
		if err != nil {
			return err
		}
		nested := key == `"object"` && outermost && first == '{'
		if !nested && key != `"metadata"` && key != `"type"` && key != `"code"` && key != `"rows"` {
			return w.skipValue()
		}
		if len(kept) > empty {
			kept = append(kept, ',')
		}
		kept = append(append(kept, key...), ':')
		if nested {
			kept, err = w.skimJSON(kept, false)
			return err
		}
		value, err := w.value()
		kept = append(kept, value...)
		if len(kept) > MaxObject {
			return ErrTooLarge
		}
		return err
	})
	return append(kept, '}'), err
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

// protoPath names the fields that lead from a message to the one that is kept.
type protoPath []protowire.Number

var (
	itemPath  = protoPath{metadataField}
	eventPath = protoPath{eventObject, rawContent, envelopeRaw, metadataField}
)

// protoItem consumes an object or an event of a known size. If it is long and may be skimmed, the
// result lacks the object's other fields, and skipped is their length.
func (w *window) protoItem(size uint64, path protoPath) (item []byte, skipped int, err error) {
	if !w.skim || size <= largeBuffer/2 {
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
		began := w.offset()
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
		case len(path) == 1 && (number != path[0] || kind != protowire.BytesType):
			if err := w.skip(length); err != nil {
				return nil, 0, err
			}
			skipped += int(w.offset() - began)
			continue
		case len(path) > 1 && number == path[0]:
			value, skipped, err = w.skimProto(length, path[1:])
		default:
			value, err = w.next(length)
		}
		if err != nil {
			return nil, 0, err
		}
		kept = protowire.AppendBytes(protowire.AppendTag(kept, number, protowire.BytesType), value)
	}
	return kept, skipped, nil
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
