package splice

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/stalewatch/stalewatch/internal/manifest"
)

// Join makes one file of several. JSON alone stays a stream of JSON. Among YAML, each JSON value is
// written anew as a document, because YAML lacks some of JSON's escapes.
func Join(files [][]manifest.Document) ([]byte, error) {
	isYAML := func(file []manifest.Document) bool { return len(file) == 0 || !json.Valid(file[0].Text) }
	mixed := len(files) > 1 && slices.ContainsFunc(files, isYAML)
	var out []byte
	for _, file := range files {
		if len(out) > 0 && !bytes.HasSuffix(out, []byte("\n")) {
			out = append(out, '\n')
		}
		for i, document := range file {
			text := document.Text
			followsOtherFile := i == 0 && len(out) > 0
			lacksSeparator := len(text) > 0 && !bytes.HasPrefix(text, []byte("---"))
			if mixed && json.Valid(text) {
				plain, err := reformat(text)
				if err != nil {
					return nil, err
				}
				text = append([]byte("---\n"), plain...)
			} else if mixed && followsOtherFile && lacksSeparator {
				out = append(out, "---\n"...)
			}
			out = append(out, text...)
		}
	}
	return out, nil
}

// Apply returns the edited document. Where the text cannot be edited in place, as when a list is
// shared through a YAML anchor, it lays the document out anew first and reports so.
func Apply(d manifest.Document, edits []Edit) (edited manifest.Document, reformatted bool, err error) {
	if len(edits) == 0 {
		return d, false, nil
	}
	patch, err := jsonpatch.DecodePatch(JSONPatch(edits))
	if err != nil {
		return d, false, err
	}
	want, err := patch.Apply(d.JSON)
	if err != nil {
		return d, false, fmt.Errorf("edit the document: %w", err)
	}
	if edited, err = spliced(d, d.Text, edits, want); err == nil {
		return edited, false, nil
	}
	plain, err := reformat(d.Text)
	if err != nil {
		return d, false, err
	}
	edited, err = spliced(d, plain, edits, want)
	return edited, true, err
}

var errLayout = errors.New("the document's layout cannot be edited safely: pass it through `kubectl create --dry-run=client -o yaml -f` first")

// spliced reads its own result back, so that a layout that it misjudged never yields a wrong manifest.
func spliced(d manifest.Document, text []byte, edits []Edit, want []byte) (manifest.Document, error) {
	src, err := parse(text)
	if err != nil {
		return d, err
	}
	if text, err = src.apply(edits); err != nil {
		return d, err
	}
	edited, err := manifest.Parse(text, d.Line)
	if err != nil || !Equivalent(edited.JSON, want) {
		return d, errLayout
	}
	return edited, nil
}

// Equivalent compares two JSON texts as the API server would a workload: a field that is null or
// an empty list counts as absent, and so do empty metadata and annotations.
func Equivalent(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(prune(x), prune(y))
}

func prune(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			pruned := prune(field)
			mapping, isMapping := pruned.(map[string]any)
			emptyMetadata := isMapping && len(mapping) == 0 && (key == "metadata" || key == "annotations")
			if pruned == nil || emptyMetadata {
				delete(value, key)
			}
		}
	case []any:
		if len(value) == 0 {
			return nil
		}
		for _, item := range value {
			prune(item)
		}
	}
	return value
}
