package tap

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// maxURL bounds what is remembered of a request. Longer ones pass unobserved.
const maxURL = 64 << 10

// request is what a list or watch asks for.
type request struct {
	clientSigns
	scope   kube.Scope
	watch   bool
	version string
	page    string // the continue token
	limit   int64
	// timeout is after how long the server is asked to end a watch, or 0.
	timeout time.Duration
	// streaming is a watch that begins with the whole contents, and marks their end.
	streaming bool
	// snapshot is a watch that begins with the whole contents, marked or not.
	snapshot   bool
	singleName bool
	// sharded requests are filtered in a way that a Scope cannot express.
	sharded bool
	// accept tells apart the informers of one scope, such as a typed and a metadata one.
	accept string
	// multiplexed requests share a connection, which a client keeps for as long as it runs.
	multiplexed bool
}

// parseRequest reads a URL as the API server does, and reports whether it is a list or watch.
func parseRequest(r *http.Request) (request, bool) {
	if r.Method != http.MethodGet || len(r.URL.Path)+len(r.URL.RawQuery) > maxURL {
		return request{}, false
	}
	info := kube.ParseRequest(r.Method, r.URL)
	if !info.WellFormed || info.Subresource != "" || (info.Verb != "list" && info.Verb != "watch") {
		return request{}, false
	}
	if info.Resource == "namespaces" && info.Namespace == info.Name {
		info.Namespace = "" // only authorization puts a Namespace in itself
	}
	query := r.URL.Query()
	req := request{
		scope:   info.Canonical(),
		watch:   info.Verb == "watch",
		version: query.Get("resourceVersion"),
		page:    query.Get("continue"),
		sharded: query.Get("shardSelector") != "",
		accept:  r.Header.Get("Accept"),

		singleName:  strings.Contains(","+info.FieldSelector, ",metadata.name="),
		multiplexed: r.ProtoMajor == 2,
	}
	// The server refuses a number that does not parse.
	req.limit, _ = strconv.ParseInt(query.Get("limit"), 10, 64)
	seconds, _ := strconv.ParseInt(query.Get("timeoutSeconds"), 10, 32)
	req.timeout = time.Duration(seconds) * time.Second
	req.clientSigns = clientSignsOf(r)
	req.streaming = req.watch && kube.IsTrue(query, "sendInitialEvents")
	req.snapshot = req.streaming || (req.watch && !req.versioned() && !query.Has("sendInitialEvents"))
	return req, true
}

// bare reports whether it is a watch from no version.
func (r *request) bare() bool { return r.snapshot && !r.streaming }

// lists reports whether its answer can replace a cache's contents.
func (r *request) lists() bool { return !r.watch || r.streaming }

func (r *request) versioned() bool { return isVersion(r.version) }

// isVersion is false for the two values that ask for no version in particular.
func isVersion(text string) bool { return text != "" && text != "0" }

// startsReflector reports whether it is a first list of client-go's informer. Its later lists name a version.
func (r *request) startsReflector() bool {
	return r.streaming && !r.versioned() || !r.watch && r.version == "0" && r.limit > 0
}

// informerLike tells the requests of an informer from those of code that merely lists. Only
// client-go's reflector gives a limit with version 0, where the server ignores it.
func (r *request) informerLike() bool {
	return r.watch || r.versioned() || (r.version == "0" && r.limit > 0)
}

// reply is how the API server answered. The zero value is no answer.
type reply struct {
	code            int
	contentType     string
	gzip, websocket bool
}

func replyOf(resp *http.Response) reply {
	r := reply{code: resp.StatusCode, contentType: resp.Header.Get("Content-Type")}
	r.websocket = r.code == http.StatusSwitchingProtocols && strings.EqualFold(resp.Header.Get("Upgrade"), "websocket")
	switch encoding := resp.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		r.gzip = true
	default:
		r.contentType = ""
	}
	return r
}

func (r reply) accepted() bool { return r.code == http.StatusOK || r.websocket }

// socketContentType is the encoding of a WebSocket watch, whose reply has no header to name it.
func socketContentType(accept string) string {
	preferred, _, _ := strings.Cut(accept, ",")
	if wire.EncodingOf(preferred) == wire.Protobuf || strings.Contains(preferred, "cbor") {
		return preferred
	}
	return "application/json"
}
