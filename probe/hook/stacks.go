package hook

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// frame is a place in the code. It names no object, so it may leave the process.
type frame struct {
	function string
	source   string // "file.go:12", without the folder
}

// stack is the return addresses of a goroutine's innermost calls. It can be the key of a map.
type stack [32]uintptr

// captureStack leaves out its caller, and skip more calls.
func captureStack(skip int) stack {
	var s stack
	runtime.Callers(skip+3, s[:])
	return s
}

// frames returns the calls, innermost first.
func (s stack) frames() []frame {
	var all []frame
	calls := runtime.CallersFrames(s[:])
	for {
		call, more := calls.Next()
		if call.Function != "" {
			all = append(all, frame{call.Function, path.Base(call.File) + ":" + strconv.Itoa(call.Line)})
		}
		if !more {
			return all
		}
	}
}

var (
	// plumbing is in every stack, and says nothing of who wanted the work done.
	plumbing = []string{"runtime.", "sync.", "k8s.io/apimachinery/", "k8s.io/client-go/tools/cache.", "golang.org/x/sync/"}
	// libraries are named only where a stack has none of the controller's own code.
	libraries = []string{"k8s.io/client-go/", "sigs.k8s.io/controller-runtime/"}
)

func (f frame) isIn(packages []string) bool {
	return slices.ContainsFunc(packages, func(prefix string) bool { return strings.HasPrefix(f.function, prefix) })
}

// isOurs is true of the hook's own functions.
func (f frame) isOurs() bool {
	return strings.HasPrefix(f.function, reflect.TypeFor[frame]().PkgPath()+".")
}

// responsible returns the first frame of the controller's own code, or else the most telling one.
func responsible(frames []frame) frame {
	for _, f := range frames {
		generatedLister := strings.Contains(f.function, "/listers/")
		if !f.isIn(plumbing) && !f.isIn(libraries) && !generatedLister {
			return f
		}
	}
	for _, f := range frames {
		if !f.isIn(plumbing) {
			return f
		}
	}
	if len(frames) == 0 {
		return frame{}
	}
	return frames[len(frames)-1]
}

// cachedReads are the functions of controller-runtime that start an informer in order to read from it.
// With read-your-writes consistency the last one does so first, for a write too.
var cachedReads = []string{
	"sigs.k8s.io/controller-runtime/pkg/cache.(*informerCache).Get",
	"sigs.k8s.io/controller-runtime/pkg/cache.(*informerCache).List",
	"sigs.k8s.io/controller-runtime/pkg/client.(*consistentClient).getConsistencyHandler",
}

// readThatStarts returns the function whose cached Get or List is making an informer, if any.
func readThatStarts(s stack) frame {
	frames := s.frames()
	for i, f := range frames {
		if slices.Contains(cachedReads, f.function) {
			return responsible(frames[i:])
		}
	}
	return frame{}
}
