package wire

import (
	"bytes"
	"encoding/json"
)

// splitter finds the end of one JSON value, and can resume when more input comes. It checks only
// as much syntax as that takes, and counts nesting without recursing.
type splitter struct {
	pos, depth int
	inString   bool
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

// end returns the length of the value that starts b, or -1 if b does not hold all of it.
func (s *splitter) end(b []byte) int {
	if first := b[0]; first != '"' && first != '{' && first != '[' {
		for ; s.pos < len(b); s.pos++ {
			if c := b[s.pos]; c == ',' || structural[c] || isSpace(c) {
				return s.pos
			}
		}
		return -1
	}
	return s.closing(b)
}

// closing is end for a string, an object or an array.
func (s *splitter) closing(b []byte) int {
	i, depth, inString := s.pos, s.depth, s.inString
	for i < len(b) {
		if inString {
			quote := bytes.IndexByte(b[i:], '"')
			if quote < 0 {
				i = len(b)
				break
			}
			i += quote + 1
			if i > 1 && b[i-2] == '\\' && escaped(b[:i-1]) {
				continue
			}
			if inString = false; depth == 0 {
				return i
			}
			continue
		}
		c := b[i]
		i++
		switch {
		case !structural[c]:
		case c == '"':
			inString = true
		case c == '{' || c == '[':
			depth++
		default:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	s.pos, s.depth, s.inString = i, depth, inString
	return -1
}

// escaped reports whether b ends in an odd number of backslashes.
func escaped(b []byte) bool { return (len(b)-len(bytes.TrimRight(b, `\`)))%2 == 1 }

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func skipSpace(b []byte) []byte {
	for len(b) > 0 && isSpace(b[0]) {
		b = b[1:]
	}
	return b
}

// cutValue splits off the first value. It returns a nil value if there is none.
func cutValue(b []byte) (value, rest []byte) {
	if b = skipSpace(b); len(b) == 0 {
		return nil, nil
	}
	var s splitter
	n := s.end(b)
	if n <= 0 {
		return nil, nil
	}
	return b[:n], skipSpace(b[n:])
}

// members calls visit with each member of a buffered object until it returns false. Keys keep
// their quotes, and are compared as the API server spells them, without escapes.
func members(object []byte, visit func(key, value []byte) bool) error {
	if len(object) < 2 || object[0] != '{' {
		return ErrMalformed
	}
	rest := skipSpace(object[1:])
	if len(rest) > 0 && rest[0] == '}' {
		return nil
	}
	for {
		var key, value []byte
		if key, rest = cutValue(rest); len(rest) == 0 || key[0] != '"' || rest[0] != ':' {
			return ErrMalformed
		}
		if value, rest = cutValue(rest[1:]); len(rest) == 0 || (rest[0] != ',' && rest[0] != '}') {
			return ErrMalformed
		}
		if !visit(key, value) || rest[0] == '}' {
			return nil
		}
		rest = rest[1:]
	}
}

// member returns the value under a quoted key, or nil if it is absent or null.
func member(object []byte, quotedKey string) (found []byte, err error) {
	err = members(object, func(key, value []byte) bool {
		if string(key) != quotedKey {
			return true
		}
		if string(value) != "null" {
			found = value
		}
		return false
	})
	return found, err
}

// unquote replaces each JSON string with its text. An absent or null one becomes empty.
func unquote(values ...*[]byte) error {
	for _, value := range values {
		switch b := *value; {
		case b == nil || string(b) == "null":
			*value = nil
		case b[0] != '"':
			return ErrMalformed
		case bytes.IndexByte(b, '\\') < 0:
			*value = b[1 : len(b)-1]
		default:
			var text string
			if json.Unmarshal(b, &text) != nil {
				return ErrMalformed
			}
			*value = []byte(text)
		}
	}
	return nil
}
