// Package ledger keeps account of the changes that a subject has not yet reached, and judges them.
// It does no I/O and reads no clock. Only the store of keys, which all tables share, takes a lock.
// Its memory is bounded by the number of objects.
package ledger

import (
	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// UID is a fingerprint of an object's UID, and never 0. A collision can only make a replaced object
// read as outdated, since its version differs too.
type UID uint32

// Fingerprint shrinks a UID. The tap saves fingerprints, so the hash must not change.
func Fingerprint(uid string) UID { return max(UID(xxhash.Sum64String(uid)), 1) }

// State is all that we keep of an object. The zero value stands for no object.
type State struct {
	Version string
	UID     UID
}

// Exists reports whether there is an object.
func (s State) Exists() bool { return s != State{} }

// Compare orders two versions of one resource. Versions that are not numbers can only be equal;
// otherwise ordered is false.
func Compare(a, b string) (order int, ordered bool) {
	if a == "" || b == "" {
		return 0, false
	}
	if a == b {
		return 0, true
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return order, err == nil
}

// Reached reports whether a is known to be b or later.
func Reached(a, b string) bool {
	order, ordered := Compare(a, b)
	return ordered && order >= 0
}

// Newer reports whether a is known to be later than b.
func Newer(a, b string) bool {
	order, ordered := Compare(a, b)
	return ordered && order > 0
}

// oldestVersion stands for the version of an absence that is not ahead of anything.
const oldestVersion = "1"

// Ordered reports whether the version is a number.
func Ordered(version string) bool { return Reached(version, "1") }

// advance moves a position in a stream forward to version.
func advance(position, version string) string {
	if version == "" || Reached(position, version) {
		return position
	}
	return version
}

// successor returns the next version, or "" if there is no telling.
func successor(version string) string {
	if !Ordered(version) {
		return ""
	}
	digits := []byte(version)
	for i := len(digits) - 1; i >= 0; i-- {
		if digits[i] != '9' {
			digits[i]++
			return string(digits)
		}
		digits[i] = '0'
	}
	return "1" + string(digits)
}
