package sim

import (
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const limit = 10 * time.Second

var (
	inOne         = scope{resource: configMaps, namespace: "one"}
	objectA       = objectID{configMaps, "one/a"}
	objectB       = objectID{configMaps, "one/b"}
	delivered     = viewID{configMaps, view.StageDelivered}
	allItsWatches = target{party: theController}
)

// alone is a controller with one informer, on the ConfigMaps of one namespace.
func alone(l library) setup {
	return setup{
		informers: []informerSetup{{library: l, protocol: l.usualProtocol(), scope: inOne, refillInterval: 10 * time.Minute}},
		settings:  settings{limit: limit},
	}
}

// expect waits until a view has had a verdict for a while. An empty cause matches any.
func (w *world) expect(id viewID, verdict view.Verdict, cause view.Cause) {
	holds := w.await(time.Minute, func() bool {
		record := w.sidecar.views[id]
		return record != nil && record.verdict == verdict && (cause == "" || record.cause == cause) && time.Since(record.since) >= settleTime
	})
	if !holds {
		w.violatef(unexpected, "%s does not become %s %s", id, verdict, cause)
	}
	w.wait(0)
}

func (w *world) loseDeletion() {
	w.loseEvent(objectA, func() { w.remove(objectA) })
	w.edit(objectB, nil)
}

// matrixRow plays one row of the client matrix as e2e/clients does. staleCause is what that expects of
// a stale cell, since the manual's table leaves it out.
type matrixRow struct {
	staleCause view.Cause
	play       func(*world)
}

const besideRow = "Lost delete event, with lists beside the watch"

var matrixRows = map[string]matrixRow{
	"Healthy: watches time out, and expire with 410": {"", func(w *world) {
		for _, code := range []int{0, http.StatusGone} {
			w.edit(objectB, nil)
			w.wait(time.Second)
			w.endWatches(allItsWatches, code)
			w.wait(3 * time.Second)
		}
		w.remove(objectA)
	}},
	"Half-open connection": {view.CauseWatchSilent, func(w *world) {
		w.blackhole(allItsWatches)
		w.edit(objectA, nil)
	}},
	"Stalled watch; an object is deleted and made again": {view.CauseWatchSilent, func(w *world) {
		w.stallWatches(allItsWatches)
		w.change(objectA, remaking)
	}},
	"Lost delete event": {view.CauseEventLost, (*world).loseDeletion},
	besideRow: {view.CauseEventLost, func(w *world) {
		i := w.controller.informers[0]
		go func() {
			for sleep(i.ctx, 2*time.Second) {
				_, _ = i.list(i.ctx, inOne, url.Values{})
			}
		}()
		w.loseDeletion()
	}},
	"Deletion between two watches": {view.CauseDeletionNotSent, func(w *world) {
		w.stallWatches(allItsWatches)
		w.remove(objectA)
		w.wait(10 * time.Millisecond)
		w.endWatches(allItsWatches, 0)
	}},
	"Relist returns older state": {view.CauseVersionRegression, func(w *world) {
		old := w.head()
		w.remove(objectA)
		w.wait(time.Second)
		w.impose(rule{target: allItsWatches, listsAt: old, stalls: true})
		w.endWatches(allItsWatches, http.StatusGone)
	}},
	"Rights withdrawn": {view.CauseForbidden, func(w *world) {
		w.impose(rule{target: allItsWatches, refuses: http.StatusForbidden})
		w.endWatches(allItsWatches, 0)
		w.wait(10 * time.Millisecond)
		w.edit(objectA, nil)
	}},
	"Frozen process": {view.CauseNotReading, func(w *world) {
		w.controller.host.setFrozen(true)
		w.remove(objectA)
	}},
	"Deletion while the sidecar is down": {view.CauseDeletionNotSent, func(w *world) {
		w.killSidecar()
		w.remove(objectA)
		w.wait(time.Second)
		w.startSidecar()
	}},
	"Deletion while the client restarts": {"", func(w *world) {
		w.killController()
		w.wait(100 * time.Millisecond)
		w.remove(objectA)
		w.wait(2 * time.Second)
		w.startController()
	}},
}

// readMatrix returns the rows of the table in docs/clients.md, heading first. e2e/clients writes that
// table from what it asserts against kube-apiserver.
func readMatrix(t *testing.T) (rows [][]string) {
	page, err := os.ReadFile("../../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "<!-- begin matrix -->\n")
	table, _, _ = strings.Cut(table, "<!-- end matrix -->")
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, "| ") {
			rows = append(rows, strings.Split(strings.Trim(line, "| \n"), " | "))
		}
	}
	if len(rows) != len(matrixRows)+1 {
		t.Fatalf("the manual's matrix has %d rows, and the simulator plays %d", len(rows)-1, len(matrixRows))
	}
	return rows
}

var unknownCell = regexp.MustCompile("^\\*\\*unknown\\*\\* \\(`(\\w+)`; the cache is (right|wrong)\\)$")

func TestTheClientMatrixComesOutAsAgainstARealServer(t *testing.T) {
	rows := readMatrix(t)
	for _, cells := range rows[1:] {
		for column := 1; column < len(cells); column++ {
			l := library(rows[0][column])
			t.Run(cells[0]+"/"+string(l), func(t *testing.T) {
				row, known := matrixRows[cells[0]]
				if !known || !slices.Contains(libraries(), l) {
					t.Fatal("the simulator has no model of this cell")
				}
				s := alone(l)
				if cells[0] == besideRow {
					s.informers[0].refillInterval = 2 * time.Second
				}
				runScript(t, s, func(w *world) { w.playCell(row, cells[column]) })
			})
		}
	}
}

func (w *world) playCell(row matrixRow, cell string) {
	verdict := view.Verdict(cell)
	var cause view.Cause
	isRight := verdict == view.Fresh
	if match := unknownCell.FindStringSubmatch(cell); match != nil {
		verdict = view.Unknown
		cause = view.Cause(match[1])
		isRight = match[2] == "right"
	} else if verdict == view.Stale {
		cause = row.staleCause
	}

	w.expect(delivered, view.Fresh, "")
	row.play(w)
	w.wait(limit + settleTime)
	w.expect(delivered, verdict, cause)

	w.mu.Lock()
	defer w.mu.Unlock()
	if wrong := w.wrongObjects(configMaps, 0); (len(wrong) == 0) != isRight {
		w.violatef(unexpected, "the verdict is %s, and the cache has %v wrong", verdict, wrong)
	}
	named := w.sidecar.result(delivered).Objects
	if verdict != view.Fresh && (len(named) != 1 || named[0].Key != objectA.key) {
		w.violatef(wrongObjects, "the view names %v", named)
	}
}
