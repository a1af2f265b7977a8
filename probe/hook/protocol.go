package hook

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

// PROTOCOL.md defines what follows.
const (
	protocol = 1

	stageCached     = "cached"
	stageHandled    = "handled"
	stageReconciled = "reconciled"

	untrackedRewritten = "rewritten" // a transport below ours changed what the informer asked for
	untrackedFiltered  = "filtered"  // its lister-watcher may drop objects

	codeNoAnswer   = 0
	codeUnreadable = -1

	// lineTarget is where a line of objects ends, far below the sidecar's limit.
	lineTarget    = 32 << 10
	maxReply      = 4 << 20
	socketTimeout = 10 * time.Second
)

var errRefused = errors.New("the sidecar refused the connection")

type message struct {
	Type          string `json:"type"`
	Protocols     []int  `json:"protocols,omitempty"`
	Process       string `json:"process,omitempty"`
	Program       string `json:"program,omitempty"`
	View          uint64 `json:"view,omitempty"`
	Stage         string `json:"stage,omitempty"`
	Path          string `json:"path,omitempty"`
	LabelSelector string `json:"labelSelector,omitempty"`
	FieldSelector string `json:"fieldSelector,omitempty"`
	Version       string `json:"version,omitempty"`
	Code          int    `json:"code,omitempty"`
	Count         int    `json:"count,omitempty"`
	At            int64  `json:"at,omitempty"`
	Unscoped      int    `json:"unscoped,omitempty"`
	Standby       bool   `json:"standby,omitempty"`
	state
	Work   *workReport `json:"work,omitempty"`
	Reads  *readReport `json:"reads,omitempty"`
	Unseen []unseen    `json:"unseen,omitempty"`
}

// place is a frame as it is reported.
type place struct {
	Function string `json:"function,omitempty"`
	Source   string `json:"source,omitempty"`
}

// maxName keeps a message of many names within the sidecar's limit on a line.
const maxName = 300

func (f frame) place() place {
	return place{Function: f.function[:min(len(f.function), maxName)], Source: f.source}
}

type readReport struct {
	readCounts
	ObjectsRead int      `json:"objectsRead,omitempty"`
	StartedBy   place    `json:"startedBy,omitzero"`
	Scans       []scan   `json:"scans,omitempty"`
	StaleKeys   []string `json:"staleKeys,omitempty"`
}

// workReport is what is known of the reconciles of one handler's objects, whether or not a change
// waits for them. Its times are in microseconds.
type workReport struct {
	Failed      int        `json:"failed,omitempty"`
	FailedKeys  []timedKey `json:"failedKeys,omitempty"`
	WholeSince  int64      `json:"wholeSince,omitempty"`
	LastFailure int64      `json:"lastFailure,omitempty"`
	DoubtSince  int64      `json:"doubtSince,omitempty"`
	Running     *timedKey  `json:"running,omitempty"`
}

type timedKey struct {
	Key string `json:"key,omitempty"`
	At  int64  `json:"at"`
}

type readCounts struct {
	Gets    int64 `json:"gets,omitempty"`
	Lists   int64 `json:"lists,omitempty"`
	Lookups int64 `json:"lookups,omitempty"`
	Scanned int64 `json:"scanned,omitempty"`
	Stale   int64 `json:"stale,omitempty"`
}

type scan struct {
	place
	Index   string `json:"index,omitempty"`
	Scanned int64  `json:"scanned"`
}

type unseen struct {
	Kind string `json:"kind"`
	Path string `json:"path,omitempty"`
	place
	Count int `json:"count"`
}

// reply is a message from the sidecar.
type reply struct {
	Type     string       `json:"type"`
	Protocol int          `json:"protocol"`
	Reason   string       `json:"reason"`
	Wants    wants        `json:"wants"`
	View     uint64       `json:"view"`
	Objects  []heldObject `json:"objects"`
}

// wants is what a sidecar asks for beyond stores and handlers. An older one asks for nothing.
type wants struct {
	Reconciled bool `json:"reconciled"`
	Reads      bool `json:"reads"`
	Unseen     bool `json:"unseen"`
}

// heldObject is an object as a store has it. The version is empty if the store lacks it.
type heldObject struct {
	Key     string `json:"key"`
	Version string `json:"version"`
}

type state struct {
	Stopped   bool   `json:"stopped,omitempty"`
	Blocked   bool   `json:"blocked,omitempty"`
	Failing   *int   `json:"failing,omitempty"`
	Untracked string `json:"untracked,omitempty"`
	Stuck     string `json:"stuck,omitempty"`
}

func (s state) equal(other state) bool {
	if s.Failing != nil && other.Failing != nil && *s.Failing == *other.Failing {
		other.Failing = s.Failing
	}
	return s == other
}

// encoder writes lines. A bufio.Writer keeps its first error, so flush reports all of them.
type encoder struct {
	w       *bufio.Writer
	line    []byte
	pending bool // something was sent since the last flush
}

func newEncoder(w io.Writer) *encoder { return &encoder{w: bufio.NewWriterSize(w, 2*lineTarget)} }

func (e *encoder) send(m message) {
	e.pending = true
	_ = json.NewEncoder(e.w).Encode(m)
}

// sendObjects builds its JSON by hand, because encoding/json would double the cost of an event.
func (e *encoder) sendObjects(view uint64, changes []change) {
	for len(changes) > 0 {
		e.line = append(e.line[:0], `{"type":"objects","view":`...)
		e.line = strconv.AppendUint(e.line, view, 10)
		e.line = append(e.line, `,"objects":[`...)
		for ; len(changes) > 0 && len(e.line) < lineTarget; changes = changes[1:] {
			e.line = append(appendChange(e.line, &changes[0]), ',')
		}
		e.line = append(e.line[:len(e.line)-1], "]}\n"...)
		e.pending = true
		_, _ = e.w.Write(e.line)
	}
}

func (e *encoder) flush() error {
	e.pending = false
	return e.w.Flush()
}

func appendChange(b []byte, c *change) []byte {
	b = append(b, `{"key":"`...)
	if c.key.namespace != "" {
		b = append(appendText(b, c.key.namespace), '/')
	}
	b = appendText(b, c.key.name)
	if c.uid != "" {
		b = appendText(append(b, `","uid":"`...), c.uid)
	}
	if c.version != "" {
		b = appendText(append(b, `","version":"`...), c.version)
	}
	b = strconv.AppendInt(append(b, `","at":`...), c.at.Microseconds(), 10)
	if c.size > 0 {
		b = strconv.AppendInt(append(b, `,"size":`...), int64(c.size), 10)
	}
	if c.gone {
		b = append(b, `,"gone":true`...)
	}
	if c.dropped {
		b = append(b, `,"dropped":true`...)
	}
	return append(b, '}')
}

// appendText appends the inside of a JSON string.
func appendText(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(b, quoted[1:len(quoted)-1]...)
		}
	}
	return append(b, s...)
}

// timedWriter gives up on a sidecar that has stopped reading.
type timedWriter struct{ conn net.Conn }

func (w timedWriter) Write(p []byte) (int, error) {
	if err := w.conn.SetWriteDeadline(time.Now().Add(socketTimeout)); err != nil {
		return 0, err
	}
	return w.conn.Write(p)
}

// decoder reads the sidecar's messages.
type decoder struct{ lines *bufio.Scanner }

func newDecoder(r io.Reader) decoder {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxReply)
	return decoder{lines}
}

func (d decoder) next() (reply, error) {
	var r reply
	if !d.lines.Scan() {
		return r, cmp.Or(d.lines.Err(), io.EOF)
	}
	err := json.Unmarshal(d.lines.Bytes(), &r)
	return r, err
}

func (d decoder) welcome() (wants, error) {
	r, err := d.next()
	if err != nil {
		return wants{}, fmt.Errorf("read the sidecar's reply: %w", err)
	}
	if r.Type != "welcome" || r.Protocol != protocol {
		return wants{}, fmt.Errorf("%w: %q", errRefused, r.Reason)
	}
	return r.Wants, nil
}
