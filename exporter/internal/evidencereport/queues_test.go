package evidencereport

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func TestAStalledQueueDoesNotMakeTheRestOfThePeriodUnproven(t *testing.T) {
	const s, m = time.Second, time.Minute
	others := process(t, "a", 0, 5*m, healthy) + process(t, "b", 5*m, 6*m, always(view.Unknown))
	queues := strings.ReplaceAll(process(t, "c", m, 3*m, stall(m, 2*m)), `"secrets"`, `"`+view.WorkQueues.Name+`"`)
	views := summarise(t, query{}, others+queues).Views
	v := views[len(views)-1]
	seconds := func(length Seconds) time.Duration { return (time.Duration(length) * time.Millisecond).Round(s) }
	if v.Resource != view.WorkQueues.Name || seconds(v.Stale) != 50*s || seconds(v.Unproven) != m || seconds(v.Fresh) != 250*s {
		t.Errorf("%+v", v)
	}
}
