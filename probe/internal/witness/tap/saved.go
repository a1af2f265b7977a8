package tap

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

const (
	// A cache is saved without its objects if it has more than maxSavedObjects.
	maxSavedObjects = 5_000
	// All saved caches together take at most maxSavedSpace. The last maxSavedFile of that is kept for
	// caches that are fed by bare watches, since the others can be known again by a relist.
	maxSavedSpace = 4 << 20
	// A cache is saved once it has been quiet for saveQuiet, since a copy is of use only if the client
	// resumes from its very version, and at most once in savePause for each object.
	saveQuiet, savePause = 200 * time.Millisecond, 5 * time.Millisecond
	// One that is fed by bare watches is saved at once, and more often: it never lists, so the copy is
	// the only record of what it holds.
	barePause = 200 * time.Microsecond
	// saveRetry is the wait after a write that failed, or did not fit.
	saveRetry = 5 * time.Second

	cachesFolder = "caches"
	summaryFile  = "summary.json"
)

// saver keeps a file for each informer, and one with a summary.
type saver struct {
	tracker *tracker
	// wake asks for a pass, and added also ends the rest after one.
	wake, added pace.Waker
	warnOnce    sync.Once

	// mu is held while files change. It is taken before the tracker's lock, and never by an observer,
	// so that a slow disk holds up no verdict.
	mu    sync.Mutex
	dir   string
	files map[*tracked]*savedFile
	// summary is what its file holds, or nil if there is none.
	summary *savedSummary
	// candidates is the space for those of a pass, which the next one uses again.
	candidates []saveCandidate
}

type savedFile struct {
	path string
	// space is what it takes of the volume, and 0 while it does not exist.
	space       int
	hasContents bool
	state       saveState
	// outline is the file without its contents.
	outline savedCache
	// tried is when it was last to be written, objects how many the cache then had, and failed whether
	// there is no file as a result.
	tried   time.Time
	objects int
	failed  bool
	// seen is the count of changes at the last pass, and seenAt when it was first seen.
	seen   uint64
	seenAt time.Time
}

// saveState differs whenever an informer's file would.
type saveState struct {
	traits informer.Traits
	closed bool
	// known is false if the contents must not be saved.
	known bool
	// stale is here because a cache can be found to have skipped a change without getting an event.
	stale              bool
	changes, additions uint64
}

type saveCandidate struct {
	saveState
	informer *tracked
	key      scopeKey
	cache    caches.Handle
	restored bool
}

func newSaver(t *tracker) *saver {
	return &saver{tracker: t, dir: t.stateDir(), wake: pace.NewWaker(), added: pace.NewWaker(), files: map[*tracked]*savedFile{}}
}

func (t *tracker) stateDir() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.cfg.StateDir, t.cfg.Dir)
}

func (s *saver) newPath() string { return filepath.Join(s.dir, cachesFolder, rand.Text()+".json") }

// followReload moves to the folder that is configured now. The pass then writes every file again.
func (s *saver) followReload() {
	dir := s.tracker.stateDir()
	if dir == s.dir {
		return
	}
	for _, file := range s.files {
		s.warn(file.remove())
	}
	s.warn(os.Remove(filepath.Join(s.dir, summaryFile)))
	clear(s.files)
	s.summary = nil
	s.dir = dir
}

// hurry asks for a pass now.
func (s *saver) hurry() { s.wake.Wake() }

// noteBareEvent is called for each event of a watch from no version.
func (s *saver) noteBareEvent(added bool) {
	s.hurry()
	if added {
		s.added.Wake()
	}
}

func (s *saver) run(ctx context.Context) {
	ticker := time.NewTicker(reviewInterval)
	defer ticker.Stop()
	for {
		wasWoken := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.wake:
			wasWoken = true
		}
		s.save(false)
		if s.warnsOfUnsavedObjects() {
			time.Sleep(s.rest())
			s.hurry() // to take the warning back as soon as it is untrue
		} else if wasWoken {
			pace.Sleep(ctx, s.rest(), s.added)
		}
	}
}

// warnsOfUnsavedObjects reports whether the summary says that a bare cache may have objects that its file lacks.
// If one of those were deleted while the tap is down, nothing would ever show the ghost. The saver may
// leave new objects for later only while the summary says so.
func (s *saver) warnsOfUnsavedObjects() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.summary != nil && s.summary.UnsavedObjects
}

// rest keeps a busy bare watch from making the saver spin. A pass looks at every informer, so it grows with them.
func (s *saver) rest() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(10*time.Millisecond+time.Duration(len(s.files))*200*time.Microsecond, time.Second)
}

// withdrawCopies removes the saved contents of informers that a list may refill. The list can have the version of
// the copy and other contents, and after a kill the client's next watch would then seem to prove the copy.
// The caller holds the tracker's lock.
func (t *tracker) withdrawCopies(informers ...*tracked) {
	informers = slices.DeleteFunc(slices.Clone(informers), func(i *tracked) bool { return i.state.OutlivesLists() })
	if len(informers) > 0 {
		t.observers.Go(func() { t.saver.withdraw(informers) })
	}
}

func (s *saver) withdraw(informers []*tracked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range informers {
		if file := s.files[i]; file != nil && file.hasContents {
			s.warn(file.dropContents())
		}
	}
}

// dropContents leaves a file that says only that the informer exists.
func (f *savedFile) dropContents() error {
	f.state.known = false
	content, err := encodeSaved(&f.outline)
	if err != nil {
		return errors.Join(err, f.remove())
	}
	return f.replace(content, false)
}

// save brings the files up to date. Unless it is the last time, it leaves busy caches for later.
func (s *saver) save(last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followReload()
	now := time.Now()
	candidates, summary := s.tracker.saveCandidates(s.candidates[:0], now)
	s.candidates = candidates
	defer clear(candidates) // or they would keep closed caches in memory
	summary.UnsavedObjects = !last && slices.ContainsFunc(candidates, s.hasUnsavedObjects)
	if last {
		defer s.saveSummary(summary) // it vouches for the files, so it follows them
	} else {
		s.saveSummary(summary)
	}
	used := s.keepOnly(candidates)
	for _, c := range candidates {
		file := s.files[c.informer]
		if c.changes != file.seen {
			file.seen = c.changes
			file.seenAt = now
		}
		if file.hasContents {
			_, c.stale = c.cache.StaleSince()
		}
		outdated := c.saveState != file.state || file.space == 0
		if c.restored || !outdated || !last && !file.due(c, now) {
			continue
		}
		used -= file.space
		spaceLeft := maxSavedSpace - used
		if !c.traits.Bare {
			spaceLeft -= maxSavedFile
		}
		s.warn(file.write(c, min(spaceLeft, maxSavedFile), now))
		used += file.space
	}
}

func (s *saver) hasUnsavedObjects(c saveCandidate) bool {
	file := s.files[c.informer]
	return c.traits.Bare && file != nil && file.hasContents && file.state.additions != c.additions
}

// keepOnly gives each candidate a savedFile, removes the others, and returns the space in use.
func (s *saver) keepOnly(candidates []saveCandidate) (used int) {
	for _, c := range candidates {
		if s.files[c.informer] == nil {
			s.files[c.informer] = &savedFile{path: s.newPath()}
		}
		used += s.files[c.informer].space
	}
	if len(s.files) == len(candidates) {
		return used
	}
	kept := make(map[*tracked]*savedFile, len(candidates))
	for _, c := range candidates {
		kept[c.informer] = s.files[c.informer]
		delete(s.files, c.informer)
	}
	for _, file := range s.files {
		s.warn(file.remove())
	}
	s.files = kept
	return used
}

func (s *saver) saveSummary(summary savedSummary) {
	if s.summary != nil && *s.summary == summary {
		return
	}
	path := filepath.Join(s.dir, summaryFile)
	content, err := encodeSaved(new(summary))
	if err == nil {
		err = writeSaved(path, content)
	}
	s.summary = new(summary)
	if err != nil {
		s.warn(err)
		s.warn(os.Remove(path)) // an old one would vouch for a folder that lacks a cache
		s.summary = nil
	}
}

// writeSaved makes the folder if it is missing.
func writeSaved(path string, content []byte) error {
	if err := writeAtomically(path, content, 0o600); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return writeAtomically(path, content, 0o600)
}

func (f *savedFile) due(c saveCandidate, now time.Time) bool {
	since := now.Sub(f.tried)
	switch {
	case f.failed:
		return since >= saveRetry
	case f.tried.IsZero(), f.hasContents && c.traits != f.state.traits:
		return true
	case c.traits.Bare:
		return since >= time.Duration(f.objects)*barePause
	default:
		return now.Sub(f.seenAt) >= saveQuiet && since >= time.Duration(f.objects)*savePause
	}
}

// write saves the cache within the given space: with its contents if they fit, and otherwise without.
func (f *savedFile) write(c saveCandidate, spaceLeft int, now time.Time) error {
	previous := f.state
	f.state = c.saveState
	f.tried = now
	f.objects = 0
	saved := savedCache{Scope: c.key.Scope, Impersonates: c.key.impersonates, Traits: c.traits, Closed: c.closed}
	f.outline = saved
	if whole, ok := withContents(saved, c); ok {
		f.objects = len(whole.Objects)
		if content, err := encodeSaved(&whole); err == nil && spaceFor(len(content)) <= spaceLeft {
			return f.replace(content, true)
		}
	}
	if f.space > 0 && !f.hasContents && previous.traits == c.traits && previous.closed == c.closed {
		return nil
	}
	content, err := encodeSaved(&saved)
	if err != nil || spaceFor(len(content)) > spaceLeft {
		f.failed = true
		return errors.Join(err, f.remove())
	}
	return f.replace(content, false)
}

func withContents(saved savedCache, c saveCandidate) (whole savedCache, ok bool) {
	if !c.known {
		return saved, false
	}
	contents, version, notes := c.cache.Copy(maxSavedObjects)
	if contents == nil {
		return saved, false
	}
	saved.Version = version
	saved.Objects = maps.Collect(contents.All())
	saved.Bytes = contents.Bytes()
	saved.Notes = notes
	return saved, true
}

func (f *savedFile) replace(content []byte, hasContents bool) error {
	err := writeSaved(f.path, content)
	f.failed = err != nil
	if err != nil {
		return errors.Join(err, f.remove()) // the old copy would pass for the latest
	}
	f.space = spaceFor(len(content))
	f.hasContents = hasContents
	return nil
}

func (f *savedFile) remove() error {
	if f.space == 0 {
		return nil
	}
	if err := os.Remove(f.path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	f.space = 0
	f.hasContents = false
	return nil
}

// saveCandidates appends to candidates.
func (t *tracker) saveCandidates(candidates []saveCandidate, now time.Time) ([]saveCandidate, savedSummary) {
	t.mu.Lock()
	defer t.mu.Unlock()
	summary := savedSummary{Exit: t.exit}
	if t.lostBareCaches && t.mayHaveInterrupted(now) {
		summary.BareCaches++ // its client may not be back before we restart again
	}
	starting := 0
	for _, s := range t.order {
		starting += s.stillStarting(now)
		if len(s.informers) == 0 && slices.ContainsFunc(s.syncing, func(c *call) bool { return c.bare() && !c.singleName }) {
			summary.BareCaches++
		}
		for _, i := range s.informers {
			if !i.state.WorthSaving() {
				continue
			}
			if i.state.Bare {
				summary.BareCaches++
			}
			state := saveState{
				traits:    i.state.Traits,
				closed:    i.state.SavedAsClosed(),
				known:     i.state.Uncertainty() != informer.Unreadable && (i.state.OutlivesLists() || !s.mayRefill(i, now)),
				changes:   i.feed.changes.Load(),
				additions: i.feed.additions.Load(),
			}
			candidates = append(candidates, saveCandidate{
				saveState: state, informer: i, key: s.scopeKey, cache: i.feed.cache, restored: i.state.Phase == informer.Restored,
			})
		}
	}
	summary.Caches = max(len(candidates)+starting, t.awaitedCaches(now))
	return candidates, summary
}

// mayRefill reports whether the client may be putting a list into an informer's cache.
func (s *scope) mayRefill(i *tracked, now time.Time) bool {
	if slices.ContainsFunc(s.syncing, (*call).lists) {
		return true
	}
	if len(s.listings) == 0 {
		return false
	}
	listed := s.listings[len(s.listings)-1].At
	if i.watch == nil {
		return listed.After(i.state.BeganAt)
	}
	return now.Sub(listed) < informer.MaxBacklog // we may not have taken in the end of its watch yet
}

func (s *saver) warn(err error) {
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		s.warnOnce.Do(func() {
			s.tracker.log.Warn("The tap cannot save its caches, so the subject will have to relist after a restart", "err", err)
		})
	}
}
