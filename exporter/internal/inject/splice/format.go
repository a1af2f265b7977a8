package splice

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/stalewatch/stalewatch/internal/manifest"
)

// ToYAML spells JSON as block YAML, with the keys in the same order.
func ToYAML(text json.RawMessage) ([]byte, error) { return toYAML(text, true) }

func toYAML(text json.RawMessage, compactLists bool) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	unquote(&root)
	return encodeYAML(&root, compactLists)
}

var (
	plainText = regexp.MustCompile(`^([A-Za-z/$]|--[a-z]|[0-9]+[mMG]i?$)[-\w./=:@,]*$`)
	// Kubernetes reads YAML 1.1, in which these are not strings.
	notText = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$|:$`)
)

func unquote(n *yaml.Node) {
	isSafeUnquoted := plainText.MatchString(n.Value) && !notText.MatchString(n.Value)
	if n.Kind != yaml.ScalarNode || isSafeUnquoted {
		n.Style = 0
	}
	for _, c := range n.Content {
		unquote(c)
	}
}

func encodeYAML(root *yaml.Node, compactLists bool) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if compactLists {
		encoder.CompactSeqIndent()
	}
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// reformat lays a document out in the plainest way, with a copy in the place of each alias. The
// document has been decoded before, which refuses aliases that are circular or expand too far.
func reformat(text []byte) ([]byte, error) {
	if json.Valid(text) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		out, err := json.MarshalIndent(value, "", "  ")
		return append(out, '\n'), err
	}
	var root yaml.Node
	if yaml.Unmarshal(manifest.WithoutTightComment(text), &root) != nil {
		return nil, errLayout
	}
	out, err := encodeYAML(expand(&root), true)
	if err != nil {
		return nil, errLayout
	}
	if bytes.HasPrefix(text, []byte("---")) {
		out = append([]byte("---\n"), out...)
	}
	return bytes.ReplaceAll(out, []byte("\n"), []byte(newlineOf(text))), nil
}

func expand(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return expand(n.Alias)
	}
	plain := *n
	plain.Anchor = ""
	plain.Content = nil
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && !plainBlock.MatchString(n.Value) {
		plain.Style = yaml.DoubleQuotedStyle
	}
	for _, c := range n.Content {
		plain.Content = append(plain.Content, expand(c))
	}
	if n.Kind == yaml.MappingNode {
		plain.Content = merge(plain.Content)
	}
	return &plain
}

// plainBlock is text whose value does not depend on the blank lines that follow it.
var plainBlock = regexp.MustCompile(`[^\n]\n\z`)

// merge resolves "<<" keys as kubectl does: in the order written, but the first of a list wins.
func merge(entries []*yaml.Node) []*yaml.Node {
	merged := &yaml.Node{Kind: yaml.MappingNode}
	set := func(key, value *yaml.Node) {
		if position, _ := child(merged, key.Value); position >= 0 {
			merged.Content[2*position+1] = value
		} else {
			merged.Content = append(merged.Content, key, value)
		}
	}
	if !slices.ContainsFunc(entries, func(n *yaml.Node) bool { return n.Tag == "!!merge" }) {
		return entries
	}
	for entry := range slices.Chunk(entries, 2) {
		if entry[0].Tag != "!!merge" {
			set(entry[0], entry[1])
			continue
		}
		sources := []*yaml.Node{entry[1]}
		if entry[1].Kind == yaml.SequenceNode {
			sources = entry[1].Content
		}
		for _, source := range slices.Backward(sources) {
			for i := 0; i+1 < len(source.Content); i += 2 {
				set(source.Content[i], source.Content[i+1])
			}
		}
	}
	return merged.Content
}
