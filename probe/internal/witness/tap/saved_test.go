package tap

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// settleSaves gives the saver time to write whatever it will.
func (b *bench) settleSaves() {
	for range 2 {
		b.tracker.saver.save(false)
		time.Sleep(30 * time.Second)
	}
	b.tracker.saver.save(false)
}

// afterAKill plays before on one tap, and returns a copy of its folder as a kill would then leave it.
func afterAKill(t *testing.T, before func(*bench)) spec.Tap {
	t.Helper()
	dir, left := t.TempDir(), t.TempDir()
	onBench(t, spec.Tap{Dir: dir}, func(b *bench) {
		before(b)
		synctest.Wait()
		check(t, os.CopyFS(left, os.DirFS(dir)))
	})
	return spec.Tap{Dir: left, RelistResumed: true}
}

func savedPaths(t *testing.T, cfg spec.Tap) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(cfg.Dir, cachesFolder, "*"))
	check(t, err)
	return paths
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, change(content), 0o600))
}

func savedInformer(b *bench) {
	b.informer()
	b.settleSaves()
}

func savedBareWatch(b *bench) {
	b.bare()
	b.settleSaves()
}

func TestAListThatMayReplaceASavedCacheWithdrawsIt(t *testing.T) {
	// The second list has the version of the first, and lacks the object whose deletion was lost.
	for name, relist := range map[string]func(*bench){
		"while it is under way": func(b *bench) { b.get(firstList, http.StatusOK) },
		"before the watch":      func(b *bench) { b.list(firstList, "5"); b.settleSaves() },
		"before the next save":  func(b *bench) { b.list(firstList, "5"); b.watch("5") },
		"a streaming list":      func(b *bench) { b.get(streamingList, http.StatusOK).send(initialEnd) },
	} {
		t.Run(name, func(t *testing.T) {
			cfg := afterAKill(t, func(b *bench) {
				w := b.informer()
				b.settleSaves()
				w.send(expiry).drop()
				relist(b)
			})
			onBench(t, cfg, func(b *bench) {
				b.now("[] resumed witness_down blind informer_closed?") // the informer itself is not forgotten
				w := b.watch("5")
				b.after(0, "[] resumed")
				b.awaits410(w)
			})
		})
	}
}

func TestACacheIsSavedAgainAfterAListOfTheProgramsOwn(t *testing.T) {
	cfg := afterAKill(t, func(b *bench) {
		b.reflector()
		b.settleSaves()
		b.list("", "9", "b@9")
		b.settleSaves()
	})
	onBench(t, cfg, func(b *bench) {
		b.get(reflectorWatch+"5", http.StatusOK)
		b.after(0, "[a@1]")
	})
}

func TestARestoredCacheIsInDoubtWhileItsClientOnlyTries(t *testing.T) {
	onBench(t, afterAKill(t, savedInformer), func(b *bench) {
		b.get("watch=true&resourceVersion=9", http.StatusForbidden).end()
		b.after(0, "[a@1] forbidden resumed_without_list?")
	})
}

func TestNoDamageToASavedCacheGoesUnnoticed(t *testing.T) {
	path := savedPaths(t, afterAKill(t, savedInformer))[0]
	whole, err := os.ReadFile(path)
	check(t, err)
	if saved, err := readSaved[savedCache](path); err != nil || len(saved.Objects) != 1 {
		t.Fatalf("the intact file gives %+v, %v", saved, err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1 << random.IntN(8)
		for _, damaged := range [][]byte{whole[:at], flipped} {
			check(t, os.WriteFile(path, damaged, 0o600))
			if _, err := readSaved[savedCache](path); err == nil {
				t.Fatalf("this was read: %s", damaged)
			}
		}
	}
}

func TestAFolderThatCannotBeTrusted(t *testing.T) {
	const earlierFormat = `{"format":1,"scope":{"Version":"v1","Resource":"nodes"},"traits":{},"version":"5","objects":{"x":{"Version":"1","UID":1}}}`
	for name, damage := range map[string]func(t *testing.T, path string){
		"missing":   func(t *testing.T, path string) { check(t, os.Remove(path)) },
		"truncated": func(t *testing.T, path string) { check(t, os.Truncate(path, 60)) },
		"another key": func(t *testing.T, path string) {
			rewrite(t, path, func(content []byte) []byte { return bytes.Replace(content, []byte(`"a"`), []byte(`"x"`), 1) })
		},
		"of an earlier format": func(t *testing.T, path string) {
			check(t, os.WriteFile(path, []byte(earlierFormat), 0o600))
			check(t, os.Remove(filepath.Join(filepath.Dir(filepath.Dir(path)), summaryFile)))
		},
		"never renamed": func(t *testing.T, path string) {
			check(t, os.Rename(path, filepath.Join(filepath.Dir(path), temporaryPrefix+"1")))
		},
	} {
		damaged := func(t *testing.T, before func(*bench)) spec.Tap {
			cfg := afterAKill(t, before)
			damage(t, savedPaths(t, cfg)[0])
			return cfg
		}
		t.Run(name+" costs an informer a relist", func(t *testing.T) {
			onBench(t, damaged(t, savedInformer), func(b *bench) {
				w := b.watch("5")
				b.after(0, "[] resumed")
				b.awaits410(w)
			})
		})
		t.Run(name+" keeps a bare watch from being fresh", func(t *testing.T) {
			cfg := damaged(t, savedBareWatch)
			onBench(t, cfg, func(*bench) {}) // a restart before the client is back forgets nothing
			onBench(t, cfg, func(b *bench) {
				b.watch("").send(event("ADDED", "b@7"))
				b.after(settle, "[b@7] incomplete")
			})
			onBench(t, cfg, func(b *bench) {
				b.watch("").send(event("ADDED", "b@7"))
				b.after(settle, "[b@7] incomplete watch_restarted?")
				b.tell(spec.Habits{BareWatches: spec.BareWatchesClear})
				b.after(0, "[b@7] watch_restarted?")
			})
		})
	}
}

func TestAnIntactFolderVouchesForANewBareWatch(t *testing.T) {
	onBench(t, afterAKill(t, func(b *bench) { b.settleSaves() }), func(b *bench) { b.bare() })
}

func TestAKillBeforeABareWatchIsSavedLeavesItUnknown(t *testing.T) {
	cfg := afterAKill(t, func(b *bench) {
		b.watch("").send(event("ADDED", "a@1"))
		b.tracker.saver.save(false)
	})
	onBench(t, cfg, func(b *bench) {
		b.watch("")
		b.after(settle, "[] incomplete")
	})
}

func spaceUsed(t *testing.T, dir string) (space int) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Size() > maxSavedFile {
			t.Errorf("a file has %d bytes", info.Size())
		}
		space += spaceFor(int(info.Size()))
		return nil
	}))
	return space
}

func TestWhatIsSavedIsBounded(t *testing.T) {
	for name, tc := range map[string]struct{ scopes, objects, nameLength int }{
		"long names":        {scopes: 2, objects: maxSavedObjects, nameLength: 250},
		"many large caches": {scopes: 8, objects: 3000, nameLength: 250},
		"many small caches": {scopes: 1100, objects: 1, nameLength: 1},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := afterAKill(t, func(b *bench) {
				objects := make([]string, tc.objects)
				for n := range objects {
					objects[n] = fmt.Sprintf("%0*d@1", tc.nameLength, n)
				}
				for n := range tc.scopes {
					selector := fmt.Sprintf("&labelSelector=n%d", n)
					b.list(firstList+selector, "5", objects...)
					b.get(reflectorWatch+"5"+selector, http.StatusOK)
				}
				b.tracker.saver.save(true)
				b.watch("").send(event("ADDED", "late@1"))
				time.Sleep(2 * settle)
				b.tracker.saver.save(true)
			})
			if used := spaceUsed(t, filepath.Join(cfg.Dir, cachesFolder)); used > maxSavedSpace {
				t.Errorf("%d bytes are used", used)
			}
			onBench(t, cfg, func(b *bench) {
				if !strings.Contains(b.sink.String(), "[late@1]") {
					t.Error("the bare cache did not fit")
				}
			})
		})
	}
}

func TestAStartRemovesTemporaryFiles(t *testing.T) {
	cfg := afterAKill(t, func(*bench) {})
	leftover := filepath.Join(cfg.Dir, temporaryPrefix+"1")
	check(t, os.WriteFile(leftover, []byte("half"), 0o600))
	onBench(t, cfg, func(*bench) {})
	if _, err := os.Stat(leftover); err == nil {
		t.Error("it is still there")
	}
}

func TestSavingGoesOnOnceTheFolderTakesWritesAgain(t *testing.T) {
	cfg := afterAKill(t, func(b *bench) {
		folder := filepath.Join(b.tracker.stateDir(), cachesFolder)
		check(t, os.Remove(folder))
		check(t, os.WriteFile(folder, nil, 0o600))
		savedInformer(b)
		b.now("[a@1]")
		check(t, os.Remove(folder))
		b.settleSaves()
	})
	onBench(t, cfg, func(b *bench) {
		b.watch("5")
		b.after(0, "[a@1]")
	})
}

func TestAnInformerWhoseFileIsLostIsAGapUntilItCanBeBack(t *testing.T) {
	expect := func(b *bench, want int) {
		b.t.Helper()
		synctest.Wait()
		if gaps := b.tracker.restartGaps(time.Now()); len(gaps) != want {
			b.t.Errorf("gaps: %+v, want %d", gaps, want)
		}
	}
	t.Run("none is lost", func(t *testing.T) {
		onBench(t, afterAKill(t, savedInformer), func(b *bench) { expect(b, 0) })
	})
	t.Run("one is lost", func(t *testing.T) {
		cfg := afterAKill(t, savedInformer)
		check(t, os.Remove(savedPaths(t, cfg)[0]))
		onBench(t, cfg, func(b *bench) {
			expect(b, 1)
			b.watch("5")
			expect(b, 0)
		})
	})
	t.Run("their number is lost too", func(t *testing.T) {
		cfg := afterAKill(t, savedInformer)
		check(t, os.Remove(filepath.Join(cfg.Dir, summaryFile)))
		onBench(t, cfg, func(b *bench) {
			b.watch("5")
			expect(b, 1)
			time.Sleep(longestBackoff)
			expect(b, 0)
		})
	})
}
