package writes

import (
	"errors"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

func resultOf(r *requests.Request) view.RequestResult {
	switch {
	case r.Code == http.StatusConflict:
		return view.RequestConflict
	case r.Code == http.StatusUnauthorized, r.Code == http.StatusForbidden:
		return view.RequestDenied
	case r.Code == 0, r.Code >= http.StatusBadRequest:
		return view.RequestFailed
	default:
		return view.RequestOK
	}
}

// readWrite parses a write and its answer. The name is empty for a refused create and a deletecollection.
func readWrite(r *requests.Request) (w *write, name string, readable bool) {
	carried, err := r.Preconditions()
	if carried.Version == "0" {
		carried.Version = "" // the API server takes it for none
	}
	w = &write{
		began:    r.Began,
		carried:  carried,
		replaces: r.Verb == "update",
		deletes:  r.Deletes(),
		code:     r.Code,
		created:  r.Code == http.StatusCreated && r.Subresource == "",
	}
	if r.Refusal != nil && r.Refusal.Details != nil {
		w.ownershipConflict = slices.ContainsFunc(r.Refusal.Details.Causes, func(cause metav1.StatusCause) bool {
			return cause.Type == metav1.CauseTypeFieldManagerConflict
		})
	}
	if !r.Accepted() || !answersWithObject(r) {
		return w, r.Name, err == nil
	}

	meta, answerErr := wire.ReadMeta(r.Answer(), r.AnswerType)
	if meta.Name == "" {
		// Most deletes answer with a Status, which has the UID.
		status := r.AnswerStatus()
		if answerErr != nil || !w.deletes || status == nil {
			return w, r.Name, false
		}
		if status.Details != nil {
			meta.UID = string(status.Details.UID)
		}
	}
	w.answer = stateOf(&meta.Object)
	w.terminating = meta.Terminating
	w.firstGeneration = meta.FirstGeneration
	if r.Name != "" {
		return w, r.Name, err == nil
	}
	return w, meta.Name, err == nil
}

// answersWithObject reports whether a write's answer has the metadata of the object that it changed.
func answersWithObject(r *requests.Request) bool {
	return r.Verb != "deletecollection" && (r.Verb != "create" || r.Subresource == "")
}

// deletedNone reports whether a deletecollection answered with an empty list.
func deletedNone(r *requests.Request) bool {
	if r.Verb != "deletecollection" {
		return false
	}
	_, err := wire.ReadList(r.Answer(), r.AnswerType, func(*wire.Object) error { return errors.New("it has an item") })
	return err == nil
}

func stateOf(o *wire.Object) ledger.State {
	state := ledger.State{Version: o.Version}
	if o.UID != "" {
		state.UID = ledger.Fingerprint(o.UID)
	}
	return state
}

func sightingByRead(o *wire.Object, at time.Time) sighting {
	state := stateOf(o)
	return sighting{version: state.Version, readVersion: state.Version, uid: state.UID, at: at}
}

// noteAnswer remembers what the answer to a write showed the subject.
func (rec *Recorder) noteAnswer(r *requests.Request, name string, o *outcome) {
	id, w := o.id, o.write
	shown := sighting{version: w.answer.Version, uid: w.answer.UID, at: r.Answered}
	switch {
	case r.Verb == "deletecollection" && r.Accepted():
		rec.lists.add(id, sighting{unreadAt: r.Answered})
		return
	case name == "":
		return
	case r.Code == http.StatusNotFound:
		shown.absentAt = r.Answered
	case !r.Accepted():
		return
	case w.deletes:
		shown.absentAt = r.Answered
	case shown.version == "":
		shown.unreadAt = r.Answered
	}
	if o.result != view.RequestNoop {
		shown.madeVersion = shown.version
	}
	// A write that only repeats the subject's own last change comes from a copy that lacks that change.
	repeatsItself := o.result == view.RequestNoop && shown.version == rec.objects.get(id).madeVersion
	if !repeatsItself {
		shown.writtenAt = r.Answered
	}
	if w.deletes || w.terminating {
		shown.leaving = w.answer.UID
	}
	if w.deletes && !w.answer.Exists() && r.Accepted() {
		shown.unreadAt = r.Answered // an eviction can leave the object terminating, at a version that we are not told
	}
	rec.objects.add(id, shown)
}

func (rec *Recorder) noteGet(r *requests.Request) {
	if r.Subresource != "" && r.Subresource != "status" && r.Subresource != "scale" {
		return
	}
	id := idOf(r, r.Name)
	if r.Code == http.StatusNotFound {
		rec.objects.add(id, sighting{absentAt: r.Answered})
	}
	if !r.Accepted() {
		return
	}
	meta, err := wire.ReadMeta(r.Answer(), r.AnswerType)
	if err != nil || meta.Name == "" {
		rec.objects.add(id, sighting{unreadAt: r.Answered})
		return
	}
	shown := sightingByRead(&meta.Object, r.Answered)
	if meta.Terminating {
		shown.leaving = shown.uid
	}
	rec.objects.add(id, shown)
}

// noteList takes a whole list for knowledge of every object up to its version. One with a selector, or
// one page of several, shows only its items, and the absence of others.
func (rec *Recorder) noteList(r *requests.Request) {
	if !r.Accepted() {
		return
	}
	var items []wire.Object
	meta, err := wire.ReadList(r.Answer(), r.AnswerType, func(o *wire.Object) error {
		items = append(items, wire.Object{Namespace: o.Namespace, Name: o.Name, UID: o.UID, Version: o.Version})
		return nil
	})
	into, id := rec.lists, idOf(r, "")
	if r.Name != "" && r.Namespace != "" {
		id = idOf(r, r.Name)
		into = rec.objects.of(id)
	}
	switch {
	case err != nil || !ledger.Ordered(meta.Version):
		into.add(id, sighting{unreadAt: r.Answered})
	case r.Selector == "" && r.FieldSelector == "" && meta.Continue == "":
		into.add(id, sighting{version: meta.Version, at: r.Answered})
	default:
		into.add(id, sighting{filteredList: meta.Version})
		for i := range items {
			item := &items[i]
			rec.objects.add(objectID{id.resource, kube.Key(item.Namespace, item.Name)}, sightingByRead(item, r.Answered))
		}
	}
}
