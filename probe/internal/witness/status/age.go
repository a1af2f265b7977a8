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
	var last time.Time
	for _, entry := range gjson.GetBytes(object, "metadata.managedFields").Array() {
		if written := entry.Get("time").Time(); entry.Get("subresource").Str != "status" && written.After(last) {
			last = written
		}
	}
	if last.IsZero() {
		return stamp
	}
	// The times are cut to whole seconds.
	age := stamp.Seen.Sub(last.Add(time.Second + times.ClockAhead))
	stamp.Seen = stamp.Seen.Add(-max(age, 0))
	return stamp
}
