package tap

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

const (
	// addressSpan is how far apart a host and its port may stand, as in two environment variables.
	addressSpan = 256
	// maxExampleKey is above the longest namespace and name.
	maxExampleKey = 320
)

// addressWrites counts the writes in which the subject hands on the tap's address as the API server's.
// Whatever uses that address in another pod finds nothing there. It keeps no part of any body.
type addressWrites struct {
	log      *slog.Logger
	warn     rate.Sometimes
	patterns addressPatterns

	mu      sync.Mutex
	finding view.Finding
}

func newAddressWrites(address netip.AddrPort, log *slog.Logger) *addressWrites {
	return &addressWrites{
		log: log, warn: rate.Sometimes{Interval: time.Minute},
		patterns: newAddressPatterns(address), finding: view.NewFinding(view.FindingAddressWrites, 0),
	}
}

// Began implements requests.Listener.
func (*addressWrites) Began(*requests.Request) {}

// Finished implements requests.Listener.
func (a *addressWrites) Finished(r *requests.Request) {
	// Events and a status quote errors, and those name the address that the client dialled.
	onlyReports := r.Resource == "events" || r.Subresource != ""
	if !r.IsWrite() || !r.Accepted() || r.DryRun || onlyReports || !a.carriesAddress(r) {
		return
	}
	resource := view.Resource{Group: r.Group, Name: r.Resource}.String()
	key := kube.Key(r.Namespace, nameOf(r))
	example := view.Example{
		Time: r.Began, Verb: strings.Clone(r.Verb), Key: strings.Clone(key[:min(len(key), maxExampleKey)]), Note: strings.Clone(resource),
	}
	a.warn.Do(func() {
		a.log.Error("The controller has written the tap's loopback address into an object, where no other pod can reach it: "+
			"turn the tap off for this controller, and restart it", "resource", resource, "verb", r.Verb)
	})

	a.mu.Lock()
	defer a.mu.Unlock()
	a.finding.Add(1)
	a.finding.Last = r.Answered
	others := slices.DeleteFunc(a.finding.Examples, func(e view.Example) bool { return e.Key == example.Key && e.Note == example.Note })
	a.finding.Examples = slices.Insert(others[:min(len(others), view.MaxExamples-1)], 0, example)
}

func (a *addressWrites) current() view.Finding {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.finding.Clone()
}

func (a *addressWrites) carriesAddress(r *requests.Request) bool {
	if a.patterns.foundIn(r.Body) {
		return true
	}
	if r.Group != "" || r.Resource != "secrets" {
		return false
	}
	// JSON has a Secret's values in base64. A body in another encoding has them as they are.
	var secret struct{ Data map[string][]byte }
	if json.Unmarshal(r.Body, &secret) != nil {
		return false
	}
	for _, value := range secret.Data {
		if a.patterns.foundIn(value) {
			return true
		}
	}
	return false
}

// addressPatterns find one address in JSON, YAML or protobuf.
type addressPatterns struct {
	host, port []byte
	// hostAndColon is what comes before the port where the two are joined.
	hostAndColon []byte
	// apart matches the two as values of their own. It is large and seldom needed, so it is compiled on first use.
	apart func() *regexp.Regexp
}

func newAddressPatterns(address netip.AddrPort) addressPatterns {
	host, port := address.Addr().String(), strconv.Itoa(int(address.Port()))
	between := `(?s:.{0,` + strconv.Itoa(addressSpan) + `})`
	apart := valuePattern(host) + between + valuePattern(port) + `|` + valuePattern(port) + between + valuePattern(host)
	return addressPatterns{
		host:         []byte(host),
		port:         []byte(port),
		hostAndColon: []byte(strings.TrimSuffix(address.String(), port)),
		apart:        sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(apart) }),
	}
}

// valuePattern matches text as a whole value: between separators, or after its length as protobuf has it.
func valuePattern(text string) string {
	quoted := regexp.QuoteMeta(text)
	return `(?:["' =:]` + quoted + `(?:[^\w.:]|$)|` + regexp.QuoteMeta(string(rune(len(text)))) + quoted + `)`
}

func (p addressPatterns) foundIn(body []byte) bool {
	// A pod that has a tap of its own is meant to use that address.
	if !bytes.Contains(body, p.host) || bytes.Contains(body, []byte("tap.listen-address")) {
		return false
	}
	// A pattern is slow and a body can have megabytes, so only the surroundings of the port are searched.
	for from := 0; ; {
		found := bytes.Index(body[from:], p.port)
		if found < 0 {
			return false
		}
		at := from + found
		from = at + len(p.port)
		if before, joined := bytes.CutSuffix(body[:at], p.hostAndColon); joined {
			if namesServer(before, body[from:]) {
				return true
			}
			continue
		}
		near := body[max(at-2*addressSpan, 0):min(at+2*addressSpan, len(body))]
		if bytes.Contains(near, p.host) && p.apart().Match(near) {
			return true
		}
	}
}

// namesServer takes the text around "host:port". It is false for a longer port, and for an error that
// quotes a request or a connection.
func namesServer(before, after []byte) bool {
	longerPort := len(after) > 0 && '0' <= after[0] && after[0] <= '9'
	request := bytes.HasPrefix(after, []byte("/api"))
	connection := slices.ContainsFunc([]string{"tcp ", "->", `-\u003e`}, func(word string) bool { return bytes.HasSuffix(before, []byte(word)) })
	return !longerPort && !request && !connection
}

// nameOf returns the name of the object that a write made or changed, if its answer shows that.
func nameOf(r *requests.Request) string {
	if r.Name != "" {
		return r.Name
	}
	meta, _ := wire.ReadMeta(r.Answer(), r.AnswerType) // the example then has only the namespace
	return meta.Name
}
