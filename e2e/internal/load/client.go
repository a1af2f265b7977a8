package load

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// StreamingList is the query with which an informer starts.
const StreamingList = "?watch=true&allowWatchBookmarks=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=3600"

// Client is a subject that keeps nothing, and so can ask for more than a real one could hold.
type Client struct {
	t      rig.T
	ctx    context.Context
	http   *http.Client
	server string
	// Bytes counts what its watches have received, and Ended the watches that have ended.
	Bytes, Ended atomic.Int64
}

// NewClient makes a client whose watches end with t.
func NewClient(t rig.T, config *rest.Config) *Client {
	config.DisableCompression = true
	client, err := rest.HTTPClientFor(config)
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	return &Client{t: t, ctx: ctx, http: client, server: config.Host}
}

func (c *Client) open(path, accept string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, c.server+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	resp, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, fmt.Errorf("%s: %s", path, resp.Status)
	}
	return resp.Body, nil
}

func (c *Client) discard(events io.ReadCloser) {
	defer events.Close()
	defer c.Ended.Add(1)
	for buffer := make([]byte, 8<<10); ; {
		n, err := events.Read(buffer)
		c.Bytes.Add(int64(n))
		if err != nil {
			return
		}
	}
}

// Watch opens so many watches of a path and query, 25 at a time, and returns once all are accepted.
// A %d in the path gives each its number.
func (c *Client) Watch(count int, path string) {
	c.t.Helper()
	var opening errgroup.Group
	opening.SetLimit(25)
	for n := range count {
		opening.Go(func() error {
			events, err := c.open(strings.ReplaceAll(path, "%d", strconv.Itoa(n)), "application/json")
			if err == nil {
				go c.discard(events)
			}
			return err
		})
	}
	rig.Check(c.t, opening.Wait())
}

// Follow lists and watches a Stream's ConfigMaps, and starts over whenever the watch ends.
func (c *Client) Follow() {
	go func() {
		for ; c.ctx.Err() == nil; time.Sleep(time.Second) {
			events, err := c.open("/api/v1/configmaps"+StreamingList, "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
			if err == nil {
				c.discard(events)
			}
		}
	}()
}

// Ping makes one small request.
func (c *Client) Ping() error { return rig.Answers(c.http, c.server+"/version")() }
