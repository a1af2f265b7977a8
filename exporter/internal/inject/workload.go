package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
	"github.com/stalewatch/stalewatch/internal/manifest"
)

const (
	// maxListDepth bounds Lists within Lists.
	maxListDepth = 8
	// maxWorkloads bounds one run. A sidecar can be fifty times as long as the workload that gets it.
	maxWorkloads = 1000
)

var errTooManyWorkloads = fmt.Errorf("there are more than %d workloads: split the input", maxWorkloads)

// workload is an object that holds a pod.
type workload struct {
	metav1.TypeMeta
	metadata metav1.ObjectMeta
	// base leads from the top of the document to the pod, and template from the object.
	base, template splice.Path
	pod            *Pod
}

func (w workload) String() string {
	return fmt.Sprintf("%s %.80q", w.Kind, cmp.Or(w.metadata.Name, w.metadata.GenerateName))
}

// templatePath says where a kind keeps its pod.
func templatePath(t metav1.TypeMeta) (splice.Path, bool) {
	switch t.GroupVersionKind().Group + "/" + t.Kind {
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
	// limitRanges are found on the way, since they bound the sidecar's size.
	limitRanges []LimitRange
}

func findWorkloads(document json.RawMessage) (*finder, error) {
	f := new(finder)
	if err := manifest.CheckDensity(document); err != nil {
		return f, err
	}
	return f, f.visit(document, nil, metav1.TypeMeta{})
}

func (f *finder) visit(text json.RawMessage, at splice.Path, implied metav1.TypeMeta) error {
	t, err := Decode[metav1.TypeMeta](text)
	if err != nil {
		return err
	}
	if t.Kind == "" {
		t = implied
	}
	// As for kubectl, items make a list whatever its kind is called.
	items := gjson.GetBytes(text, "items")
	holdsObjects := items.IsArray() && items.Get("0").IsObject()
	isCalledList := items.Exists() && t.Kind == "List"
	if holdsObjects || isCalledList {
		t.Kind = strings.TrimSuffix(t.Kind, "List")
		return f.visitItems(text, at, t)
	}
	if t.APIVersion == "v1" && t.Kind == "LimitRange" {
		limitRange, err := Decode[LimitRange](text)
		f.limitRanges = append(f.limitRanges, limitRange)
		return err
	}
	object, err := Decode[metav1.PartialObjectMetadata](text)
	w := workload{TypeMeta: t, metadata: object.ObjectMeta}
	var known bool
	w.template, known = templatePath(t)
	if !known {
		if gjson.GetBytes(text, "spec.template.spec.containers").Exists() {
			f.foreign = append(f.foreign, w)
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w, err)
	}
	template := gjson.GetBytes(text, cmp.Or(strings.Join(w.template, "."), "@this"))
	if !template.Exists() {
		return fmt.Errorf("%s has no %s", w, strings.Join(w.template, "."))
	}
	pod, err := DecodePod([]byte(template.Raw))
	if err != nil {
		return fmt.Errorf("%s: in the pod, %w", w, err)
	}
	if t.Kind != "Pod" {
		pod.Metadata.Name = workloadName(w.metadata)
		pod.Metadata.Namespace = w.metadata.Namespace
	}
	metadata := template.Get("metadata").Map()
	pod.hasNoMetadata = len(metadata) == 0
	pod.hasOnlyAnnotations = len(metadata) == 1 && metadata["annotations"].Exists()
	pod.onePerNode = t.Kind == "Pod" || t.Kind == "DaemonSet"
	if len(f.found) >= maxWorkloads {
		return errTooManyWorkloads
	}
	w.base = at.Key(w.template...)
	w.pod = &pod
	f.found = append(f.found, w)
	return nil
}

func (f *finder) visitItems(text json.RawMessage, at splice.Path, implied metav1.TypeMeta) error {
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
