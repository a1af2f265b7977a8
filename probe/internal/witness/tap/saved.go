package tap

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

const (
	savedFormat = 1
	// A cache is saved without its objects if it has more than maxSavedObjects, or if they would bring
	// all saved caches beyond maxSavedInAll.
	maxSavedObjects, maxSavedInAll = 5_000, 30_000
	maxSavedBytes                  = 4 << 20
	// A cache is saved once it has been quiet for saveQuiet, since a copy is of use only if the client
	// resumes from its very version, and at most once in savePause for each object.
	saveQuiet, savePause = 200 * time.Millisecond, 5 * time.Millisecond
	// One that is fed by bare watches is saved at once, and more often: it never lists, so the copy is
	// the only record of what it holds.
	barePause = 200 * time.Microsecond
)

// savedCache is the file from which an informer is known again after a restart of the tap, with no
// relist. Like the cache in memory, it has keys, versions and fingerprints only.
type savedCache struct {
	Format       int        `json:"format"`
	Scope        kube.Scope `json:"scope"`
	Impersonates bool       `json:"impersonates"`
	Traits       traits     `json:"traits"`
	Closed       bool       `json:"closed"`
	Version      string     `json:"version"`
	// Objects is nil, unlike an empty map, if the contents are not saved.
	Objects map[string]ledger.State `json:"objects"`
	Bytes   int64                   `json:"bytes"`
	// Skipped are the keys whose changes the client was proven to have skipped.
	Skipped []string `json:"skipped,omitempty"`
}

// saver keeps a file for each informer. Only its own goroutine uses it, but for wake.
type saver struct {
	tracker  *tracker
	dir      string
	wake     chan struct{}
	files    map[*informer]*savedFile
	warnOnce sync.Once
}

type savedFile struct {
	path            string
	written         time.Time
	objects         int
	withoutContents bool
	// seen is the count of changes at the last pass, and seenAt when it was first seen.
	seen   uint64
	seenAt time.Time
	state  saveState
}

// saveState differs whenever an informer's file would.
type saveState struct {
	traits  traits
	closed  bool
	changes uint64
}

type saveCandidate struct {
	saveState
	key      scopeKey
	cache    cache
	known    bool
	restored bool
}

func newSaver(t *tracker) *saver {
	return &saver{tracker: t, dir: t.cachesDir(), wake: make(chan struct{}, 1), files: map[*informer]*savedFile{}}
}

func (t *tracker) cachesDir() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return filepath.Join(cmp.Or(t.cfg.StateDir, t.cfg.Dir), "caches")
}

// followReload moves to the folder that is configured now. The next pass writes every file again.
func (s *saver) followReload() {
	dir := s.tracker.cachesDir()
	if dir == s.dir {
		return
	}
	for _, file := range s.files {
		_ = os.Remove(file.path) // it may never have been written
	}
	clear(s.files)
	s.dir = dir
	s.warn(os.MkdirAll(dir, 0o700))
}

// restore gives the tracker the informers of the tap's last run. A file that cannot be read costs a relist.
func (s *saver) restore() {
	entries, err := os.ReadDir(s.dir)
	s.tracker.restarted = err == nil
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		saved, err := readSaved(path)
		if err != nil {
			s.tracker.log.Warn("Ignoring a saved cache", "file", path, "err", err)
			_ = os.Remove(path) // if it stays, it is ignored again
			continue
		}
		s.files[s.tracker.restore(saved)] = &savedFile{path: path, objects: len(saved.Objects)}
	}
	s.warn(os.MkdirAll(s.dir, 0o700))
}

func readSaved(path string) (*savedCache, error) {
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxSavedBytes) {
		return nil, errors.New("it is too large, or not a plain file")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var saved savedCache
	if err := json.Unmarshal(content, &saved); err != nil {
		return nil, err
	}
	if saved.Format != savedFormat || saved.Scope.Resource == "" {
		return nil, fmt.Errorf("it is not a saved cache of format %d", savedFormat)
	}
	return &saved, nil
}

func (t *tracker) restore(saved *savedCache) *informer {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.scope(scopeKey{saved.Scope, saved.Impersonates})
	i := t.open(s)
	s.informers = append(s.informers, i)
	l := &listing{version: saved.Version, at: t.born}
	if saved.Objects != nil {
		l.contents = ledger.NewTable()
		for key, state := range saved.Objects {
			if state.Version != "" {
				l.contents.Put(key, state, int(saved.Bytes)/len(saved.Objects))
			}
		}
	}
	t.fill(s, i, l)
	i.feed.cache.RecallSkipped(saved.Skipped)
	i.traits = saved.Traits
	// The client may have been sent more after the copy was saved. Its next watch can prove otherwise.
	i.feed.cache.SetDoubt(ledger.Doubt{Until: t.born})
	i.restored = true
	i.ended = t.born
	i.dropped = saved.Closed
	i.report(t.conditionOf(s, i, t.born))
	return i
}

// hurry asks for a pass now.
func (s *saver) hurry() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *saver) run(ctx context.Context) {
	ticker := time.NewTicker(reviewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.wake:
		}
		s.save(false)
		time.Sleep(10 * time.Millisecond) // a busy bare watch would otherwise keep this loop spinning
	}
}

// save brings the files up to date. Unless it is the last time, it leaves busy caches for later.
func (s *saver) save(last bool) {
	s.followReload()
	now := time.Now()
	candidates := s.tracker.saveCandidates()
	room := maxSavedInAll
	for i, file := range s.files {
		if _, kept := candidates[i]; kept {
			room -= file.objects
			continue
		}
		s.warn(os.Remove(file.path))
		delete(s.files, i)
	}
	for i, c := range candidates {
		file := s.files[i]
		if file == nil {
			file = &savedFile{path: filepath.Join(s.dir, rand.Text()+".json")}
			s.files[i] = file
		}
		if c.changes != file.seen {
			file.seen = c.changes
			file.seenAt = now
		}
		if !c.restored && c.saveState != file.state && (last || file.due(c, now)) {
			room += file.objects
			s.warn(file.write(c, min(room, maxSavedObjects), now))
			room -= file.objects
		}
	}
}

func (f *savedFile) due(c saveCandidate, now time.Time) bool {
	since := now.Sub(f.written)
	if c.traits.Bare {
		return since >= time.Duration(f.objects)*barePause
	}
	return f.written.IsZero() || now.Sub(f.seenAt) >= saveQuiet && since >= time.Duration(f.objects)*savePause
}

func (f *savedFile) write(c saveCandidate, maxObjects int, now time.Time) error {
	saved := savedCache{Format: savedFormat, Scope: c.key.Scope, Impersonates: c.key.impersonates, Traits: c.traits, Closed: c.closed}
	var contents *ledger.Table
	if c.known {
		contents, saved.Version, saved.Skipped = c.cache.Copy(maxObjects)
	}
	unchanged := contents == nil && f.withoutContents && f.state.traits == c.traits
	f.state = c.saveState
	if unchanged {
		return nil
	}
	if contents != nil {
		saved.Objects = maps.Collect(contents.All())
		saved.Bytes = contents.Bytes()
	}
	f.written = now
	f.objects = len(saved.Objects)
	f.withoutContents = contents == nil
	content, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if err := writeAtomically(f.path, content, 0o600); err != nil {
		_ = os.Remove(f.path) // an old copy would show ghosts that are long gone
		return err
	}
	return nil
}

func (t *tracker) saveCandidates() map[*informer]saveCandidate {
	t.mu.Lock()
	defer t.mu.Unlock()
	candidates := map[*informer]saveCandidate{}
	for s, i := range t.informers() {
		// A watch of one name needs no copy to be known again, unless it is an informer's.
		waits := i.SingleName && !i.Reflector && !i.Bare
		if i.overCap || waits || i.condition.Hidden && !i.restored && !i.orphaned {
			continue
		}
		closed := i.orphaned || i.watch == nil && i.dropped
		candidates[i] = saveCandidate{
			saveState: saveState{traits: i.traits, closed: closed, changes: i.feed.changes.Load()},
			key:       s.scopeKey, cache: i.feed.cache, known: i.unreadable == nil, restored: i.restored,
		}
	}
	return candidates
}

func (s *saver) warn(err error) {
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		s.warnOnce.Do(func() {
			s.tracker.log.Warn("The tap cannot save its caches, so the subject will have to relist after a restart", "err", err)
		})
	}
}
