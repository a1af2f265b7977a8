package leader

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	// maxInDirectory is the number of Leases beyond which a list costs the server more than it saves.
	maxInDirectory = "1000"
	// listTimeout is generous, since one failure makes every leader unknown until its next renewal.
	listTimeout = 15 * time.Second
	// leastAge spaces the lists while followers poll quickly, as all do after a failure. Most leaders renew no more often.
	leastAge = 2 * time.Second
	// retryList is the pause after a list that was refused, or was too long.
	retryList = 10 * time.Minute
)

// errNoDirectory says that each Lease has to be read by its name.
var errNoDirectory = errors.New("the cluster's Leases cannot be listed")

// Directory lets the followers of many Leases share one list of them, where each would poll its own.
type Directory struct {
	// turn is held by whoever reads or renews the list. Unlike a mutex, it can be given up waiting for.
	turn chan struct{}

	listed time.Time
	leases map[string]record
	err    error
}

// NewDirectory makes a directory. It sends no request until a follower asks.
func NewDirectory() *Directory { return &Directory{turn: make(chan struct{}, 1)} }

// get returns a Lease from a list that is no older than maxAge, and the time of that list.
func (d *Directory) get(ctx context.Context, client *kube.Client, key string, maxAge time.Duration) (record, time.Time, error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return record{}, time.Now(), ctx.Err()
	}
	if errors.Is(d.err, errNoDirectory) {
		maxAge = retryList
	}
	if time.Since(d.listed) > max(maxAge, leastAge) {
		leases, err := listAll(ctx, client)
		if ctx.Err() != nil {
			return record{}, time.Now(), ctx.Err() // that this follower has ended is no answer for the others
		}
		d.listed, d.leases, d.err = time.Now(), leases, err
	}
	found, exists := d.leases[key]
	if d.err == nil && !exists {
		return record{}, d.listed, &kube.StatusError{Code: http.StatusNotFound}
	}
	return found, d.listed, d.err
}

// listAll leaves out the nodes' heartbeats.
func listAll(ctx context.Context, client *kube.Client) (map[string]record, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	scope := kube.Scope{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", FieldSelector: "metadata.namespace!=kube-node-lease"}
	query := scope.Query()
	query.Set("limit", maxInDirectory)
	list, err := kube.JSON[struct {
		Metadata struct{ Continue string }
		Items    []lease
	}](ctx, client, kube.Request{Path: scope.Path(), Query: query, Optional: true})
	if kube.Code(err) == http.StatusForbidden || list.Metadata.Continue != "" {
		return nil, errNoDirectory
	}
	leases := make(map[string]record, len(list.Items))
	for _, l := range list.Items {
		leases[kube.Key(l.Metadata.Namespace, l.Metadata.Name)] = l.Spec
	}
	return leases, err
}
