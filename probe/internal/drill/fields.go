package drill

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fields is an object as paths and values. The order of a list is not kept: an element is found by its name
// or type, as in "status.conditions.[Ready].status", and otherwise all elements share a path.
type fields map[string][]string

// bookkeeping are the paths that tell how an object came to be, and not what it is.
var bookkeeping = []string{
	"metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion", "metadata.generation",
	"metadata.creationTimestamp", "metadata.managedFields", "spec.versions[].schema.openAPIV3Schema." + editedField,
}

var (
	listElement = regexp.MustCompile(`\.\[[^\]]*\]`)
	timestamp   = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?`)
	uidPattern  = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// shownPath leaves out the names of list elements, which are values. It is the form that --ignore takes.
func shownPath(path string) string { return listElement.ReplaceAllString(path, "[]") }

// flatten leaves out the ignored paths, and values that are empty or zero.
func flatten(object *unstructured.Unstructured, ignored []string) fields {
	flat := fields{}
	generation := fmt.Sprint(object.GetGeneration())
	var walk func(path string, value any)
	walk = func(path string, value any) {
		if shown := shownPath(path); slices.Contains(bookkeeping, shown) || slices.Contains(ignored, shown) {
			return
		}
		switch value := value.(type) {
		case nil:
		case map[string]any:
			for key, member := range value {
				walk(strings.TrimPrefix(path+"."+key, "."), member)
			}
		case []any:
			for _, element := range value {
				walk(path+".["+elementName(element)+"]", element)
			}
		default:
			text := fmt.Sprint(value)
			if strings.HasSuffix(path, "bservedGeneration") {
				// The number depends on how many states the controller saw, which a fault may rightly change.
				text = fmt.Sprintf("current: %t", text == generation)
			}
			if text != "" && text != "0" && text != "false" {
				flat[path] = append(flat[path], text)
			}
		}
	}
	walk("", object.Object)
	for _, values := range flat {
		slices.Sort(values)
	}
	return flat
}

func elementName(element any) string {
	members, _ := element.(map[string]any)
	for _, key := range []string{"name", "type"} {
		if name, ok := members[key].(string); ok {
			return strings.ReplaceAll(name, "]", "")
		}
	}
	return ""
}

// value is what a path holds, with every time and UID alike. It is empty if the path is absent.
func (f fields) value(path string) string {
	values := make([]string, len(f[path]))
	for i, text := range f[path] {
		values[i] = uidPattern.ReplaceAllString(timestamp.ReplaceAllString(text, "(time)"), "(uid)")
	}
	slices.Sort(values)
	return strings.Join(values, "\n")
}

// changedPaths lists, in order, the paths that a change altered.
func (c change) changedPaths() []string {
	paths := slices.Concat(slices.Collect(maps.Keys(c.before)), slices.Collect(maps.Keys(c.after)))
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return slices.Equal(c.before[path], c.after[path]) })
}

// isHeartbeat reports whether a change altered nothing but times.
func (c change) isHeartbeat() bool {
	return !slices.ContainsFunc(c.changedPaths(), func(path string) bool { return c.before.value(path) != c.after.value(path) })
}

// String leaves out the resource's group, to keep a story short.
func (c change) String() string {
	text := fmt.Sprintf("the %s of %s %s", c.what, c.resource.Name, c.key)
	if c.what == updated {
		if paths := c.changedPaths(); len(paths) > 0 {
			text += " (" + somePaths(paths) + ")"
		}
	}
	return text
}

func somePaths(paths []string) string {
	shown := make([]string, len(paths))
	for i, path := range paths {
		shown[i] = shownPath(path)
	}
	slices.Sort(shown)
	return some(slices.Compact(shown), 4, ", ")
}

// some joins the first few items, and counts the rest.
func some(items []string, limit int, separator string) string {
	if len(items) <= limit {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:limit], separator), separator, len(items)-limit)
}
