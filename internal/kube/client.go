// Package kube is a thin client for the API server. It takes credentials and TLS from client-go but
// not its typed or discovery clients, which link every API type and buffer whole lists.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// MaxReply caps a reply that is decoded whole.
const MaxReply = 64 << 20

// Load finds the cluster as kubectl does, and falls back to the pod's service account. It also
// returns the default namespace.
func Load(kubeconfig, contextName string) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // they write to the user's home
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: contextName})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fmt.Errorf("no cluster to talk to: pass --kubeconfig, set $KUBECONFIG, " +
			"or run in a pod with a service account token")
	}
	if err != nil {
		return nil, "", fmt.Errorf("load kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("load kubeconfig: %w", err)
	}
	return config, namespace, nil
}

// Client makes requests with our own credentials, on connections of its own.
type Client struct {
	config *rest.Config
	base   url.URL
	http   *http.Client
	needs  needs
	// connections is the transport beneath the credentials.
	connections *reloadingTransport
	// clockAhead is how far our clock was ahead of the API server's at its last answer, in nanoseconds.
	clockAhead atomic.Int64
}

// New makes a client. It does not contact the server. It honours config.WrapTransport.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = "stalewatch"
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("API server address %q: %w", config.Host, err)
	}
	connections := &reloadingTransport{config: config, connecting: make(chan struct{}, connectingAtOnce)}
	if err := connections.reload(); err != nil {
		return nil, fmt.Errorf("TLS settings for %s: %w", base.Host, err)
	}
	transport, err := rest.HTTPWrappersForConfig(config, connections)
	if err != nil {
		return nil, fmt.Errorf("credentials for %s: %w", base.Host, err)
	}
	return &Client{config: config, base: *base, connections: connections, http: &http.Client{
		Transport: transport,
		// The transport would attach our token to a redirect, wherever it led.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Config returns a copy of the settings that the client was made from.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Unreachable reports whether the latest request failed to reach the API server.
func (c *Client) Unreachable() bool { return c.connections.unanswered.Load() }

// Request is one call to the API server.
type Request struct {
	Method      string // GET if empty
	Path        string
	Query       url.Values
	Accept      string // JSON if empty
	ContentType string // JSON if empty
	Body        []byte
	// Optional requests are worth a try, and count among the client's needs only if they succeed.
	Optional bool
}

// Do sends the request. An answer other than 2xx comes back as a *StatusError. The caller closes
// the body, and bounds the call through ctx.
func (c *Client) Do(ctx context.Context, r Request) (*http.Response, error) {
	target := c.base
	target.Path = strings.TrimSuffix(target.Path, "/") + r.Path
	target.RawQuery = r.Query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.Method, target.String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	if !r.Optional {
		c.noteNeed(req.Method, r)
	}
	req.Header.Set("Accept", cmp.Or(r.Accept, "application/json"))
	if r.Body != nil {
		req.Header.Set("Content-Type", cmp.Or(r.ContentType, "application/json"))
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, unreachable(c.base.Host, err)
	}
	c.noteClock(resp)
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, readStatus(resp)
	}
	if r.Optional {
		c.noteNeed(req.Method, r)
	}
	return resp, nil
}

// JSON sends the request and decodes the reply into a T. It gives up after 30 s.
func JSON[T any](ctx context.Context, c *Client, r Request) (T, error) {
	var reply T
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	resp, err := c.Do(ctx, r) //nolint:bodyclose // Finish closes it
	if err != nil {
		return reply, err
	}
	defer Finish(resp.Body)
	if err := json.NewDecoder(io.LimitReader(resp.Body, MaxReply)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the reply to %s is not the expected JSON of at most %d MiB: %w", r.Path, MaxReply>>20, err)
	}
	return reply, nil
}

// IsStarting reports whether the API server answers, and says that it is not ready.
func (c *Client) IsStarting(ctx context.Context) bool {
	_, err := JSON[json.RawMessage](ctx, c, Request{Path: "/readyz"})
	return Code(err) >= http.StatusInternalServerError
}

// Finish closes a reply that has been read. The API server logs an error for one that is closed
// just short of its end.
func Finish(body io.ReadCloser) {
	_, _ = io.CopyN(io.Discard, body, 4096)
	body.Close()
}
