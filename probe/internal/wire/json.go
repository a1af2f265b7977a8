package wire

import (
	"bytes"
	"strconv"
)

// peek returns the next byte that is not white space, without consuming it.
func (w *window) peek() (byte, error) {
	for {
		if w.start = w.end - len(skipSpace(w.bytes())); w.start < w.end {
			return w.buf[w.start], nil
		}
		if err := w.more(); err != nil {
			return 0, err
		}
	}
}

func (w *window) expect(want byte) error {
	c, err := w.peek()
	if err != nil {
		return err
	}
	if c != want {
		return ErrMalformed
	}
	w.take(1)
	return nil
}

// value consumes one JSON value.
func (w *window) value() ([]byte, error) {
	value, err := w.valueWithin(MaxObject)
	if err == nil && (value == nil || len(value) > MaxObject) {
		return nil, ErrTooLarge
	}
	return value, err
}

// valueWithin is value, but consumes nothing and returns nil once more than limit bytes do not hold it.
func (w *window) valueWithin(limit int) ([]byte, error) {
	if _, err := w.peek(); err != nil {
		return nil, err
	}
	var s splitter
	for {
		switch n := s.end(w.bytes()); {
		case n == 0:
			return nil, ErrMalformed
		case n > 0:
			return w.take(n), nil
		case s.pos > limit:
			return nil, nil
		}
		if err := w.more(); err != nil {
			return nil, err
		}
	}
}

// sequence streams an object or an array, calling element to consume each part of it.
func (w *window) sequence(opening, closing byte, element func() error) error {
	if err := w.expect(opening); err != nil {
		return err
	}
	for first := true; ; first = false {
		c, err := w.peek()
		if err != nil {
			return err
		}
		if c == closing {
			w.take(1)
			return nil
		}
		if !first {
			if err := w.expect(','); err != nil {
				return err
			}
		}
		if err := element(); err != nil {
			return err
		}
	}
}

// object streams a JSON object, calling member to consume the value of each quoted key.
func (w *window) object(member func(key string) error) error {
	return w.sequence('{', '}', func() error {
		quoted, err := w.value()
		if err != nil {
			return err
		}
		key := string(quoted)
		if err := w.expect(':'); err != nil {
			return err
		}
		return member(key)
	})
}

func readJSONList(in *window, each func(*Object) error) (ListMeta, error) {
	var meta ListMeta
	isList := false
	err := in.object(func(key string) error {
		if key == `"items"` || key == `"rows"` {
			isList = true
			return readJSONItems(in, key == `"rows"`, each)
		}
		value, err := in.value()
		switch {
		case err != nil:
		case key == `"metadata"`:
			meta, err = jsonListMeta(value)
		case key == `"kind"` && bytes.HasSuffix(value, []byte(`List"`)):
			isList = true // some aggregated servers omit empty items
		}
		return err
	})
	if err != nil {
		return ListMeta{}, err
	}
	if !isList {
		return ListMeta{}, ErrMalformed
	}
	return meta, nil
}

func readJSONItems(in *window, rows bool, each func(*Object) error) error {
	if c, err := in.peek(); err == nil && c == 'n' {
		_, err := in.value()
		return err
	}
	var object Object
	return in.sequence('[', ']', func() error {
		raw, skipped, err := in.jsonItem()
		if err == nil && rows {
			raw, err = member(raw, `"object"`)
		}
		if err == nil {
			err = jsonObject(raw, &object)
		}
		if err != nil {
			return err
		}
		if object.Name == "" {
			return ErrMalformed
		}
		in.finish(&object, skipped)
		return each(&object)
	})
}

func jsonListMeta(metadata []byte) (ListMeta, error) {
	version, err := member(metadata, `"resourceVersion"`)
	if err != nil {
		return ListMeta{}, err
	}
	token, err := member(metadata, `"continue"`)
	if err != nil {
		return ListMeta{}, err
	}
	if err := unquote(&version, &token); err != nil {
		return ListMeta{}, err
	}
	count, _ := member(metadata, `"remainingItemCount"`) // it is only a hint
	remaining, _ := strconv.Atoi(string(count))
	return listMeta(version, token, remaining)
}

// takeJSON keeps a member of an object's metadata if it is part of the identity.
func (id *identity) takeJSON(key, value []byte) {
	switch string(key) {
	case `"name"`:
		id.name = value
	case `"namespace"`:
		id.namespace = value
	case `"uid"`:
		id.uid = value
	case `"resourceVersion"`:
		id.version = value
	}
}

func jsonObject(raw []byte, o *Object) error {
	metadata, err := member(raw, `"metadata"`)
	if err != nil {
		return err
	}
	var id identity
	o.Raw, o.Size = raw, len(raw)
	o.Metadata = metadata
	err = members(metadata, func(key, value []byte) bool {
		id.takeJSON(key, value)
		if string(key) == `"annotations"` && bytes.Contains(value, []byte(initialEventsEnd)) {
			mark, _ := member(value, `"`+initialEventsEnd+`"`) // malformed annotations carry no mark
			o.InitialEventsEnd = string(mark) == `"true"`
		}
		// Only a bookmark needs its annotations read, and it has no name.
		return id.name == nil || id.namespace == nil || id.uid == nil || id.version == nil
	})
	if err != nil {
		return err
	}
	if err := unquote(&id.name, &id.namespace, &id.uid, &id.version); err != nil {
		return err
	}
	o.InitialEventsEnd = o.InitialEventsEnd && len(id.name) == 0
	return id.copyTo(o)
}

func readJSONEvent(in *window, e *Event) error {
	for len(skipSpace(in.bytes())) == 0 {
		if err := in.await(); err != nil {
			return err
		}
	}
	frame, skipped, err := in.jsonItem()
	if err != nil {
		return err
	}
	defer in.finish(&e.Object, skipped)
	var kind, raw []byte
	err = members(frame, func(key, value []byte) bool {
		switch string(key) {
		case `"type"`:
			kind = value
		case `"object"`:
			raw = value
		}
		return true
	})
	if err != nil {
		return err
	}
	if err := unquote(&kind); err != nil {
		return err
	}
	if e.Type, err = eventType(kind); err != nil {
		return err
	}
	if e.Type == Error {
		code, err := member(raw, `"code"`)
		e.Object = Object{Raw: raw, Size: len(raw)}
		e.Code, _ = strconv.Atoi(string(code)) // a Status need not have one
		return err
	}
	if err := jsonObject(raw, &e.Object); err != nil || e.Object.Name != "" {
		return err
	}
	return jsonTableRow(raw, &e.Object)
}

// jsonTableRow looks into a nameless object, which may be a Table that wraps the real one.
func jsonTableRow(raw []byte, o *Object) error {
	rows, err := member(raw, `"rows"`)
	if err != nil || rows == nil || rows[0] != '[' {
		return err
	}
	row, _ := cutValue(rows[1:])
	if row == nil {
		return nil
	}
	object, err := member(row, `"object"`)
	if err != nil || object == nil {
		return err
	}
	return jsonObject(object, o)
}
