package requests

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// maxStatus caps a Status, which can quote the whole of an invalid object.
const maxStatus = 256 << 10

// Request is one request of the subject. Listeners must not change it, nor keep its header or bodies.
type Request struct {
	kube.RequestInfo
	Path   string
	Header http.Header
	// ContentType is the media type of Body, which for a patch says its kind.
	ContentType           string
	Impersonated, Upgrade bool
	Began                 time.Time

	// The rest is set only for Listener.Finished.

	DryRun bool
	// Answered is when the answer began, before the subject had any of it.
	Answered time.Time
	// Code is 0 if there was no answer.
	Code int
	// Refusal is set for a code of 400 or more, if its Status can be read.
	Refusal *metav1.Status
	// Body is what a write sent. BodyLost says that it was too large, or came in too great a rush, to copy.
	Body     []byte
	BodyLost bool
	// AnswerType is the Content-Type of Answer.
	AnswerType string
	// Warnings are the answer's Warning headers. They can quote values.
	Warnings []string

	body, answer capture
	gzipped      bool
	answering    atomic.Bool
}

func newRequest(r *http.Request, pool *buffers) *Request {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return &Request{
		RequestInfo:  kube.ParseRequest(r.Method, r.URL),
		Path:         r.URL.Path,
		Header:       r.Header,
		ContentType:  strings.ToLower(strings.TrimSpace(mediaType)),
		Impersonated: r.Header.Get("Impersonate-User") != "",
		Upgrade:      r.Header.Get("Upgrade") != "",
		Began:        time.Now(),
		DryRun:       r.URL.Query().Has("dryRun"),
		body:         capture{buffers: pool, limit: maxBody, expected: r.ContentLength},
		answer:       capture{buffers: pool},
	}
}

// IsWrite reports whether the request asks to create, change or delete objects.
func (r *Request) IsWrite() bool {
	switch r.Verb {
	case "create", "update", "patch", "delete", "deletecollection":
		return r.WellFormed && !r.isStream()
	default:
		return false
	}
}

// isStream reports whether the answer is no API object, and may never end.
func (r *Request) isStream() bool {
	switch r.Subresource {
	case "exec", "attach", "portforward", "proxy", "log":
		return true
	default:
		return r.Upgrade || r.Verb == "watch" || r.Verb == "proxy"
	}
}

// Answering reports whether the answer has begun. It may be called before Finished.
func (r *Request) Answering() bool { return r.answering.Load() }

// Accepted reports whether the API server did as asked.
func (r *Request) Accepted() bool {
	return r.Code >= http.StatusOK && r.Code < http.StatusMultipleChoices
}

// Answer reads the answer, uncompressed. It ends early where the answer is a long list, a large object
// in protobuf, or came in too great a rush to copy.
func (r *Request) Answer() io.Reader {
	var content io.Reader = bytes.NewReader(r.answer.bytes())
	if r.gzipped {
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			return http.NoBody
		}
		content = unzipped
	}
	return io.LimitReader(content, maxBody)
}

// AnswerStatus reads an answer that is a Status, and returns nil if it cannot.
func (r *Request) AnswerStatus() *metav1.Status {
	content, err := io.ReadAll(io.LimitReader(r.Answer(), maxStatus))
	if err != nil {
		return nil
	}
	status, _ := wire.ReadStatus(content, r.AnswerType)
	return status
}

// Preconditions reads what a write demands of its object.
func (r *Request) Preconditions() (wire.Preconditions, error) {
	switch {
	case r.BodyLost:
		return wire.Preconditions{}, wire.ErrTooLarge
	case r.Deletes():
		found, _, err := wire.ReadDeleteOptions(r.Body, r.ContentType, r.Subresource == "eviction")
		return found, err
	case r.Verb == "create" && r.Subresource == "":
		return wire.Preconditions{}, nil
	default:
		return wire.ReadPreconditions(r.Body, r.ContentType)
	}
}

// Deletes reports whether the request is a delete or an eviction.
func (r *Request) Deletes() bool {
	return r.Verb == "delete" || r.Verb == "deletecollection" || r.Verb == "create" && r.Subresource == "eviction"
}

// complete does the parsing that is kept out of the request path.
func (r *Request) complete() {
	r.BodyLost = r.body.cut
	if !r.BodyLost {
		r.Body = r.body.bytes()
	}
	if r.Code >= http.StatusBadRequest {
		r.Refusal = r.AnswerStatus()
	}
	if r.Deletes() {
		// client-go asks for a dry run of a delete in the body. Preconditions reports a body that is malformed.
		_, dryRun, _ := wire.ReadDeleteOptions(r.Body, r.ContentType, r.Subresource == "eviction")
		r.DryRun = r.DryRun || dryRun
	}
}

func (r *Request) release() {
	r.Body = nil
	r.body.release()
	r.answer.release()
}
