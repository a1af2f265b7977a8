package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// MaxDepth caps the nesting of the JSON that a definition is read from. One level of a schema takes two.
const MaxDepth = 256

// decode matches keys by case, as the API server does.
func decode[T any](data []byte) (T, error) {
	var value T
	if tooDeep(data) {
		return value, fmt.Errorf("it is nested more than %d levels deep", MaxDepth)
	}
	err := kubejson.Unmarshal(data, &value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be of type %s", cmp.Or(wrong.Field, "the document"), wrong.Value)
	}
	return value, err
}

func tooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

// digest stands in for a value that is only ever tested for equality, so that no default, pattern or
// rule is kept. It is long enough that nobody can craft a looser rule with the same digest.
func digest[T any](value T) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value) // every value here was decoded from JSON
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// literal is the digest of a JSON value, whatever the spelling of its numbers and the order of its keys.
type literal string

func (l *literal) UnmarshalJSON(data []byte) error {
	var value any
	if err := kubejson.Unmarshal(data, &value); err != nil {
		return err
	}
	*l = literal(digest(value))
	return nil
}

// schemaOrBool is the value of additionalProperties.
type schemaOrBool struct {
	schema    *schemaJSON
	forbidden bool
}

func (s *schemaOrBool) UnmarshalJSON(data []byte) error {
	if string(data) == "false" {
		s.forbidden = true
		return nil
	}
	s.schema = &schemaJSON{}
	if string(data) == "true" {
		return nil
	}
	return kubejson.Unmarshal(data, s.schema)
}
