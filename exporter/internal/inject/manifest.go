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

	choice      choice
	limitRanges []LimitRange
	notes       []string
}

func (r *rewriter) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// survey reads one file, and notes its workloads and LimitRanges.
func (r *rewriter) survey(file []byte) ([]manifest.Document, error) {
	text, err := manifest.Text(file)
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Split(text)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		f, err := findWorkloads(document.JSON)
		if err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", document.Line, err)
		}
		r.choice.record(f.found)
		r.limitRanges = append(r.limitRanges, f.limitRanges...)
		if len(r.choice.chosen) > maxWorkloads {
			return nil, errTooManyWorkloads
		}
	}
	return documents, nil
}

// rewrite replaces the text of each document.
func (r *rewriter) rewrite(documents []manifest.Document) error {
	for i, document := range documents {
		text, err := r.rewriteDocument(document)
		if err != nil {
			return fmt.Errorf("the document at line %d: %w", document.Line, err)
		}
		documents[i].Text = text
	}
	return nil
}

func (r *rewriter) rewriteDocument(original manifest.Document) ([]byte, error) {
	f, err := findWorkloads(original.JSON)
	if err != nil {
		return nil, err
	}
	f.found = r.choice.keep(f.found)
	for _, w := range f.foreign {
		r.note("%.40q %.80q is left as it is, not being a built-in workload: the webhook can inject its pods", w.Kind, w.metadata.Name)
	}
	if r.kustomize {
		return r.patches(f.found)
	}
	if len(f.found) == 0 {
		return original.Text, nil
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
	options := r.options
	for _, limitRange := range r.limitRanges {
		// An object that names no namespace goes to the one that kubectl is given, which may be the other's.
		theirs, ours := limitRange.Metadata.Namespace, w.metadata.Namespace
		if theirs == ours || theirs == "" || ours == "" {
			options.Policy.LimitRanges = append(options.Policy.LimitRanges, limitRange)
		}
	}
	injection, err := Plan(w.pod, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w, err)
	}
	if injection == nil {
		r.note("%s is left as it is: it has a container named %s", w, sidecarName)
		return nil, nil
	}
	for _, note := range injection.Notes {
		r.note("%s: %s", w, note)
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
