package hook

import (
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

const (
	reflectorMethods = "k8s.io/client-go/tools/cache.(*Reflector)."
	informerMethods  = "k8s.io/client-go/tools/cache.(*sharedIndexInformer)."
	// Every open watch of client-go has one goroutine in this function.
	watchReceiver = "k8s.io/apimachinery/pkg/watch.(*StreamWatcher).receive"

	maxDump = 64 << 20
)

// isReflectorLoop is true of the functions on the one goroutine that a reflector keeps for its whole life.
func isReflectorLoop(function string) bool {
	method, ok := strings.CutPrefix(function, reflectorMethods)
	return ok && slices.Contains([]string{"RunWithContext", "ListAndWatchWithContext", "watch", "watchList"}, method)
}

// goroutine is one entry of a stack dump.
type goroutine struct {
	id, parent uint64
	frames     []frame // innermost first; the last is the go statement that made it
}

// outermost returns the index of the last frame whose function matches, or -1.
func (g goroutine) outermost(matches func(function string) bool) int {
	for i, f := range slices.Backward(g.frames) {
		if matches(f.function) {
			return i
		}
	}
	return -1
}

func currentGoroutine() goroutine { return parseGoroutine(string(debug.Stack())) }

// allGoroutines stops the program for as long as it takes to print their stacks.
func allGoroutines() map[uint64]goroutine {
	const bytesEach = 4 << 10
	dump := make([]byte, min(runtime.NumGoroutine()*bytesEach+64<<10, maxDump))
	n := runtime.Stack(dump, true)
	for n == len(dump) && n < maxDump {
		dump = make([]byte, min(4*n, maxDump))
		n = runtime.Stack(dump, true)
	}
	all := map[uint64]goroutine{}
	for text := range strings.SplitSeq(string(dump[:n]), "\n\n") {
		g := parseGoroutine(text)
		all[g.id] = g
	}
	return all
}

// parseGoroutine reads a header, and then two lines for each frame:
//
//	goroutine 12 [select]:
//	main.(*T).run(0xc000010000)
//		/src/main.go:10 +0x1d
//	created by main.main in goroutine 1
//		/src/main.go:5 +0x25
func parseGoroutine(text string) goroutine {
	header, rest, _ := strings.Cut(text, "\n")
	id, _, _ := strings.Cut(strings.TrimPrefix(header, "goroutine "), " ")
	var g goroutine
	g.id, _ = strconv.ParseUint(id, 10, 64)
	var call string
	for line := range strings.SplitSeq(rest, "\n") {
		location, isLocation := strings.CutPrefix(line, "\t")
		if !isLocation {
			call = line
			continue
		}
		source, _, _ := strings.Cut(path.Base(location), " ")
		if creator, isCreator := strings.CutPrefix(call, "created by "); isCreator {
			function, parent, _ := strings.Cut(creator, " in goroutine ")
			g.parent, _ = strconv.ParseUint(parent, 10, 64)
			g.frames = append(g.frames, frame{function, source})
			break
		}
		if arguments := strings.LastIndexByte(call, '('); arguments > 0 {
			g.frames = append(g.frames, frame{call[:arguments], source})
		}
	}
	return g
}

// watchCount is how many reflectors are running, and how many watches are open.
type watchCount struct{ reflectors, watches int }

// countWatches uses the goroutine profile, which is taken while the program runs.
func countWatches() watchCount {
	var records []runtime.StackRecord
	for n, complete := runtime.NumGoroutine(), false; !complete; {
		records = make([]runtime.StackRecord, n+n/4+16)
		n, complete = runtime.GoroutineProfile(records)
		records = records[:min(n, len(records))]
	}
	alike := map[stack]int{}
	for _, record := range records {
		alike[record.Stack0]++
	}
	var count watchCount
	for s, n := range alike {
		g := goroutine{frames: s.frames()}
		if g.outermost(isReflectorLoop) >= 0 {
			count.reflectors += n
		} else if g.outermost(isWatchReceiver) >= 0 {
			count.watches += n
		}
	}
	return count
}

func isWatchReceiver(function string) bool { return function == watchReceiver }
