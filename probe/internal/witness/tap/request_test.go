package tap

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

var requestCases = map[string]string{
	"/api/v1/pods":                                                  "v1/pods",
	"/api/v1/namespaces":                                            "v1/namespaces",
	"/api/v1/pods?watch=false":                                      "v1/pods",
	"/api/v1/pods?watch=True&resourceVersion=7":                     "v1/pods watch",
	"/api/v1/pods?watch&resourceVersion=0":                          "v1/pods watch snapshot",
	"/api/v1/pods?watch=1&sendInitialEvents=false":                  "v1/pods watch",
	"/api/v1/pods?watch=1&sendInitialEvents=true&resourceVersion=7": "v1/pods watch snapshot",
	"/apis/apps/v1/namespaces/x/deployments/?labelSelector=b,a%3D1": "apps/v1/deployments namespace=x selector=a=1,b",
	"/api/v1/watch/namespaces/x/pods/p":                             "v1/pods namespace=x field-selector=metadata.name=p watch snapshot single",
	"/api/v1/watch/namespaces/x":                                    "v1/namespaces field-selector=metadata.name=x watch snapshot single",
	"/api/v1/pods?fieldSelector=metadata.name%3D%3Dp":               "v1/pods field-selector=metadata.name=p single",

	"/api/v1/namespaces/x":                   "",
	"/api/v1/namespaces/x/status":            "",
	"/api/v1/namespaces/x/pods/p?watch=true": "",
	"/api/v1/namespaces/x/pods/p/log":        "",
	"/api/v1/namespaces/../pods":             "",
	"/api/v1/%3Cscript%3E":                   "",
	"/apis/apps/v1":                          "",
	"/openapi/v3/apis/apps/v1":               "",
}

func describe(target string) string {
	parsed, err := url.ParseRequestURI(target)
	if err != nil {
		return ""
	}
	r, ok := parseRequest(&http.Request{Method: http.MethodGet, URL: parsed})
	if !ok {
		return ""
	}
	return r.scope.String() + when(r.watch, "watch") + when(r.snapshot, "snapshot") + when(r.singleName, "single")
}

func TestRequestsAreReadAsTheAPIServerReadsThem(t *testing.T) {
	for target, want := range requestCases {
		if got := describe(target); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

const fragmented = "\x01\x02he" + "\x89\x01!" + "\x80\x03llo" // with a ping in the middle

func TestWebSocketFrames(t *testing.T) {
	long := strings.Repeat("x", 300)
	for name, tc := range map[string]struct {
		contentType, frames, want string
		err                       error
	}{
		"fragments":  {"application/json", "\x89\x00" + fragmented + "\x88\x00ignored", "hello", nil},
		"protobuf":   {protobufType, "\x89\x00" + fragmented, "\x00\x00\x00\x05hello", nil},
		"long":       {"application/json", string(socketFrame(opText, []byte(long))), long, nil},
		"cut":        {"application/json", "\x01\x02he", "", io.ErrUnexpectedEOF},
		"compressed": {"application/json", "\xc1\x01x", "", wire.ErrMalformed},
		"huge":       {"application/json", "\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff", "", wire.ErrTooLarge},
	} {
		got, err := io.ReadAll(newSocketReader(strings.NewReader(tc.frames), tc.contentType))
		if string(got) != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func FuzzSocketReader(f *testing.F) {
	f.Add([]byte(fragmented))
	f.Add(socketFrame(opBinary, make([]byte, 200)))
	f.Fuzz(func(t *testing.T, frames []byte) {
		if got, _ := io.ReadAll(newSocketReader(bytes.NewReader(frames), "application/json")); len(got) > len(frames) {
			t.Errorf("%d bytes of frames gave %d of content", len(frames), len(got))
		}
	})
}
