package hookd

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// probe/hook/PROTOCOL.md defines the messages and these limits.
const (
	protocol = 1

	maxLine     = 256 << 10
	maxText     = 1 << 10 // of a key, UID, version or process identity
	maxViews    = 4096
	maxSnapshot = 5_000_000
	maxCount    = 10_000
	maxEntries  = 128 // of a list of scans, keys or unseen informers
	maxReads    = 1 << 40
	maxClock    = 100 * 365 * 24 * time.Hour
)

// errProtocol marks what the peer did wrong, as opposed to a connection that merely ended.
var errProtocol = errors.New("bad report")

// micros is a reading of the subject's clock, which starts with its process.
type micros int64

func (m micros) duration() time.Duration { return time.Duration(m) * time.Microsecond }
func (m micros) valid() bool             { return m >= 0 && int64(m) <= maxClock.Microseconds() }

type message struct {
	Type          string   `json:"type"`
	Protocols     []int    `json:"protocols"`
	Process       string   `json:"process"`
	Program       string   `json:"program"`
	View          uint64   `json:"view"`
	Stage         string   `json:"stage"`
	Path          string   `json:"path"`
	LabelSelector string   `json:"labelSelector"`
	FieldSelector string   `json:"fieldSelector"`
	Objects       []object `json:"objects"`
	Version       string   `json:"version"`
	Code          int      `json:"code"`
	Count         int      `json:"count"`
	At            micros   `json:"at"`
	Unscoped      int      `json:"unscoped"`
	Standby       bool     `json:"standby"`
	state
	Work   *workReport `json:"work"`
	Reads  *readReport `json:"reads"`
	Unseen []unseen    `json:"unseen"`
}

// readReport has the counts since the last one. ObjectsRead and StartedBy replace what was said before.
type readReport struct {
	Gets        uint64      `json:"gets"`
	Lists       uint64      `json:"lists"`
	Lookups     uint64      `json:"lookups"`
	Scanned     uint64      `json:"scanned"`
	Stale       uint64      `json:"stale"`
	ObjectsRead int         `json:"objectsRead"`
	StartedBy   view.Caller `json:"startedBy"`
	Scans       []scan      `json:"scans"`
	StaleKeys   []string    `json:"staleKeys"`
}

func (r *readReport) valid() bool {
	if r == nil {
		return true
	}
	badScan := func(s scan) bool { return !validCaller(s.Caller) || isTooLong(s.Index) || s.Scanned > maxReads }
	validCounts := max(r.Gets, r.Lists, r.Lookups, r.Scanned, r.Stale) <= maxReads && r.ObjectsRead >= 0
	validKeys := len(r.StaleKeys) <= maxEntries && !slices.ContainsFunc(r.StaleKeys, isTooLong)
	validScans := len(r.Scans) <= maxEntries && !slices.ContainsFunc(r.Scans, badScan)
	return validCounts && validKeys && validScans && validCaller(r.StartedBy)
}

func isTooLong(text string) bool { return len(text) > maxText }

// workReport replaces what was said before of a view's reconciles. A time is 0 if its condition does not hold.
type workReport struct {
	Failed      int        `json:"failed"`
	FailedKeys  []timedKey `json:"failedKeys"`
	WholeSince  micros     `json:"wholeSince"`
	LastFailure micros     `json:"lastFailure"`
	DoubtSince  micros     `json:"doubtSince"`
	Running     *timedKey  `json:"running"`
}

type timedKey struct {
	Key string `json:"key"`
	At  micros `json:"at"`
}

func (k timedKey) isBad() bool { return isTooLong(k.Key) || !k.At.valid() }

func (r *workReport) valid() bool {
	switch {
	case r == nil:
		return true
	case r.Failed < 0, len(r.FailedKeys) > maxEntries, slices.ContainsFunc(r.FailedKeys, timedKey.isBad):
		return false
	case r.Running != nil && r.Running.isBad():
		return false
	default:
		return r.WholeSince.valid() && r.LastFailure.valid() && r.DoubtSince.valid()
	}
}

type scan struct {
	view.Caller
	Index   string `json:"index"`
	Scanned uint64 `json:"scanned"`
}

// unseen is something in the process that watches or handles events, and that the hook does not follow.
type unseen struct {
	Kind string `json:"kind"`
	Path string `json:"path"`
	view.Caller
	Count int `json:"count"`
}

func validCaller(c view.Caller) bool { return max(len(c.Function), len(c.Source)) <= maxText }

type state struct {
	Stopped   bool   `json:"stopped"`
	Blocked   bool   `json:"blocked"`
	Failing   *int   `json:"failing"`
	Untracked string `json:"untracked"`
	Stuck     string `json:"stuck"`
}

type object struct {
	Key     string `json:"key"`
	UID     string `json:"uid"`
	Version string `json:"version"`
	At      micros `json:"at"`
	Size    int32  `json:"size"`
	Gone    bool   `json:"gone"`
	Dropped bool   `json:"dropped"`
}

type reply struct {
	Type     string       `json:"type"`
	Protocol int          `json:"protocol,omitempty"`
	Reason   string       `json:"reason,omitempty"`
	Wants    wants        `json:"wants,omitzero"`
	View     uint64       `json:"view,omitempty"`
	Objects  []heldObject `json:"objects,omitempty"`
}

// wants asks for the parts of the protocol that a library sends only on request.
type wants struct {
	Reconciled bool `json:"reconciled,omitempty"`
	Reads      bool `json:"reads,omitempty"`
	Unseen     bool `json:"unseen,omitempty"`
}

type heldObject struct {
	Key     string `json:"key"`
	Version string `json:"version,omitempty"`
}

type reader struct{ lines *bufio.Scanner }

func newReader(r io.Reader) reader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		// The end of a connection does not end a line: the subject may have been killed inside one.
		return bufio.ScanLines(data, false)
	})
	return reader{lines}
}

// next returns errors that quote nothing of the line, which can name an object.
func (r reader) next() (*message, error) {
	if !r.lines.Scan() {
		if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
			return nil, fmt.Errorf("%w: a line is longer than %d bytes", errProtocol, maxLine)
		}
		return nil, io.EOF
	}
	m := &message{}
	if json.Unmarshal(r.lines.Bytes(), m) != nil {
		return nil, fmt.Errorf("%w: a line is not a JSON message", errProtocol)
	}
	badObject := func(o object) bool {
		return o.Key == "" || max(len(o.Key), len(o.UID), len(o.Version)) > maxText || !o.At.valid() || o.Size < 0
	}
	if max(len(m.Process), len(m.Program), len(m.Version)) > maxText || !m.At.valid() || slices.ContainsFunc(m.Objects, badObject) {
		return nil, fmt.Errorf("%w: a key is empty, a number is out of range, or a text is longer than %d bytes", errProtocol, maxText)
	}
	badUnseen := func(u unseen) bool { return !validCaller(u.Caller) || u.Count < 0 }
	if !m.Reads.valid() || !m.Work.valid() || len(m.Unseen) > maxEntries || slices.ContainsFunc(m.Unseen, badUnseen) {
		return nil, fmt.Errorf("%w: a count is out of range, a name is longer than %d bytes, or a list has more than %d entries", errProtocol, maxText, maxEntries)
	}
	return m, nil
}

func (m *message) checkHello() error {
	if m.Type != "hello" || m.Process == "" {
		return fmt.Errorf("%w: the first message must be a hello that names a process", errProtocol)
	}
	if !slices.Contains(m.Protocols, protocol) {
		return fmt.Errorf("%w: this sidecar speaks only protocol %d; upgrade stalewatch", errProtocol, protocol)
	}
	return nil
}

func (m *message) scope() (kube.Scope, bool) {
	scope, ok := parsePath(m.Path)
	if !ok {
		return kube.Scope{}, false
	}
	scope.Selector = m.LabelSelector
	scope.FieldSelector = m.FieldSelector
	return scope.Canonical(), true
}

// parsePath admits a prefix, which a proxy before the API server may have, and only such names as are
// safe in a metric's label.
func parsePath(path string) (kube.Scope, bool) {
	const longest = 1024
	for start := max(len(path)-longest, 0); start < len(path); start++ {
		if !strings.HasPrefix(path[start:], "/api") {
			continue
		}
		info := kube.ParseRequest(http.MethodGet, &url.URL{Path: path[start:]})
		validNamespace := info.Namespace == "" || len(validation.IsDNS1123Label(info.Namespace)) == 0
		if info.WellFormed && info.Verb == "list" && validNamespace {
			return info.Scope, true
		}
	}
	return kube.Scope{}, false
}
