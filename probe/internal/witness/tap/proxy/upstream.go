package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/proxy"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/rawtcp"
)

// These are client-go's.
const dialTimeout, handshakeTimeout, keepAlive = 30 * time.Second, 10 * time.Second, 30 * time.Second

// Upstream reaches the API server with no identity of its own, on connections that our shadows
// do not share.
type Upstream struct {
	base  *url.URL
	proxy func(*http.Request) (*url.URL, error)
	// ownDial is the rest.Config's Dial, which replaces both the network and any proxy. It is usually nil.
	ownDial func(ctx context.Context, network, address string) (net.Conn, error)
	caFile  string
	ca      []byte
	tls     atomic.Pointer[tls.Config]
}

// NewUpstream uses the cluster's address and the means to verify its server, never the credentials.
func NewUpstream(cluster *rest.Config) (*Upstream, error) {
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, fmt.Errorf("API server address %q: %w", cluster.Host, err)
	}
	u := &Upstream{base: base, proxy: cluster.Proxy, ownDial: cluster.Dial}
	if u.proxy == nil {
		u.proxy = http.ProxyFromEnvironment
	}
	u.tls.Store(&tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: cmp.Or(cluster.ServerName, base.Hostname()), InsecureSkipVerify: cluster.Insecure,
	})
	if len(cluster.CAData) > 0 {
		return u, u.trust(cluster.CAData)
	}
	u.caFile = cluster.CAFile
	return u, u.ReloadCA()
}

// Host is the API server's address.
func (u *Upstream) Host() string { return u.base.Host }

// CA is the cluster's CA, as last read. It must not be called during ReloadCA.
func (u *Upstream) CA() []byte { return u.ca }

// ReloadCA follows a rotation of the cluster's CA.
func (u *Upstream) ReloadCA() error {
	if u.caFile == "" {
		return nil
	}
	ca, err := os.ReadFile(u.caFile)
	if err != nil {
		return fmt.Errorf("read the cluster's CA: %w", err)
	}
	if bytes.Equal(ca, u.ca) {
		return nil
	}
	return u.trust(ca)
}

func (u *Upstream) trust(ca []byte) error {
	config := u.tls.Load().Clone()
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(ca) {
		return errors.New("the cluster's CA holds no PEM certificate")
	}
	u.ca = ca
	u.tls.Store(config)
	return nil
}

// pathPrefix is what the API server's address puts before every path, escaped.
func (u *Upstream) pathPrefix() string { return strings.TrimSuffix(u.base.EscapedPath(), "/") }

// dial connects, and agrees with the server on one of the protocols that the client offers.
func (u *Upstream) dial(ctx context.Context, offered []string) (conn net.Conn, protocol string, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err = u.dialTCP(ctx)
	if err != nil || u.base.Scheme == "http" {
		return conn, http1Protocol, err
	}
	config := u.tls.Load().Clone()
	if slices.Contains(offered, http2.NextProtoTLS) {
		config.NextProtos = []string{http2.NextProtoTLS, http1Protocol}
	}
	secure := tls.Client(rawtcp.Wrap(conn), config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, "", err
	}
	return secure, cmp.Or(secure.ConnectionState().NegotiatedProtocol, http1Protocol), nil
}

func (u *Upstream) dialTCP(ctx context.Context) (net.Conn, error) {
	if u.ownDial != nil {
		return u.ownDial(ctx, "tcp", addressOf(u.base))
	}
	via, err := u.proxy(&http.Request{URL: u.base})
	if err != nil {
		return nil, err
	}
	direct := &net.Dialer{KeepAlive: keepAlive}
	switch {
	case via == nil:
		return direct.DialContext(ctx, "tcp", addressOf(u.base))
	case via.Scheme == "http":
		return tunnel(ctx, direct, via, addressOf(u.base))
	case via.Scheme == "https":
		// As in net/http, the proxy is verified like the server, under its own name.
		config := u.tls.Load().Clone()
		config.ServerName = via.Hostname()
		return tunnel(ctx, &tls.Dialer{NetDialer: direct, Config: config}, via, addressOf(u.base))
	}
	socks, err := proxy.FromURL(via, direct)
	if err != nil {
		return nil, err
	}
	return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", addressOf(u.base))
}

func addressOf(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// tunnel asks an HTTP proxy for a connection. net/http can do so, but does not hand the connection out.
func tunnel(ctx context.Context, dialer proxy.ContextDialer, via *url.URL, target string) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, "tcp", addressOf(via))
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the proxy at %s answered %s", via.Host, response.Status)
	}
	keep() // on every other path, the caller's cancelling closes the connection
	return conn, nil
}
