package drill

import (
	"fmt"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// moment names a write so that another run can recognise it: the nth of its sort that changed something.
type moment struct {
	actor actor
	// verb is that of the request, followed by any subresource, as in "patch-status".
	verb     string
	resource view.Resource
	nth      int
}

// String is the form that --at takes.
func (m moment) String() string {
	return fmt.Sprintf("%s:%s:%s:%d", m.actor, m.verb, m.resource, m.nth)
}

// write is an accepted request that changed an object.
type write struct {
	moment
	key, uid string
	began    time.Time
	// versionBefore is the resource's latest version as the write began, and version that of the answer.
	versionBefore, version uint64
	// terminating is true if the object had a deletion timestamp afterwards.
	created, deleted, terminating bool
	// staleKind is set if stalewatch judged that the write met a change that the controller lacked.
	staleKind view.WriteKind
}

func (w write) String() string { return fmt.Sprintf("%s %s %s", w.verb, w.resource, w.key) }

// changeType says what happened to an object.
type changeType string

const (
	existed changeType = "presence" // it was there when we began to follow its resource
	created changeType = "creation"
	updated changeType = "update"
	deleted changeType = "deletion"
)

// change is one state of an object, as the drill's own watch saw it.
type change struct {
	what     changeType
	resource view.Resource
	key, uid string
	version  uint64
	at       time.Time
	// generateName is set if the API server chose the name.
	generateName string
	// before and after are the object's fields. Each is nil where the object did not exist.
	before, after fields
}

// record is what happened in one run.
type record struct {
	writes  []write
	changes []change
	// refusals are the sorts of the controller's writes that the API server turned down.
	refusals []string
	// controllerOutput is the last that the controller printed, under a heading. It is empty for a test suite.
	controllerOutput string
	// watched are the resources that the controller watched.
	watched map[view.Resource]bool
	// followed has the API version of each resource whose changes were recorded.
	followed map[view.Resource]string
	// definitions has the names of the CRDs.
	definitions map[string]bool

	// began is when the workload started.
	began, workloadEnded, ended time.Time
	// cost is the time of the whole run, its control plane included.
	cost time.Duration
	// failure is set if the run could not reach its end.
	failure *failure
	fault   injected
}

// orphans has the UIDs of the objects that were made for an owner that had been deleted.
func (r *record) orphans() map[string]bool {
	deletedAt := map[string]uint64{}
	for _, c := range r.changes {
		if c.what == deleted {
			deletedAt[c.uid] = c.version
		}
	}
	orphans := map[string]bool{}
	for _, c := range r.changes {
		if c.what != created {
			continue
		}
		for path, values := range c.after {
			version, isDeleted := deletedAt[values[0]]
			if isDeleted && version < c.version && shownPath(path) == "metadata.ownerReferences[].uid" {
				orphans[c.uid] = true
			}
		}
	}
	return orphans
}

// collectedOrphans has the UIDs of the orphans that the garbage collector deleted.
func (r *record) collectedOrphans() map[string]bool {
	orphans := r.orphans()
	collected := map[string]bool{}
	for _, w := range r.writes {
		if w.actor == byKubernetes && w.deleted && orphans[w.uid] {
			collected[w.uid] = true
		}
	}
	return collected
}

// injected is what a fault did in a run.
type injected struct {
	// story is empty if the fault's moment never came.
	story string
	began time.Time
	// held is for how long the fault kept events from the controller.
	held time.Duration
	// reachedCache tells when a change of the fault's resource could reach the controller. It may be nil.
	reachedCache func(change) time.Time
	// impossible says why Kubernetes could not do this to the controller, at any moment.
	impossible string
}

// failure ends a run early, through the controller's or the workload's doing.
type failure struct {
	effect  Effect
	message string
}

func (f *failure) Error() string { return f.message }
