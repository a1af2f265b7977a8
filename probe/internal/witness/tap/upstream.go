package tap

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// upstream reaches the API server with no identity of its own, on connections that our shadows
// do not share.
type upstream struct {
	base   *url.URL
	proxy  func(*http.Request) (*url.URL, error)
	caFile string
	ca     []byte
	tls    atomic.Pointer[tls.Config]
	pools  atomic.Pointer[pools]
}

// pools mirror the client's HTTP version, so that it meets the same failures as without the tap.
type pools struct{ http1, http2 *http.Transport }

func newUpstream(cluster *rest.Config) (*upstream, error) {
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, fmt.Errorf("API server address %q: %w", cluster.Host, err)
	}
	u := &upstream{base: base, proxy: cluster.Proxy}
	if u.proxy == nil {
		u.proxy = http.ProxyFromEnvironment
	}
	u.tls.Store(&tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: cluster.ServerName, InsecureSkipVerify: cluster.Insecure,
	})
	u.renew()
	if len(cluster.CAData) > 0 {
		return u, u.trust(cluster.CAData)
	}
	u.caFile = cluster.CAFile
	_, err = u.reloadCA()
	return u, err
}

// reloadCA follows a rotation of the cluster's CA.
func (u *upstream) reloadCA() (changed bool, err error) {
	if u.caFile == "" {
		return false, nil
	}
	ca, err := os.ReadFile(u.caFile)
	if err != nil {
		return false, fmt.Errorf("read the cluster's CA: %w", err)
	}
	if bytes.Equal(ca, u.ca) {
		return false, nil
	}
	err = u.trust(ca)
	return err == nil, err
}

func (u *upstream) trust(ca []byte) error {
	config := u.tls.Load().Clone()
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(ca) {
		return errors.New("the cluster's CA holds no PEM certificate")
	}
	u.ca = ca
	u.tls.Store(config)
	u.renew()
	return nil
}

// renew sends further requests over new connections. Requests under way keep theirs.
func (u *upstream) renew() {
	if old := u.pools.Swap(&pools{u.transport(false), u.transport(true)}); old != nil {
		old.closeIdle()
	}
}

func (u *upstream) closeIdle() { u.pools.Load().closeIdle() }

func (p *pools) closeIdle() {
	p.http1.CloseIdleConnections()
	p.http2.CloseIdleConnections()
}

func (u *upstream) transport(http2 bool) *http.Transport {
	return &http.Transport{
		Proxy:               u.proxy,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:     u.tls.Load().Clone(),
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 25,
		DisableCompression:  true, // the client's own Accept-Encoding passes
		ForceAttemptHTTP2:   http2,
		// The client's pings end at the tap, so it sends its own, with client-go's timing.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 15 * time.Second},
	}
}

// RoundTrip takes a request as the client sent it.
func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	target := *u.base
	target.Path = strings.TrimSuffix(u.base.Path, "/") + r.URL.Path
	target.RawPath = strings.TrimSuffix(u.base.EscapedPath(), "/") + r.URL.EscapedPath()
	target.RawQuery = r.URL.RawQuery
	out := *r
	out.URL, out.Host = &target, ""
	if r.ProtoMajor == 2 {
		return u.pools.Load().http2.RoundTrip(&out)
	}
	return u.pools.Load().http1.RoundTrip(&out)
}
