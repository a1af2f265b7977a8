package tap

import (
	"testing"
	"time"
)

func TestTheGapOfACertificateLastsUntilATokenHasReplacedIt(t *testing.T) {
	clients, began := newCertificateClients(quiet), time.Now()
	expect := func(after time.Duration, want int) {
		t.Helper()
		if gaps := clients.gaps(began.Add(after)); len(gaps) != want {
			t.Errorf("after %s the gaps are %+v, want %d", after, gaps, want)
		}
	}
	clients.note(true, false, began)
	expect(time.Hour, 1)
	clients.note(false, true, began)
	expect(time.Second, 1) // the token may be another client's
	expect(2*longestBackoff, 0)
}
