package crd

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// writer names the field manager behind a change of the given kinds, or returns "" if managedFields
// does not single one out.
func writer(before, after []metav1.ManagedFieldsEntry, kinds []view.ChangeKind) string {
	// The list of versions, schemas included, is atomic: whoever changes any of it takes all of it.
	part := "versions"
	if slices.Equal(kinds, []view.ChangeKind{view.ChangeConversion}) {
		part = "conversion"
	}
	var owners, wrote []string
	for _, entry := range after {
		if owned(entry, part) == "" {
			continue
		}
		owners = append(owners, entry.Manager)
		was := sameManager(before, entry)
		if !was.Time.Equal(entry.Time) || len(owned(entry, part)) > len(owned(was, part)) {
			wrote = append(wrote, entry.Manager)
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

// lastWrite returns the time of the last write to the versions or the conversion since before, or zero.
func lastWrite(before, after []metav1.ManagedFieldsEntry) (last time.Time) {
	for _, entry := range after {
		if isMaterial(entry) && entry.Time != nil && !entry.Time.Equal(sameManager(before, entry).Time) {
			last = pace.Later(last, entry.Time.Time)
		}
	}
	return last
}

// owned returns the text of the fields that an entry owns in one part of the spec.
func owned(entry metav1.ManagedFieldsEntry, part string) string {
	if entry.FieldsV1 == nil {
		return ""
	}
	return gjson.Get(entry.FieldsV1.GetRawString(), "f:spec.f:"+part).Raw
}

func isMaterial(entry metav1.ManagedFieldsEntry) bool {
	return owned(entry, "versions") != "" || owned(entry, "conversion") != ""
}

// sameManager finds the material entry of the same manager and operation.
func sameManager(entries []metav1.ManagedFieldsEntry, like metav1.ManagedFieldsEntry) metav1.ManagedFieldsEntry {
	for _, entry := range entries {
		if entry.Manager == like.Manager && entry.Operation == like.Operation && isMaterial(entry) {
			return entry
		}
	}
	return metav1.ManagedFieldsEntry{}
}

// ownsOnlyBundle reports whether an entry owns no versions, and nothing of the conversion but the CA bundle.
func ownsOnlyBundle(entry metav1.ManagedFieldsEntry) bool {
	conversion := owned(entry, "conversion")
	return owned(entry, "versions") == "" &&
		!slices.ContainsFunc([]string{"f:strategy", "f:service", "f:url", "f:conversionReviewVersions"}, func(field string) bool {
			return strings.Contains(conversion, field)
		})
}
