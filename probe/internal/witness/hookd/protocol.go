package hookd

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

// docs/hook-protocol.md defines the messages and these limits.
const (
	protocol = 1

	maxLine     = 256 << 10
	maxText     = 1 << 10 // of a key, UID, version or process identity
	maxViews    = 4096
	maxSnapshot = 5_000_000
	maxCount    = 10_000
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
	state
}

type state struct {
	Stopped   bool   `json:"stopped"`
	Blocked   bool   `json:"blocked"`
	Failing   *int   `json:"failing"`
	Untracked string `json:"untracked"`
}

type object struct {
	Key     string `json:"key"`
	UID     string `json:"uid"`
	Version string `json:"version"`
	At      micros `json:"at"`
	Size    int32  `json:"size"`
	Gone    bool   `json:"gone"`
}

type reply struct {
	Type     string `json:"type"`
	Protocol int    `json:"protocol,omitempty"`
	Reason   string `json:"reason,omitempty"`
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
	if max(len(m.Process), len(m.Version)) > maxText || !m.At.valid() || slices.ContainsFunc(m.Objects, badObject) {
		return nil, fmt.Errorf("%w: a key is empty, a number is out of range, or a text is longer than %d bytes", errProtocol, maxText)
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

// collectionPath admits a prefix, which a proxy before the API server may have, and only such names
// as are safe in a metric's label.
var collectionPath = regexp.MustCompile(`/(?:api|apis/(` + pathName + `))/(` + pathName + `)(?:/namespaces/(` + pathName + `))?/(` + pathName + `)$`)

const pathName = `[a-z0-9][-.a-z0-9]{0,252}`

func (m *message) scope() (kube.Scope, bool) {
	parts := collectionPath.FindStringSubmatch(m.Path)
	if parts == nil {
		return kube.Scope{}, false
	}
	return kube.Scope{
		Group: parts[1], Version: parts[2], Namespace: parts[3], Resource: parts[4],
		Selector: m.LabelSelector, FieldSelector: m.FieldSelector,
	}.Canonical(), true
}
