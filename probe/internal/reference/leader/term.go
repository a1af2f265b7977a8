package leader

import (
	"strings"
	"time"
)

// takeover is the time that a standby gets to acquire a Lease that has expired or was released.
const takeover = 5 * time.Second

type lease struct {
	Metadata struct{ Namespace, Name string } `json:"metadata"`
	Spec     record                           `json:"spec"`
}

type record struct {
	Holder  string `json:"holderIdentity"`
	Seconds int32  `json:"leaseDurationSeconds"`
	// Renewed is on the holder's clock, so whether the Lease is alive never depends on its value.
	Renewed string `json:"renewTime"`
}

// lapsedBefore reports whether the Lease had run out by a time on the API server's clock.
func (r record) lapsedBefore(moment time.Time) bool {
	return moment.After(r.renewTime().Add(time.Duration(r.Seconds)*time.Second + takeover))
}

func (r record) renewTime() time.Time {
	renewed, _ := time.Parse(time.RFC3339, r.Renewed) // a Lease that was never renewed has always been out
	return renewed
}

// term is what successive readings of a Lease add up to.
type term struct {
	last      record
	unchanged time.Time // since when; zero before the first reading
	read      time.Time
	renewed   bool // we have seen it change
}

func (t *term) observe(r record, at time.Time) {
	if t.unchanged.IsZero() || r != t.last {
		t.renewed = !t.unchanged.IsZero()
		t.unchanged = at
	}
	t.last = r
	t.read = at
}

// lose takes a failed reading. Nobody can renew during an outage, so the count starts again after
// it. The holder is believed for a while, but must not keep a replica on standby for ever.
func (t *term) lose(at time.Time, believe time.Duration) {
	t.unchanged = time.Time{}
	t.renewed = false
	if at.Sub(t.read) > believe {
		t.last = record{}
	}
}

func (t *term) expired() bool {
	life := takeover
	if t.last.Holder != "" {
		life += time.Duration(t.last.Seconds) * time.Second
	}
	return !t.unchanged.IsZero() && t.read.Sub(t.unchanged) > life
}

// lastRenewal takes the holder's word for the time, but no later one than when we first read it.
func (t *term) lastRenewal() time.Time {
	if claimed := t.last.renewTime(); claimed.Before(t.unchanged) {
		return claimed
	}
	return t.unchanged
}

func (t *term) known() bool { return t.renewed || t.expired() }

func (t *term) live() bool { return t.renewed && !t.expired() }

// holds reports whether a holder is the replica with this identity. Most libraries sign "NAME_UUID".
// Some use a hyphen, as in "NAME-external-cert-manager-controller", but "NAME-2" is another replica.
func holds(identity, holder string) bool {
	rest, found := strings.CutPrefix(holder, identity)
	switch {
	case !found:
		return false
	case rest == "" || rest[0] == '_':
		return true
	case rest[0] != '-' || strings.Contains(rest, "_"):
		return false
	}
	const uuidLength = 36
	word, _, _ := strings.Cut(rest[1:], "-")
	return len(rest) == 1+uuidLength || strings.Trim(word, "0123456789") != ""
}

// isSibling reports whether a holder is a pod of the same ReplicaSet, StatefulSet or DaemonSet as the
// pod with this name. Such names differ only after the last hyphen.
func isSibling(pod, holder string) bool {
	i := strings.LastIndex(pod, "-")
	if i < 0 {
		return false
	}
	rest, found := strings.CutPrefix(holder, pod[:i+1])
	own, _, _ := strings.Cut(rest, "_")
	own, _, _ = strings.Cut(own, "-external-")
	return found && !strings.Contains(own, "-")
}
