package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// StatusError is a refusal by the API server.
type StatusError struct {
	Code int
	// Message is the server's own text. It can name an object or quote its content, so Error leaves
	// it out except for refusals that are about the request alone.
	Message    string
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the API server answered %d %s", e.Code, http.StatusText(e.Code))
	switch {
	case e.Message == "":
		return text
	case e.Code == http.StatusBadRequest, e.Code == http.StatusForbidden:
		return text + ": " + e.Message
	case strings.Contains(e.Message, "conversion webhook"):
		return text + ": the conversion webhook failed"
	default:
		return text
	}
}

// Code returns the HTTP status of a refusal, and 0 for any other error.
func Code(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// RetryAfter returns the wait that a refusal asks for, if any.
func RetryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.RetryAfter
	}
	return 0
}

const maxMessage = 512

func readStatus(resp *http.Response) error {
	// A reply that is cut short still has its code.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	message := statusMessage(body)
	return &StatusError{
		Code:       resp.StatusCode,
		Message:    strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""),
		RetryAfter: time.Duration(min(max(seconds, 0), 60)) * time.Second,
	}
}

func statusMessage(body []byte) string {
	var status metav1.Status
	if envelope, ok := bytes.CutPrefix(body, []byte("k8s\x00")); ok {
		var unknown runtime.Unknown
		if unknown.Unmarshal(envelope) != nil || status.Unmarshal(unknown.Raw) != nil {
			return ""
		}
	} else if json.Unmarshal(body, &status) != nil {
		return ""
	}
	return status.Message
}

// unreachable drops the URL from a transport error, because it can name an object.
func unreachable(host string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return fmt.Errorf("reach the API server at %s: %w", host, err)
}
