package inject

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
	"github.com/stalewatch/stalewatch/internal/manifest"
)

const byteOrderMark = "\ufeff"

// rewriter turns manifests into manifests or patches.
type rewriter struct {
	options   Options
	undo      bool
	kustomize bool

	choice choice
	notes  []string
}

func (r *rewriter) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// rewrite takes the content of one file.
func (r *rewriter) rewrite(file []byte) ([]manifest.Document, error) {
	text, err := manifest.Text(file)
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Split(text)
	for i, document := range documents {
		if documents[i].Text, err = r.rewriteDocument(document); err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", document.Line, err)
		}
	}
	return documents, err
}

func (r *rewriter) rewriteDocument(original manifest.Document) ([]byte, error) {
	f, err := findWorkloads(original.JSON)
	if err != nil {
		return nil, err
	}
	r.choice.record(f.found)
	f.found = r.choice.keep(f.found)
	for _, w := range f.foreign {
		r.note("%.40q %.80q is left as it is, not being a built-in workload: the webhook can inject its pods", w.Kind, w.metadata.Name)
	}
	if r.kustomize {
		return r.patches(f.found)
	}
	// An earlier injection goes first, so that a second run follows changed flags and annotations.
	var edits []splice.Edit
	for _, w := range f.found {
		edits = append(edits, undo(w.pod, w.base)...)
	}
	document, err := r.apply(original, edits)
	if err != nil || r.undo {
		return document.Text, err
	}
	if len(edits) > 0 {
		if f, err = findWorkloads(document.JSON); err != nil {
			return nil, err
		}
	}
	edits = nil
	for _, w := range r.choice.keep(f.found) {
		injection, err := r.plan(w)
		if err != nil {
			return nil, err
		}
		if injection != nil {
			edits = append(edits, injection.Edits(w.base)...)
		}
	}
	if document, err = r.apply(document, edits); err != nil {
		return nil, err
	}
	if splice.Equivalent(document.JSON, original.JSON) {
		return original.Text, nil
	}
	return document.Text, nil
}

func (r *rewriter) apply(document manifest.Document, edits []splice.Edit) (manifest.Document, error) {
	edited, reformatted, err := splice.Apply(document, edits)
	if reformatted {
		r.note("the document at line %d is laid out anew, with aliases expanded, because it cannot be edited in place", document.Line)
	}
	return edited, err
}

func (r *rewriter) plan(w workload) (*Injection, error) {
	for _, key := range slices.Sorted(maps.Keys(w.metadata.Annotations)) {
		if _, onPod := w.pod.Metadata.Annotations[key]; strings.HasPrefix(key, prefix) && !onPod {
			r.note("%s: annotation %.80q has no effect there: move it to the pod template", w, key)
		}
	}
	injection, err := Plan(w.pod, r.options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w, err)
	}
	if injection == nil {
		r.note("%s is left as it is: it has a container named %s", w, sidecarName)
	}
	return injection, nil
}

func (r *rewriter) patches(workloads []workload) ([]byte, error) {
	var out []byte
	for _, w := range workloads {
		injection, err := r.plan(w)
		if err != nil {
			return nil, err
		}
		if injection == nil {
			continue
		}
		patch, err := injection.kustomizePatch(w)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w, err)
		}
		out = append(append(out, "---\n"...), patch...)
	}
	return out, nil
}
