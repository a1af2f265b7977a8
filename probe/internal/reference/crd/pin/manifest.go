package pin

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/manifest"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

const (
	crdKind    = "CustomResourceDefinition"
	crdVersion = "apiextensions.k8s.io/v1"
)

// pinned is a definition with the line on which its document starts.
type pinned struct {
	*model.Definition
	line int
}

// parse finds the definitions in the contents of one file.
func parse(data []byte) ([]pinned, error) {
	text, err := manifest.Text(data)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	documents, err := manifest.Split(text)
	if err != nil && bytes.Contains(text, []byte("{{")) {
		err = fmt.Errorf("%w (if this is a Helm template, pin the output of helm template)", err)
	}
	var found []pinned
	for _, document := range documents {
		line := document.Line
		if bytes.HasPrefix(document.Text, []byte("---")) {
			line++
		}
		definitions, err := definitionsIn(document.JSON)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		for _, d := range definitions {
			found = append(found, pinned{d, line})
		}
	}
	return found, err
}

// definitionsIn reads one JSON value: an object, or a list as kubectl or the API server writes it.
func definitionsIn(value json.RawMessage) ([]*model.Definition, error) {
	root := gjson.ParseBytes(value)
	objects := []gjson.Result{root}
	impliedKind := ""
	switch root.Get("kind").Str {
	case crdKind + "List":
		impliedKind = crdKind
		fallthrough
	case "List":
		objects = root.Get("items").Array()
	}
	var definitions []*model.Definition
	for _, object := range objects {
		version := object.Get("apiVersion").Str
		switch kind := object.Get("kind").Str; {
		case kind == "" && impliedKind != "":
			version = root.Get("apiVersion").Str
		case kind == "" && version == crdVersion:
			return nil, fmt.Errorf("a document of %s has no kind", crdVersion)
		case kind != crdKind:
			continue
		}
		name := object.Get("metadata.name").Str
		if version != crdVersion {
			return nil, fmt.Errorf("%s %.253q has apiVersion %.64q, and only %s is read", crdKind, name, version, crdVersion)
		}
		d, err := model.Parse([]byte(object.Raw))
		if err != nil {
			return nil, fmt.Errorf("%s %.253q: %w", crdKind, name, err)
		}
		if name != d.Resource.String() {
			return nil, fmt.Errorf("%s %.253q: metadata.name must be the plural and the group, %.253q", crdKind, name, d.Resource)
		}
		definitions = append(definitions, d)
	}
	return definitions, nil
}
