package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

// maxListDepth bounds Lists within Lists.
const maxListDepth = 8

var objectList = regexp.MustCompile(`^\[\s*\{`)

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// workload is an object that holds a pod.
type workload struct {
	typeMeta
	metadata Metadata
	// base leads from the top of the document to the pod, and template from the object.
	base, template splice.Path
	pod            *Pod
}

func (w workload) String() string {
	return fmt.Sprintf("%s %.80q", w.Kind, cmp.Or(w.metadata.Name, w.metadata.GenerateName))
}

// templatePath says where a kind keeps its pod.
func templatePath(t typeMeta) (splice.Path, bool) {
	group, _, named := strings.Cut(t.APIVersion, "/")
	if !named {
		group = ""
	}
	switch group + "/" + t.Kind {
	case "/Pod":
		return nil, true
	case "/PodTemplate":
		return splice.Path{"template"}, true
	case "/ReplicationController", "apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "apps/ReplicaSet", "batch/Job":
		return splice.Path{"spec", "template"}, true
	case "batch/CronJob":
		return splice.Path{"spec", "jobTemplate", "spec", "template"}, true
	}
	return nil, false
}

// finder collects the workloads of one document.
type finder struct {
	found []workload
	// foreign are objects of other kinds that seem to hold a pod.
	foreign []workload
}

func (f *finder) visit(text json.RawMessage, at splice.Path, implied typeMeta) error {
	t, err := Decode[typeMeta](text)
	if err != nil {
		return err
	}
	if t.Kind == "" {
		t = implied
	}
	// As for kubectl, items make a list whatever its kind is called.
	if items := lookUp(text, splice.Path{"items"}); objectList.Match(items) || items != nil && t.Kind == "List" {
		return f.visitItems(text, at, typeMeta{t.APIVersion, strings.TrimSuffix(t.Kind, "List")})
	}
	object, err := Decode[struct {
		Metadata Metadata `json:"metadata"`
	}](text)
	w := workload{typeMeta: t, metadata: object.Metadata}
	var known bool
	if w.template, known = templatePath(t); !known {
		if lookUp(text, splice.Path{"spec", "template", "spec", "containers"}) != nil {
			f.foreign = append(f.foreign, w)
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w, err)
	}
	template := lookUp(text, w.template)
	if template == nil {
		return fmt.Errorf("%s has no %s", w, strings.Join(w.template, "."))
	}
	pod, err := Decode[Pod](template)
	if err != nil {
		return fmt.Errorf("%s: in the pod, %w", w, err)
	}
	if t.Kind != "Pod" {
		pod.Metadata.Name = w.metadata.workload()
		pod.Metadata.Namespace = w.metadata.Namespace
	}
	w.base, w.pod = at.Key(w.template...), &pod
	f.found = append(f.found, w)
	return nil
}

func (f *finder) visitItems(text json.RawMessage, at splice.Path, implied typeMeta) error {
	if len(at)/2 >= maxListDepth {
		return fmt.Errorf("more than %d Lists are nested", maxListDepth)
	}
	list, err := Decode[struct {
		Items []json.RawMessage `json:"items"`
	}](text)
	if err != nil {
		return err
	}
	for i, item := range list.Items {
		if err := f.visit(item, at.Key("items").Index(i), implied); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

// lookUp returns nil if the path leads nowhere.
func lookUp(text json.RawMessage, path splice.Path) json.RawMessage {
	for _, key := range path {
		var object map[string]json.RawMessage
		if json.Unmarshal(text, &object) != nil {
			return nil
		}
		text = object[key]
	}
	return text
}
