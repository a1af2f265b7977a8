package drill

import (
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// anyName stands for a name that differs from run to run.
const anyName = "*"

// identity is what an object has in common with its counterpart in another run. Several can share one, as
// the Pods of a ReplicaSet do.
type identity struct {
	resource view.Resource
	key      string
}

// group is the objects of one identity at the end of a run, with their fields merged.
type group struct {
	keys   []string
	fields fields
}

// names are the names, namespaces and generateName prefixes that every clean run has.
type names map[string]bool

func commonNames(clean []*record) names {
	var common names
	for _, r := range clean {
		seen := names{}
		for _, c := range r.changes {
			namespace, name := kube.SplitKey(c.key)
			seen[namespace] = true
			seen[name] = true
			seen[c.generateName] = true
		}
		if common == nil {
			common = seen
		}
		maps.DeleteFunc(common, func(name string, _ bool) bool { return !seen[name] })
	}
	return common
}

func (n names) identify(c change) identity {
	namespace, name := kube.SplitKey(c.key)
	if namespace != "" && !n[namespace] {
		namespace = anyName
	}
	switch {
	case n[name]:
	case n[c.generateName]:
		name = c.generateName + anyName
	default:
		name = anyName
	}
	return identity{c.resource, kube.Key(namespace, name)}
}

// endState groups the objects that exist at the end of a run. Of a resource that not every clean run followed,
// it leaves out the objects that were there all along.
func (b *baseline) endState(r *record) map[identity]group {
	last := map[string]change{}
	for _, c := range r.changes {
		last[c.uid] = c
	}
	state := map[identity]group{}
	for _, c := range last {
		if c.what == deleted || c.what == existed && b.followed[c.resource] == "" {
			continue
		}
		id := b.names.identify(c)
		g := state[id]
		if g.fields == nil {
			g.fields = fields{}
		}
		g.keys = append(g.keys, c.key)
		for path, values := range c.after {
			for _, value := range values {
				if last[value].what == deleted {
					value = "(the uid of a deleted object)"
				}
				g.fields[path] = append(g.fields[path], value)
			}
		}
		state[id] = g
	}
	return state
}

// differingPaths compares a group with its counterparts in the clean runs. It passes over whatever those
// disagree on, except that a field which they all have must be there.
func differingPaths(got fields, clean []fields) []string {
	runsWith := map[string]int{} // for each path and each of its ancestors
	paths := maps.Clone(got)
	for _, f := range clean {
		maps.Copy(paths, f)
		present := map[string]bool{}
		for path := range f {
			for ; path != ""; path = parentOf(path) {
				present[path] = true
			}
		}
		for path := range present {
			runsWith[path]++
		}
	}
	// A map whose keys differ between the clean runs may have yet other keys in this one.
	hasChanceKeys := map[string]bool{}
	for path, runs := range runsWith {
		if runs < len(clean) && (parentOf(path) == "" || runsWith[parentOf(path)] == len(clean)) {
			hasChanceKeys[parentOf(path)] = true
		}
	}

	var differing []string
	for path := range paths {
		var differs bool
		switch runsWith[path] {
		case 0:
			known := path
			for known != "" && runsWith[known] < len(clean) {
				known = parentOf(known)
			}
			differs = !hasChanceKeys[known]
		case len(clean):
			want := clean[0].value(path)
			byChance := slices.ContainsFunc(clean, func(f fields) bool { return f.value(path) != want })
			differs = got.value(path) != want && (!byChance || got.value(path) == "")
		}
		if differs {
			differing = append(differing, path)
		}
	}
	slices.Sort(differing)
	return differing
}

func parentOf(path string) string { return path[:max(0, strings.LastIndexByte(path, '.'))] }
