package writes

import (
	"hash/maphash"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// followChildren tells the search for duplicates of a judged write. rec.mu is held.
func (rec *Recorder) followChildren(r *requests.Request, o *outcome) {
	w := o.write
	if !w.accepted() || o.id.resource.IsRoutine() {
		return
	}
	isStatus := r.Subresource == "status"
	if isStatus {
		rec.duplicates.owners.statusWritten(o.id, r.Answered)
	}
	switch {
	case o.result != view.RequestOK:
		// The version in the answer to a no-op may be another writer's.
	case r.Verb == "delete":
		rec.duplicates.deleted(o.id, o.heldVersion, w.began)
	case w.created:
		if made, ok := wire.ReadGeneratedChild(r.Body, r.ContentType); ok && w.answer.Version != "" {
			rec.duplicates.created(creation{
				id: o.id, version: w.answer.Version, owner: made.Owner,
				family: maphash.Comparable(seed, [3]string{r.Path, made.Owner.UID, made.NamePrefix}), body: maphash.Bytes(seed, r.Body),
				began: w.began, answered: r.Answered,
			})
		}
	case isStatus, w.firstGeneration:
		rec.duplicates.owners.addHarmless(o.id, w.answer.Version)
	}
}

// lacksChild reports whether neither its cache nor a read had shown the subject a child that it made.
func (rec *Recorder) lacksChild(id objectID, at time.Time) (time.Duration, bool) {
	cached := rec.caches.CachedObject(id.resource, id.key)
	if cached.Held.Exists() || !cached.Current.Exists() {
		return 0, false
	}
	read := sighting{version: rec.objects.get(id).readVersion}
	k := knowledgeOf(at, &cached.ObjectDiff, read, rec.otherSightings(id, &write{})...)
	lacksEveryChange := len(k.lacked) > 0 && k.lacked[0] == cached.Lacked[0]
	return k.behind(at), lacksEveryChange
}

// resourcesIn lists the resources of an API group that have counters. rec.mu is held.
func (rec *Recorder) resourcesIn(group string) []view.Resource {
	var found []view.Resource
	for resource := range rec.counts.resources {
		if resource.Group == group {
			found = append(found, resource)
		}
	}
	return found
}
