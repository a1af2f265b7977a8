package config

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// position is where an entry was written. It is zero for what came from flags.
type position struct {
	file string
	line int
}

func (p *position) setPosition(at position) { *p = at }

func (p position) errorf(format string, args ...any) error {
	if p.file == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", p.file, p.line, fmt.Errorf(format, args...))
}

// jsonObject is a mapping of any shape, kept as JSON.
type jsonObject []byte

// decoder fills the structs of file.go from YAML nodes. The library's own decoding gives neither a
// suggestion for an unknown key nor the line of a value that we refuse.
type decoder struct {
	file     string
	settings []Setting
	// paths remembers the results of pathsOf.
	paths map[reflect.Type][]string
}

func (d decoder) at(n *yaml.Node) position { return position{d.file, n.Line} }

// decode fills target from n. The key that n stands under names it in errors.
func (d decoder) decode(n *yaml.Node, target reflect.Value, key string) error {
	n = followAlias(n)
	if isNull(n) {
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if located, ok := target.Addr().Interface().(interface{ setPosition(position) }); ok {
		located.setPosition(d.at(n))
	}
	switch value := target.Addr().Interface().(type) {
	case *jsonObject:
		return d.decodeJSON(n, value, key)
	case *map[string]string:
		if n.Kind != yaml.MappingNode || n.Decode(value) != nil {
			return d.at(n).errorf("%s: expected distinct keys with single values, like {app: web}", key)
		}
		return nil
	case setter:
		// A struct that is a setter takes either a single value or a mapping.
		if n.Kind == yaml.ScalarNode || target.Kind() != reflect.Struct {
			return d.decodeScalar(n, value.Set, key)
		}
	}
	if target.Kind() == reflect.Slice {
		return d.decodeList(n, target, key)
	}
	return d.decodeSection(n, section{name: key, target: target})
}

func (d decoder) decodeSection(n *yaml.Node, s section) error {
	if n.Kind != yaml.MappingNode {
		return d.at(n).errorf("%s: expected keys such as %q, found %s", s.name, d.keysIn(s)[0], describe(n))
	}
	return d.decodeMapping(n, s, map[string]bool{})
}

func (d decoder) decodeScalar(n *yaml.Node, set func(string) error, key string) error {
	if n.Kind != yaml.ScalarNode {
		return d.at(n).errorf("%s: expected a single value, found %s", key, describe(n))
	}
	if len(n.Value) > maxValueSize {
		return d.at(n).errorf("%s: the value is longer than %d bytes", key, maxValueSize)
	}
	// An unquoted "selector: !legacy" is a tag on an empty value, which would select everything.
	if !strings.HasPrefix(n.ShortTag(), "!!") {
		return d.at(n).errorf("%s: YAML reads %q as a tag: put the value in quotes", key, n.Tag)
	}
	if err := set(n.Value); err != nil {
		return d.at(n).errorf("%s: %w", key, err)
	}
	return nil
}

// decodeSetting checks the value of a row of the table, and adds its texts to an entry's values.
func (d decoder) decodeSetting(n *yaml.Node, s Setting, into *values, key string) error {
	if s.Key == featureGatesKey && n.Kind != yaml.ScalarNode {
		return d.decodeGates(n, s, into)
	}
	items := []*yaml.Node{n}
	if s.isList() {
		var err error
		if items, err = d.listItems(n, key); err != nil {
			return err
		}
	}
	var texts []string
	for _, item := range items {
		if err := d.decodeScalar(item, s.set, key); err != nil {
			return err
		}
		text := item.Value
		if s.isPath && text != "" && !filepath.IsAbs(text) {
			text = filepath.Join(filepath.Dir(d.file), text)
		}
		texts = append(texts, text)
	}
	into.add(s.Key, texts...)
	return nil
}

// decodeGates takes feature gates as a mapping, as Kubernetes' own config files do.
func (d decoder) decodeGates(n *yaml.Node, s Setting, into *values) error {
	var gates map[string]bool
	if n.Decode(&gates) != nil {
		return d.at(n).errorf("%s: expected distinct gates that are true or false, like {Writes: false}", s.Key)
	}
	for gate, on := range gates {
		text := fmt.Sprintf("%s=%t", gate, on)
		if err := s.set(text); err != nil {
			return d.at(n).errorf("%s: %.200w", s.Key, err)
		}
		into.add(s.Key, text)
	}
	return nil
}

func (d decoder) decodeList(n *yaml.Node, target reflect.Value, key string) error {
	items, err := d.listItems(n, key)
	if err != nil {
		return err
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.decode(item, target.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

// listItems lets a single value stand for a list of one.
func (d decoder) listItems(n *yaml.Node, key string) ([]*yaml.Node, error) {
	switch n.Kind {
	case yaml.ScalarNode:
		return []*yaml.Node{n}, nil
	case yaml.MappingNode:
		return nil, d.at(n).errorf("%s: expected a list: start each entry with \"- \"", key)
	}
	var items []*yaml.Node
	for _, item := range n.Content {
		if isNull(item) {
			return nil, d.at(item).errorf("%s: an entry is empty: fill it in or remove it", key)
		}
		items = append(items, followAlias(item))
	}
	return items, nil
}

// decodeMapping skips the keys in done, which is how a mapping's own keys win over merged ones.
func (d decoder) decodeMapping(n *yaml.Node, s section, done map[string]bool) error {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		keyNode := followAlias(n.Content[i])
		value := followAlias(n.Content[i+1])
		key := keyNode.Value
		if first, twice := lines[key]; twice {
			return d.at(keyNode).errorf("the key %.60q is already on line %d: keep one of them", key, first)
		}
		lines[key] = keyNode.Line
		switch {
		case keyNode.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case keyNode.ShortTag() == "!!merge":
			merged = append(merged, value)
		case done[key], s.name == topLevel && strings.HasPrefix(key, "x-"):
		default:
			if err := d.decodeKey(keyNode, value, s); err != nil {
				return err
			}
			done[key] = true
		}
	}
	for _, m := range merged {
		m = followAlias(m)
		if m.Kind != yaml.MappingNode {
			return d.at(m).errorf("<< merges keys, not %s", describe(m))
		}
		if err := d.decodeMapping(m, s, done); err != nil {
			return err
		}
	}
	return nil
}

// decodeKey decodes the value of one key, which names a field of the target, a setting or a section.
func (d decoder) decodeKey(keyNode, value *yaml.Node, s section) error {
	key := keyNode.Value
	if !slices.Contains(d.keysIn(s), key) {
		return d.at(keyNode).errorf("unknown key %.60q in %s: %s", key, s.name, d.suggestKey(key, s))
	}
	if isNull(value) {
		return nil
	}
	path := s.prefix + key
	for _, field := range reflect.VisibleFields(s.target.Type()) {
		if field.Tag.Get("key") == path {
			return d.decode(value, s.target.FieldByIndex(field.Index), key)
		}
	}
	if setting, found := findSetting(d.settings, path); found {
		into, _ := s.target.Addr().Interface().(entry).settings()
		return d.decodeSetting(value, setting, into, key)
	}
	return d.decodeSection(value, s.below(key))
}

func (d decoder) decodeJSON(n *yaml.Node, target *jsonObject, key string) error {
	var object map[string]any
	err := n.Decode(&object)
	if err == nil {
		*target, err = json.Marshal(object)
	}
	if err != nil {
		return d.at(n).errorf("%s: expected an object's fields, like {spec: {size: 1}}", key)
	}
	return nil
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return followAlias(n).ShortTag() == "!!null" }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "nested keys"
	}
	return fmt.Sprintf("%.60q", n.Value)
}
