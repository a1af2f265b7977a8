package config

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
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

// decoder fills the structs of file.go from YAML nodes. The library's own decoding would do, but
// that it gives neither a suggestion for an unknown key nor a line for a value that we refuse.
type decoder struct{ file string }

func (d decoder) at(n *yaml.Node) position { return position{d.file, n.Line} }

// decode fills target from n. The key that n stands under names it in errors.
func (d decoder) decode(n *yaml.Node, target reflect.Value, key string) error {
	n = followAlias(n)
	if n.ShortTag() == "!!null" {
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if entry, ok := target.Addr().Interface().(interface{ setPosition(position) }); ok {
		entry.setPosition(d.at(n))
	}
	switch value := target.Addr().Interface().(type) {
	case *jsonObject:
		return d.decodeJSON(n, value, key)
	case *map[string]string:
		if n.Kind != yaml.MappingNode || n.Decode(value) != nil {
			return d.at(n).errorf("%s: expected distinct keys with single values, like {app: web}", key)
		}
		return nil
	case *featureGates:
		return d.decodeGates(n, value, key)
	case setter:
		if n.Kind == yaml.ScalarNode {
			return d.decodeScalar(n, value, key)
		}
	}
	switch {
	case target.Kind() == reflect.Slice:
		return d.decodeList(n, target, key)
	case target.Kind() != reflect.Struct:
		return d.at(n).errorf("%s: expected a single value, found %s", key, describe(n))
	case n.Kind != yaml.MappingNode:
		return d.at(n).errorf("%s: expected keys such as %q, found %s", key, keysOf(target.Type())[0], describe(n))
	}
	return d.decodeMapping(n, target, key, map[string]bool{})
}

func (d decoder) decodeScalar(n *yaml.Node, value setter, key string) error {
	if len(n.Value) > maxValueSize {
		return d.at(n).errorf("%s: the value is longer than %d bytes", key, maxValueSize)
	}
	// An unquoted "selector: !legacy" is a tag on an empty value, which would select everything.
	if !strings.HasPrefix(n.ShortTag(), "!!") {
		return d.at(n).errorf("%s: YAML reads %q as a tag: put the value in quotes", key, n.Tag)
	}
	if err := value.Set(n.Value); err != nil {
		return d.at(n).errorf("%s: %w", key, err)
	}
	if path, ok := value.(*filePath); ok && *path != "" && !filepath.IsAbs(n.Value) {
		*path = filePath(filepath.Join(filepath.Dir(d.file), n.Value))
	}
	return nil
}

// decodeGates takes a mapping, as Kubernetes' config files do, or the flag's text.
func (d decoder) decodeGates(n *yaml.Node, gates *featureGates, key string) error {
	if n.Kind == yaml.ScalarNode {
		return d.decodeScalar(n, gates, key)
	}
	var values map[string]bool
	if n.Decode(&values) != nil {
		return d.at(n).errorf("%s: expected distinct gates that are true or false, like {Writes: false}", key)
	}
	for gate, on := range values {
		if err := gates.Set(fmt.Sprintf("%s=%t", gate, on)); err != nil {
			return d.at(n).errorf("%s: %.200w", key, err)
		}
	}
	return nil
}

func (d decoder) decodeList(n *yaml.Node, target reflect.Value, key string) error {
	items := n.Content
	switch n.Kind {
	case yaml.ScalarNode:
		items = []*yaml.Node{n}
	case yaml.MappingNode:
		return d.at(n).errorf("%s: expected a list: start each entry with \"- \"", key)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		if followAlias(item).ShortTag() == "!!null" {
			return d.at(item).errorf("%s: an entry is empty: fill it in or remove it", key)
		}
		if err := d.decode(item, target.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

// decodeMapping skips the keys in done, which is how a mapping's own keys win over merged ones.
func (d decoder) decodeMapping(n *yaml.Node, target reflect.Value, parent string, done map[string]bool) error {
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
		case done[key], parent == topLevel && strings.HasPrefix(key, "x-"):
		default:
			field, ok := fieldByKey(target, key)
			if !ok {
				return d.at(keyNode).errorf("unknown key %.60q in %s: %s", key, parent, suggestKey(key, target.Type()))
			}
			if err := d.decode(value, field, key); err != nil {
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
		if err := d.decodeMapping(m, target, parent, done); err != nil {
			return err
		}
	}
	return nil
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

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "nested keys"
	}
	return fmt.Sprintf("%.60q", n.Value)
}

func fieldByKey(v reflect.Value, key string) (reflect.Value, bool) {
	for _, field := range reflect.VisibleFields(v.Type()) {
		if key != "" && field.Tag.Get("key") == key {
			return v.FieldByIndex(field.Index), true
		}
	}
	return reflect.Value{}, false
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("key"); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
