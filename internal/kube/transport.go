package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/rawtcp"
)

// connectingAtOnce is how many requests may wait for a connection together. Each of them dials, so without a
// bound, a lost connection with a thousand watches would meet a struggling API server with a thousand handshakes.
const connectingAtOnce = 32

// reloadingTransport reads the CA file again whenever it cannot verify the server, since a cluster's CA
// can be rotated while we run.
type reloadingTransport struct {
	config  *rest.Config
	current atomic.Pointer[http.Transport]
	// connecting has an element for each request that is waiting for a connection.
	connecting chan struct{}
	// unanswered is true if the latest request got no answer from the API server itself.
	unanswered atomic.Bool
}

func (t *reloadingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case t.connecting <- struct{}{}:
	case <-r.Context().Done():
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, context.Cause(r.Context())
	}
	connected := sync.OnceFunc(func() { <-t.connecting })
	defer connected()
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected() }}

	resp, err := t.current.Load().RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	switch {
	case err == nil:
		// A load balancer with no server behind it answers for itself.
		t.unanswered.Store(resp.StatusCode == http.StatusBadGateway || resp.StatusCode == http.StatusGatewayTimeout)
	case !errors.Is(r.Context().Err(), context.Canceled):
		t.unanswered.Store(true)
	}
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		// The caller tries again. A file that cannot be read leaves the old CAs in place.
		_ = t.reload()
	}
	return resp, err
}

func (t *reloadingTransport) reload() error {
	tlsConfig, err := rest.TLSConfigFor(t.config)
	if err != nil {
		return err
	}
	proxy := t.config.Proxy
	if proxy == nil {
		proxy = http.ProxyFromEnvironment
	}
	t.current.Store(&http.Transport{
		Proxy:               proxy,
		DialContext:         t.dial,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 8,
		ForceAttemptHTTP2:   true,
		// Metadata is small, and compressing it costs both sides more than sending it.
		DisableCompression: true,
		// client-go takes 45 s to give up a dead connection, which is most of the default limit.
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: 5 * time.Second, PingTimeout: 8 * time.Second, MaxReceiveBufferPerStream: 1 << 20,
		},
	})
	return nil
}

func (t *reloadingTransport) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if t.config.Dial != nil {
		return t.config.Dial(ctx, network, address)
	}
	dialer := net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return newBatchingConn(rawtcp.Wrap(conn)), nil
}
