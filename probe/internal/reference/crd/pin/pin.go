// Package pin reads the CRD manifests that a controller shipped with.
package pin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/manifest"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// The limits on what is read.
const (
	MaxEntries = 10_000 // files and folders below one path
	maxFolders = 16     // levels, which also ends a loop of symbolic links
)

// Set holds the pinned definitions by the resource that each defines.
type Set map[view.Resource]*model.Definition

// Load reads files, and the .yaml, .yml and .json files below folders. Documents of other kinds are
// passed over, but each path must yield a definition: a pin that pins nothing is a mistake.
func Load(paths []string) (Set, error) {
	set := Set{}
	origins := map[view.Resource]string{}
	for _, path := range paths {
		files, err := manifests(path)
		if err != nil {
			return nil, fmt.Errorf("pin %s: %w", path, err)
		}
		count := 0
		for _, file := range files {
			found, err := readFile(file)
			if err != nil {
				return nil, fmt.Errorf("pin %s: %w", file, err)
			}
			for _, f := range found {
				resource := f.Resource
				if earlier := set[resource]; earlier != nil && len(model.Compare(earlier, f.Definition)) > 0 {
					return nil, fmt.Errorf("pin %s: line %d: %q differs from its definition in %s: pin only the one that is installed",
						file, f.line, resource, origins[resource])
				}
				set[resource] = f.Definition
				origins[resource] = fmt.Sprintf("%s, line %d", file, f.line)
			}
			count += len(found)
		}
		if count == 0 {
			return nil, fmt.Errorf("pin %s: it holds no CustomResourceDefinition (helm template needs --include-crds)", path)
		}
	}
	return set, nil
}

func manifests(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path
	}
	if !info.IsDir() {
		if !info.Mode().IsRegular() {
			return nil, errors.New("it is neither a regular file nor a folder, so a reload could not read it again")
		}
		return []string{path}, nil
	}
	var w walk
	err = w.folder(path, 0)
	return w.files, err
}

// walk follows symbolic links and skips hidden names, because a ConfigMap volume consists of links
// into a hidden folder.
type walk struct {
	files   []string
	entries int
}

func (w *walk) folder(dir string, depth int) error {
	if depth > maxFolders {
		return fmt.Errorf("%s is more than %d folders deep", dir, maxFolders)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	w.entries += len(entries)
	if w.entries > MaxEntries {
		return fmt.Errorf("it holds more than %d files and folders", MaxEntries)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
		switch info, err := os.Stat(path); {
		case err != nil && isManifest:
			return err
		case err != nil:
		case info.IsDir():
			if err := w.folder(path, depth+1); err != nil {
				return err
			}
		case isManifest && info.Mode().IsRegular():
			w.files = append(w.files, path)
		}
	}
	return nil
}

func readFile(path string) ([]pinned, error) {
	data, err := manifest.ReadFile(path, manifest.MaxSize)
	if err != nil {
		return nil, err
	}
	return parse(data)
}
