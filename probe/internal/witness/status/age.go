package status

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// backdate moves the moment from which an object counts as behind back to the last write of anything
// but its status, by the object's own managedFields. The generation rose no later than that.
func backdate(stamp ledger.Stamp, object []byte, times *spec.FieldTimes) ledger.Stamp {
	metadata := gjson.GetBytes(object, "metadata")
	var last time.Time
	for _, entry := range metadata.Get("managedFields").Array() {
		if written := entry.Get("time").Time(); entry.Get("subresource").Str != "status" && written.After(last) {
			last = written
		}
	}
	if last.IsZero() || wasScaled(metadata) {
		return stamp
	}
	// The times are cut to whole seconds.
	age := stamp.Seen.Sub(last.Add(time.Second + times.ClockAhead))
	stamp.Seen = stamp.Seen.Add(-max(age, 0))
	return stamp
}

// wasScaled reports whether the spec may be newer than managedFields say. The API server records no
// time for a write to the scale subresource.
func wasScaled(metadata gjson.Result) bool {
	return metadata.Get(`managedFields.#(subresource=="scale")`).Exists()
}
