package tap

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// restore gives the tracker the informers of the tap's last run. A file that cannot be trusted costs a relist.
func (s *saver) restore() {
	t := s.tracker
	removeTemporaryFiles(s.dir)
	entries, err := os.ReadDir(filepath.Join(s.dir, cachesFolder))
	t.restarted = t.restarted || err == nil
	s.warn(os.MkdirAll(filepath.Join(s.dir, cachesFolder), 0o700))

	var found []foundCache
	space := 0
	for _, entry := range entries {
		path := filepath.Join(s.dir, cachesFolder, entry.Name())
		cache, err := s.take(path, maxSavedSpace-space)
		if err != nil {
			t.log.Warn("Ignoring a saved cache", "file", path, "err", err)
			_ = os.Remove(path) // if it stays, it is ignored again
			continue
		}
		found = append(found, cache)
		space += cache.file.space
	}
	// The files have random names, and the order of informers must not be random.
	slices.SortFunc(found, func(a, b foundCache) int {
		return cmp.Or(cmp.Compare(a.Scope.String(), b.Scope.String()), cmp.Compare(a.Traits.Accept, b.Traits.Accept), cmp.Compare(a.Version, b.Version))
	})
	summary, _ := readSaved[savedSummary](filepath.Join(s.dir, summaryFile)) // nil if it cannot be trusted
	bareCaches := 0
	for _, cache := range found {
		if cache.Traits.Bare && summary != nil && summary.UnsavedObjects {
			cache.Traits.LostGhosts = true
			s.warn(cache.file.remove()) // it does not say so, and the summary is about to be written anew
		}
		s.files[t.restore(cache.savedCache)] = cache.file
		if cache.Traits.Bare {
			bareCaches++
		}
	}
	s.restoreSummary(summary, bareCaches)
	s.save(false)
}

// restoreSummary takes the last run's summary, which may be nil, and the number of bare caches that were restored.
func (s *saver) restoreSummary(summary *savedSummary, bareCaches int) {
	t := s.tracker
	if summary == nil {
		t.lostSummary = t.restarted
		t.lostBareCaches = t.restarted
		if t.restarted {
			t.earlierCaches = math.MaxInt
		}
		return
	}
	t.exit = summary.Exit
	t.earlierCaches = summary.Caches
	t.lostBareCaches = summary.BareCaches > bareCaches || !s.folderChanges()
}

// folderChanges reports whether the state folder takes a new file. One that does not may have missed any
// number of saves.
func (s *saver) folderChanges() bool {
	path := filepath.Join(s.dir, temporaryPrefix+"probe")
	return os.WriteFile(path, nil, 0o600) == nil && os.Remove(path) == nil
}

type foundCache struct {
	*savedCache
	file *savedFile
}

// take reads a saved cache, and gives its file a new name. That shows that the last run could have
// withdrawn the file, had it become untrue.
func (s *saver) take(path string, spaceLeft int) (foundCache, error) {
	if !strings.HasSuffix(path, ".json") {
		return foundCache{}, errors.New("its writing was not finished")
	}
	saved, err := readSaved[savedCache](path)
	if err != nil {
		return foundCache{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return foundCache{}, err
	}
	file := &savedFile{path: s.newPath(), space: spaceFor(int(info.Size())), objects: len(saved.Objects), hasContents: saved.Objects != nil}
	file.outline = savedCache{Scope: saved.Scope, Impersonates: saved.Impersonates, Traits: saved.Traits, Closed: saved.Closed}
	if file.space > spaceLeft {
		return foundCache{}, errors.New("the folder holds more than the tap ever saves")
	}
	if err := os.Rename(path, file.path); err != nil {
		return foundCache{}, err
	}
	return foundCache{saved, file}, nil
}

func (t *tracker) restore(saved *savedCache) *tracked {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.scope(scopeKey{saved.Scope, saved.Impersonates})
	i := t.newInformer(s)
	s.informers = append(s.informers, i)
	l := informer.List{Version: saved.Version, At: t.born}
	if saved.Objects != nil {
		l.Contents = ledger.NewTable()
		for key, state := range saved.Objects {
			if state.Version != "" {
				l.Contents.Put(key, state, int(saved.Bytes)/len(saved.Objects))
			}
		}
	}
	t.step(i, informer.Loaded{Traits: saved.Traits, List: l, Notes: saved.Notes, ClosedByClient: saved.Closed}, t.born)
	return i
}

// awaitedCaches is how many informers the subject had before our restart, for as long as one may still
// be waiting for its next try.
func (t *tracker) awaitedCaches(now time.Time) int {
	if now.Sub(t.born) >= informer.LongestBackoff || t.known.process > 1 {
		return 0
	}
	return t.earlierCaches
}

// restartGaps keeps the subject from being fresh while an informer whose file was lost may yet come back.
// It gets no changes meanwhile, and has no view to show that.
func (t *tracker) restartGaps(now time.Time) []view.Gap {
	t.mu.Lock()
	defer t.mu.Unlock()
	missing := t.awaitedCaches(now)
	if missing == 0 {
		return nil
	}
	for range t.informers() {
		missing--
	}
	if missing <= 0 {
		t.earlierCaches = 0
		return nil
	}
	return []view.Gap{{
		Cause: view.CauseResumed, Witness: view.WitnessTap, Detail: "stalewatch restarted without all its saved caches, and some informers may not be back yet",
	}}
}

// addRestartGaps also keeps the views from being fresh if it is known that an informer is missing, since it may belong to any of them.
func (t *tracker) addRestartGaps(report *witness.Report, now time.Time) {
	gaps := t.restartGaps(now)
	report.Gaps = append(report.Gaps, gaps...)
	if len(gaps) == 0 || t.lostSummary {
		return
	}
	for n := range report.Observations {
		report.Observations[n].Evidence.Resumed = true
	}
}
