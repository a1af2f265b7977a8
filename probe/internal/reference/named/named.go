// Package named reads one object by its name, also when its namespace is not known.
package named

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const timeout = 5 * time.Second

// ErrAmbiguous says that several namespaces have an object of the name.
var ErrAmbiguous = errors.New("several namespaces have one of that name: say which in the config file")

// Object locates one object.
type Object struct {
	// Scope has the namespace in which the object was last found, or else the one to try first.
	Scope kube.Scope
	Name  string
	// SearchEvery, if set, is how often all namespaces are searched while the object is not in that one.
	SearchEvery time.Duration

	searched time.Time
	missing  error // the result of the last search
}

// Key is the object's namespace, if known, and name.
func (o *Object) Key() string { return kube.Key(o.Scope.Namespace, o.Name) }

// Get reads the object. It fails with the status 404 if there is none.
func Get[T any](ctx context.Context, client *kube.Client, o *Object) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var object T
	if o.Scope.Namespace != "" {
		found, err := kube.JSON[T](ctx, client, kube.Request{Path: o.Scope.Path() + "/" + o.Name, Optional: true})
		if !IsOutOfReach(err) || o.SearchEvery == 0 {
			return found, err
		}
	}
	if o.missing != nil && time.Since(o.searched) < o.SearchEvery {
		return object, o.missing
	}
	found, err := o.search(ctx, client)
	o.searched = time.Now()
	o.missing = nil
	if IsOutOfReach(err) {
		o.missing = err
	}
	if err != nil {
		return object, err
	}
	return object, json.Unmarshal(found, &object)
}

// search lists by name, which a role can allow for that name alone.
func (o *Object) search(ctx context.Context, client *kube.Client) (json.RawMessage, error) {
	everywhere := o.Scope
	everywhere.Namespace = ""
	everywhere.FieldSelector = "metadata.name=" + o.Name
	list, err := kube.JSON[struct{ Items []json.RawMessage }](ctx, client,
		kube.Request{Path: everywhere.Path(), Query: everywhere.Query(), Optional: true})
	switch {
	case err != nil:
		return nil, fmt.Errorf("look for it in all namespaces: %w", err)
	case len(list.Items) == 0:
		return nil, &kube.StatusError{Code: http.StatusNotFound}
	case len(list.Items) > 1:
		return nil, ErrAmbiguous
	}
	var found struct{ Metadata struct{ Namespace string } }
	if err := json.Unmarshal(list.Items[0], &found); err != nil {
		return nil, err
	}
	o.Scope.Namespace = found.Metadata.Namespace
	return list.Items[0], nil
}

// IsOutOfReach is true of the answers that asking again soon would not change.
func IsOutOfReach(err error) bool {
	code := kube.Code(err)
	return code == http.StatusNotFound || code == http.StatusForbidden || errors.Is(err, ErrAmbiguous)
}
