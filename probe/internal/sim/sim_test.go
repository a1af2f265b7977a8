// The probe's jitter comes from math/rand, whose Seed does nothing without this setting.
//go:debug randseednop=0
// No simulated server takes a post-quantum key, and making one costs more than the rest of a handshake.
//go:debug tlsmlkem=0

package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to play")
	histories = flag.Int("histories", 0, "how many seeds to play; with 0, only the quick set is played")
	trace     = flag.Bool("trace", false, "also print every request, event and log line of a history that fails")
	tries     = flag.Int("tries", 1, "how often to play a seed that passes, for a failure that depends on the order of goroutines")
	failures  = flag.Int("failures", 3, "how many failing histories to print in full")
)

// shortHistory is how many lines of a failure are printed, beside its set-up.
const shortHistory = 40

// fastFolder is where the tap's files go: in memory on Linux, and otherwise in the usual temporary folder.
func fastFolder() string {
	const inMemory = "/dev/shm"
	if unix.Access(inMemory, unix.W_OK) == nil {
		return inMemory
	}
	return os.TempDir()
}

// run plays one script in virtual time.
func run(t *testing.T, seed uint64, s setup, script func(*world)) (o outcome) {
	t.Helper()
	dir, err := os.MkdirTemp(fastFolder(), "sim")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is only a temporary folder
	synctest.Test(t, func(*testing.T) { o = play(seed, s, dir, *trace, script) })
	return o
}

// account is the set-up of a history, and how it ended.
func (o outcome) account(s setup) string {
	lines := o.lines
	if head := 1 + len(s.informers); len(lines) > head+shortHistory && !*trace {
		lines = slices.Concat(lines[:head], []string{"     ..."}, lines[len(lines)-shortHistory:])
	}
	return strings.Join(lines, "\n")
}

// runScript fails the test if the oracle objects to anything in a script.
func runScript(t *testing.T, s setup, script func(*world)) {
	t.Helper()
	if o := run(t, *firstSeed, s, script); o.violation != nil {
		t.Errorf("%s\n%s", o.violation.rule, o.account(s))
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// summary is printed after everything else, so that it is the last line of `make sim`.
var summary string

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is tiny, and collecting it often would take a third of the time
	// On one processor a history replays more faithfully. Go 1.26's race detector also crashes if two
	// processors fire the timers of one synctest bubble at once.
	runtime.GOMAXPROCS(1)
	code := m.Run()
	if summary != "" {
		fmt.Println(summary)
	}
	os.Exit(code)
}

func seeds() []uint64 {
	if *histories == 0 {
		return quickSeeds()
	}
	var all []uint64
	for n := range uint64(*histories) {
		all = append(all, *firstSeed+n)
	}
	return all
}

// quickSeeds are played by `make test`. Each found a wrong verdict that no short scene brings about.
func quickSeeds() []uint64 {
	return []uint64{
		2833,  // the later of two informers that failed together was taken for the other's successor
		4683,  // a cause that passes in moments hid one that lasts
		4839,  // an object that a bare watcher may have let go of was called outdated
		5855,  // a thawed process lacked an object that went unnamed
		6254,  // a change that our own watch replayed after a pause was taken for new
		7304,  // a cache turned stale while its new streaming list was settling
		8280,  // an event that could not be decoded was taken for cached
		11775, // an object of a cache whose list went unseen was called missing
		13679, // another library's lists kept a stopped informer never_synced
		14115, // a client that merges its lists looked restarted after a restore
		14423, // an unread event hid that a list may have been taken
		14673, // a saved cache that was ahead of storage was fresh
		16364, // a direct read confirmed an older difference that turned up after it
		18387, // a version that the reference never saw was blamed from when it was sent
	}
}

func TestHistories(t *testing.T) {
	began := processorTime()
	var played time.Duration
	broken := map[string][]uint64{}
	failed := 0
	for _, seed := range seeds() {
		s := setupOf(seed)
		o := run(t, seed, s, playHistory)
		played += o.duration
		for try := 1; try < *tries && o.violation == nil; try++ {
			o = run(t, seed, s, playHistory)
			played += o.duration
		}
		if o.violation == nil {
			continue
		}
		failed++
		broken[o.violation.rule] = append(broken[o.violation.rule], seed)
		if failed <= *failures {
			// A test's log would hold this back until the end of a long run.
			fmt.Printf("seed %d: %s. Replay it with: make sim SIM_FLAGS='-seed=%d -histories=1 -tries=20 -trace'\n%s\n",
				seed, o.violation.rule, seed, o.account(s))
		}
	}
	for _, rule := range slices.Sorted(maps.Keys(broken)) {
		t.Errorf("%s: %d histories, with the seeds %v", rule, len(broken[rule]), broken[rule])
	}
	if *histories > 0 {
		summary = fmt.Sprintf("%d histories: %d passed, %d failed; %s of virtual time, %.0f times faster than real time on one core",
			*histories, *histories-failed, failed, played.Round(time.Minute), float64(played)/float64(processorTime()-began))
	}
}
