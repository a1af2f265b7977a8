package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// metaFinalizers is a field number within ObjectMeta.
const metaFinalizers = 14

// Deletion describes an object that was deleted, and that finalizers keep in the cluster.
type Deletion struct {
	// Requested is when it was deleted, by the API server's clock. Finalizers have no work until
	// the grace period after that is over.
	Requested   time.Time
	GracePeriod time.Duration
	Finalizers  []Finalizer
}

// Finalizer is one finalizer, with one of the field managers that added it.
type Finalizer struct {
	// Manager is empty if managedFields names none.
	Name, Manager string
	// WithContent is true if that manager also wrote the object's spec or data, as the author of a
	// manifest does.
	WithContent bool
}

// Deletion returns nil unless the object is terminating and has finalizers.
func (o *Object) Deletion() *Deletion {
	if !o.mayBeHeld() {
		return nil
	}
	var meta metav1.ObjectMeta
	var err error
	if o.Raw != nil {
		err = json.Unmarshal(o.Metadata, &meta)
	} else {
		err = meta.Unmarshal(o.Metadata)
	}
	if err != nil || meta.DeletionTimestamp == nil || len(meta.Finalizers) == 0 {
		return nil
	}
	deletion := &Deletion{}
	if seconds := meta.DeletionGracePeriodSeconds; seconds != nil {
		deletion.GracePeriod = time.Duration(*seconds) * time.Second
	}
	deletion.Requested = meta.DeletionTimestamp.Add(-deletion.GracePeriod)
	for _, name := range meta.Finalizers {
		deletion.Finalizers = append(deletion.Finalizers, ownersOfFinalizer(name, meta.ManagedFields)...)
	}
	return deletion
}

// mayBeHeld spares nearly every object the cost of decoding its metadata.
func (o *Object) mayBeHeld() bool {
	if o.Raw != nil {
		return bytes.Contains(o.Metadata, []byte(`"deletionTimestamp"`)) && bytes.Contains(o.Metadata, []byte(`"finalizers"`))
	}
	var deleted, hasFinalizer bool
	err := fields(o.Metadata, func(number protowire.Number, _ []byte) {
		deleted = deleted || number == metaDeletionTimestamp
		hasFinalizer = hasFinalizer || number == metaFinalizers
	})
	return err == nil && deleted && hasFinalizer
}

func ownersOfFinalizer(name string, entries []metav1.ManagedFieldsEntry) []Finalizer {
	path := "f:metadata.f:finalizers." + gjson.Escape("v:"+strconv.Quote(name))
	var owners []Finalizer
	for _, entry := range entries {
		if entry.FieldsV1 == nil {
			continue
		}
		encoded, _ := entry.FieldsV1.MarshalJSON() // it only returns what was decoded
		owned := gjson.ParseBytes(encoded)
		if owned.Get(path).Exists() {
			withContent := owned.Get("f:spec").Exists() || owned.Get("f:data").Exists()
			owners = append(owners, Finalizer{Name: name, Manager: entry.Manager, WithContent: withContent})
		}
	}
	if len(owners) == 0 {
		return []Finalizer{{Name: name}}
	}
	return owners
}
