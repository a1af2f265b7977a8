package kube

import (
	"net/url"
	"sync"

	"github.com/stalewatch/stalewatch/internal/footprint"
)

// needs is the rights that a client has used or will use. A sidecar shares its subject's account, so a
// trimmed role has to keep them.
type needs struct {
	mu    sync.Mutex
	tally footprint.Tally
}

// Expect notes rights that only a rare event will call for, such as the one to delete at shutdown.
func (c *Client) Expect(scope Scope, verbs ...string) {
	c.needs.mu.Lock()
	defer c.needs.mu.Unlock()
	if c.needs.tally == nil {
		c.needs.tally = footprint.Tally{}
	}
	for _, verb := range verbs {
		pair := footprint.Pair{Group: scope.Group, Resource: scope.Resource, Verb: verb}
		c.needs.tally.Add(footprint.Use{Pair: pair, Basis: footprint.Sidecar, Namespaces: []string{scope.Namespace}})
	}
}

// Needs lists the rights that the client has used, or expects to.
func (c *Client) Needs() []footprint.Use {
	c.needs.mu.Lock()
	defer c.needs.mu.Unlock()
	return c.needs.tally.Uses()
}

func (c *Client) noteNeed(method string, r Request) {
	info := ParseRequest(method, &url.URL{Path: r.Path, RawQuery: r.Query.Encode()})
	switch {
	case !info.WellFormed:
	case info.Verb == "watch":
		// Whatever we watch, we list after an outage, and read to confirm a difference.
		c.Expect(info.Scope, "get", "list", "watch")
	default:
		c.Expect(info.Scope, info.Verb)
	}
}
