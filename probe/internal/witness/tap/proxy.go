package tap

import (
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

// observe has the tracker follow an exchange, if it is a list or a watch.
func (t *tracker) observe(x *proxy.Exchange) *proxy.Hooks {
	req, ok := parseRequest(x.Request)
	if !ok {
		if query := x.Request.URL.RawQuery; len(x.Request.URL.Path)+len(query) > maxURL && strings.Contains(query, "watch=") {
			return t.traffic.unobserved.count(view.Resource{})
		}
		return nil
	}
	c := newCall(req, &t.traffic.budget, x)
	if !t.follow(c) {
		if c.watch {
			return t.traffic.unobserved.count(c.scope.GroupResource())
		}
		return nil
	}
	return &proxy.Hooks{
		Response:     func(status int, header http.Header) { t.answered(c, status, header) },
		Received:     func() { c.received.Store(true) },
		ResponseBody: c.queue.push,
		End:          c.finish,
	}
}

func (t *tracker) answered(c *call, status int, header http.Header) {
	answer := replyOf(&http.Response{StatusCode: status, Header: header})
	if answer.accepted() && c.watch && t.traffic.takeExpiry(c.request) {
		c.expire()
	}
	c.answer(answer)
	if !answer.accepted() {
		c.finish(byServer)
	}
}

func failure(code int32, reason metav1.StatusReason, message string) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: message,
	}
}
