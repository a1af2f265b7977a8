package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/stalewatch/stalewatch/internal/manifest"
)

const topLevel = "the file"

// ReadFile reads a config file, refusing one beyond MaxFileSize.
func ReadFile(path string) ([]byte, error) {
	content, err := manifest.ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("read the config file %s: %w", path, err)
	}
	return content, nil
}

func parse(path string, content []byte) (*file, error) {
	root, err := onlyDocument(path, content)
	if err != nil {
		return nil, err
	}
	budget := maxValues
	if err := checkExpansion(path, root, 0, &budget); err != nil {
		return nil, err
	}
	d := decoder{file: path, settings: Settings(), paths: map[reflect.Type][]string{}}
	f := new(file)
	// Check the version first. For a file in a later format, that error helps more than one about an unknown key.
	for i := 0; root.Kind == yaml.MappingNode && i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value == "version" {
			if err := d.decode(root.Content[i+1], reflect.ValueOf(&f.Version).Elem(), "version"); err != nil {
				return nil, err
			}
		}
	}
	if err := d.decode(root, reflect.ValueOf(f).Elem(), topLevel); err != nil {
		return nil, err
	}
	if f.Version == nil {
		return nil, d.at(root).errorf("the format's version is missing: start the file with \"version: %d\"", FormatVersion)
	}
	return f, f.check()
}

func onlyDocument(path string, saved []byte) (*yaml.Node, error) {
	content, err := manifest.Text(saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var root *yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := stream.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, position{path, 1}.errorf("the file is empty: it needs \"version: %d\" and \"subjects\"", FormatVersion)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(path, content, err)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, position{path, document.Line}.errorf("a second YAML document starts here: put all subjects in one list")
		default:
			root = document.Content[0]
		}
	}
}

var yamlErrorPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

func syntaxError(path string, content []byte, err error) error {
	match := yamlErrorPattern.FindStringSubmatch(err.Error())
	if line, advice, found := manifest.SyntaxAdvice(content); found {
		return position{path, line}.errorf("not valid YAML: %s (%.200s)", advice, match[0])
	}
	if line, err := strconv.Atoi(match[1]); err == nil {
		return position{path, line}.errorf("not valid YAML: %.200s: check the indentation and quotes", match[2])
	}
	return fmt.Errorf("%s: not valid YAML: %.200s", path, match[2])
}

// checkExpansion walks the document as if its aliases were written out. It refuses a cycle, and a few
// lines that stand for billions of values, so the decoder need not check for either.
func checkExpansion(path string, n *yaml.Node, depth int, budget *int) error {
	// Long values are charged by size, or else aliases could multiply one.
	*budget -= 1 + len(followAlias(n).Value)/64
	if *budget < 0 {
		return position{path, n.Line}.errorf("the file has more than %d values once its aliases are expanded", maxValues)
	}
	if depth > maxDepth {
		return position{path, n.Line}.errorf("the file nests deeper than %d levels, or an alias refers to itself", maxDepth)
	}
	for _, child := range followAlias(n).Content {
		if err := checkExpansion(path, child, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}
