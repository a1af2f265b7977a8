package model

import (
	"maps"
	"reflect"
	"slices"
)

// Schema is one node of a version's schema, without its prose. Spellings that mean the same reduce
// to equal values. Its fields are exported only so that it can be digested.
type Schema struct {
	Type     string // empty for any type
	Keywords []keyword
	Required []string // sorted
	Fields   map[string]*Schema
	Items    *Schema
	Values   *Schema // of a map
}

const (
	intOrString  = "int-or-string"
	keepsUnknown = "preserve-unknown-fields"
	embedded     = "embedded-resource"
)

// ParseSchema reads one kind's schema as OpenAPI publishes it.
func ParseSchema(data []byte) (*Schema, error) {
	schema, err := decode[*schemaJSON](data)
	if err != nil {
		return nil, err
	}
	return schema.reduceRoot(), nil
}

type schemaJSON struct {
	Type                 string                 `json:"type"`
	Format               string                 `json:"format"`
	Default              *literal               `json:"default"`
	Nullable             bool                   `json:"nullable"`
	Maximum              *float64               `json:"maximum"`
	Minimum              *float64               `json:"minimum"`
	ExclusiveMaximum     bool                   `json:"exclusiveMaximum"`
	ExclusiveMinimum     bool                   `json:"exclusiveMinimum"`
	MaxLength            *float64               `json:"maxLength"`
	MaxItems             *float64               `json:"maxItems"`
	MaxProperties        *float64               `json:"maxProperties"`
	MinLength            float64                `json:"minLength"`
	MinItems             float64                `json:"minItems"`
	MinProperties        float64                `json:"minProperties"`
	MultipleOf           float64                `json:"multipleOf"`
	Pattern              string                 `json:"pattern"`
	UniqueItems          bool                   `json:"uniqueItems"`
	Enum                 []literal              `json:"enum"`
	Required             []string               `json:"required"`
	Properties           map[string]*schemaJSON `json:"properties"`
	Items                *schemaJSON            `json:"items"`
	AdditionalProperties *schemaOrBool          `json:"additionalProperties"`
	AllOf                []*schemaJSON          `json:"allOf"`
	AnyOf                []*schemaJSON          `json:"anyOf"`
	OneOf                []*schemaJSON          `json:"oneOf"`
	Not                  *schemaJSON            `json:"not"`
	KeepsUnknown         bool                   `json:"x-kubernetes-preserve-unknown-fields"`
	Embedded             bool                   `json:"x-kubernetes-embedded-resource"`
	IntOrString          bool                   `json:"x-kubernetes-int-or-string"`
	ListType             string                 `json:"x-kubernetes-list-type"`
	ListMapKeys          []string               `json:"x-kubernetes-list-map-keys"`
	MapType              string                 `json:"x-kubernetes-map-type"`
	Rules                []ruleJSON             `json:"x-kubernetes-validations"`
}

// ruleJSON leaves out the message and the reason, which change only how a refusal is worded.
type ruleJSON struct {
	Rule            string `json:"rule"`
	OptionalOldSelf bool   `json:"optionalOldSelf"`
}

func (j *schemaJSON) reduceRoot() *Schema {
	if j == nil {
		return &Schema{Type: "object"}
	}
	s := j.reduce()
	s.dropImplied()
	return s
}

func (j *schemaJSON) reduce() *Schema {
	if j == nil {
		return &Schema{}
	}
	s := &Schema{Type: j.Type, Required: sortedSet(j.Required)}
	if j.IntOrString {
		s.Type = intOrString
		j.dropIntOrStringPattern()
	}
	s.Keywords = j.keywords()
	if len(j.Properties) > 0 {
		s.Fields = make(map[string]*Schema, len(j.Properties))
		for name, field := range j.Properties {
			s.Fields[name] = field.reduce()
		}
	}
	if j.Items != nil {
		s.Items = j.Items.reduce()
	}
	if extra := j.AdditionalProperties; extra != nil && !extra.forbidden {
		s.Values = extra.schema.reduce()
	}
	if j.Embedded {
		s.dropImplied()
		s.Required = sortedSet(slices.DeleteFunc(s.Required, func(name string) bool {
			return name == "apiVersion" || name == "kind"
		}))
	}
	return s
}

// dropIntOrStringPattern removes the "anyOf: [integer, string]" that an author may write, and that
// OpenAPI adds where the author did not.
func (j *schemaJSON) dropIntOrStringPattern() {
	pattern := []*schemaJSON{{Type: "integer"}, {Type: "string"}}
	if reflect.DeepEqual(j.AnyOf, pattern) {
		j.AnyOf = nil
	}
	j.AllOf = slices.DeleteFunc(j.AllOf, func(part *schemaJSON) bool {
		return reflect.DeepEqual(part, &schemaJSON{AnyOf: pattern})
	})
}

// impliedType gives the type of a field that every Kubernetes object has, declared or not.
func impliedType(name string) (string, bool) {
	switch name {
	case "apiVersion", "kind":
		return "string", true
	case "metadata":
		return "object", true
	default:
		return "", false
	}
}

// dropImplied removes the declarations of apiVersion, kind and metadata that constrain nothing.
func (s *Schema) dropImplied() {
	maps.DeleteFunc(s.Fields, func(name string, field *Schema) bool {
		implied, ok := impliedType(name)
		return ok && reflect.DeepEqual(field, &Schema{Type: implied})
	})
}

func (s *Schema) keyword(name string) *keyword {
	for i := range s.Keywords {
		if s.Keywords[i].Name == name {
			return &s.Keywords[i]
		}
	}
	return nil
}

func (s *Schema) sharedWith(old *Schema) *Schema {
	if s == nil || old == nil || s == old {
		return s
	}
	shared := *s
	shared.Items, shared.Values = s.Items.sharedWith(old.Items), s.Values.sharedWith(old.Values)
	shared.Fields = maps.Clone(s.Fields)
	for name, field := range s.Fields {
		shared.Fields[name] = field.sharedWith(old.Fields[name])
	}
	sameChildren := shared.Items == old.Items && shared.Values == old.Values && maps.Equal(shared.Fields, old.Fields)
	sameShape := shared.Type == old.Type && slices.Equal(shared.Required, old.Required)
	if sameChildren && sameShape && reflect.DeepEqual(shared.Keywords, old.Keywords) {
		return old
	}
	return &shared
}

func sortedSet(values []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// missing returns the members of the sorted set a that the sorted set b lacks.
func missing(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(member string) bool {
		_, found := slices.BinarySearch(b, member)
		return found
	})
}
