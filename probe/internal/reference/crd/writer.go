package crd

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// metadata is what we need of a CRD's metadata.
type metadata struct {
	UID             string    `json:"uid"`
	ResourceVersion string    `json:"resourceVersion"`
	Generation      int64     `json:"generation"`
	Managers        []manager `json:"managedFields"`
}

// manager is one entry of managedFields.
type manager struct {
	Name      string    `json:"manager"`
	Operation string    `json:"operation"`
	Time      time.Time `json:"time"`
	Owns      struct {
		Spec struct {
			Versions   owned `json:"f:versions"`
			Conversion owned `json:"f:conversion"`
		} `json:"f:spec"`
	} `json:"fieldsV1"`
}

// owned is the text of a set of fields, and empty if the manager owns none of them.
type owned string

func (o *owned) UnmarshalJSON(data []byte) error {
	*o = owned(data)
	return nil
}

func parseMetadata(object []byte) (metadata, error) {
	var decoded struct {
		Metadata metadata `json:"metadata"`
	}
	if err := json.Unmarshal(object, &decoded); err != nil {
		return metadata{}, err
	}
	if decoded.Metadata.ResourceVersion == "" {
		return metadata{}, errors.New("the object has no resource version")
	}
	return decoded.Metadata, nil
}

// writer names the field manager behind a change of the given kinds, or returns "" if managedFields
// does not single one out.
func (m metadata) writer(before metadata, kinds []view.ChangeKind) string {
	// The list of versions, schemas included, is atomic: whoever changes any of it takes all of it.
	part := func(e manager) owned { return e.Owns.Spec.Versions }
	if slices.Equal(kinds, []view.ChangeKind{view.ChangeConversion}) {
		part = func(e manager) owned { return e.Owns.Spec.Conversion }
	}
	var owners, wrote []string
	for _, e := range m.Managers {
		if part(e) == "" {
			continue
		}
		owners = append(owners, e.Name)
		was, known := before.entry(e)
		if !known || !was.Time.Equal(e.Time) || len(part(e)) > len(part(was)) {
			wrote = append(wrote, e.Name)
		}
	}
	// Timestamps are cut to a second, so a second write within one leaves no trace but ownership.
	for _, names := range [][]string{slices.Compact(wrote), slices.Compact(owners)} {
		if len(names) == 1 {
			return names[0]
		}
	}
	return ""
}

// written returns the time of the last write to the versions or the conversion since before, or zero.
func (m metadata) written(before metadata) time.Time {
	var last time.Time
	for _, e := range m.Managers {
		was, _ := before.entry(e)
		if (e.Owns.Spec.Versions != "" || e.Owns.Spec.Conversion != "") && !was.Time.Equal(e.Time) {
			last = later(last, e.Time)
		}
	}
	return last
}

// entry finds the entry of the same manager and operation that owns part of the spec.
func (m metadata) entry(like manager) (manager, bool) {
	for _, e := range m.Managers {
		if e.Name == like.Name && e.Operation == like.Operation && e.Owns != (manager{}).Owns {
			return e, true
		}
	}
	return manager{}, false
}
