package shadow

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// Reading is the truth about one object. An object outside the scope's selectors does not exist.
type Reading struct {
	State ledger.State
	// Object is its JSON, if asked for.
	Object []byte
	// Agrees is true if the reference had this state just before or just after.
	Agrees bool
}

// Read gets one object from storage, past the watch cache. If the reference proves wrong, it is
// corrected a little later.
func (s *Shadow) Read(ctx context.Context, key string, whole bool) (Reading, error) {
	release := s.pool.reads.acquire(ctx)
	defer release()
	before := s.stateOf(key)
	reading, err := s.fetch(ctx, key, before, whole)
	if err != nil {
		return Reading{}, err
	}
	after := s.stateOf(key)
	reading.Agrees = reading.State == before || reading.State == after
	if !reading.Agrees && before == after {
		s.noteMismatch(mismatch{key: key, had: before, found: reading.State, at: time.Now()})
	}
	return reading, nil
}

func (s *Shadow) fetch(ctx context.Context, key string, had ledger.State, whole bool) (Reading, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	namespace, name := kube.SplitKey(key)
	scope := s.scope
	scope.Namespace = namespace
	if since := s.getForbidden.Load(); since != nil && time.Since(*since) < 10*time.Minute {
		return s.listOne(ctx, scope, name, whole)
	}
	reading, err := s.get(ctx, scope, name, whole)
	switch {
	case kube.Code(err) == http.StatusNotFound:
		return Reading{}, nil
	case kube.Code(err) == http.StatusForbidden:
		reading, err = s.listOne(ctx, scope, name, whole)
		if err == nil && s.getForbidden.Swap(new(time.Now())) == nil {
			s.log.Warn("No right to get: direct reads fall back to lists, which cannot see past the watch cache")
		}
		return reading, err
	case err == nil && scope.FieldSelector != "" && reading.State.Exists() && reading.State != had:
		return s.listOne(ctx, scope, name, whole) // only the server knows what each field selector means
	default:
		return reading, err
	}
}

func (s *Shadow) get(ctx context.Context, scope kube.Scope, name string, whole bool) (Reading, error) {
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return Reading{}, err
	}
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return Reading{}, errors.New("not the name of an object")
	}
	object, err := kube.JSON[json.RawMessage](ctx, s.pool.client, kube.Request{Path: scope.Path() + "/" + name, Accept: accept(whole, acceptMetadataJSON)})
	if err != nil {
		return Reading{}, err
	}
	var meta metav1.PartialObjectMetadata
	if json.Unmarshal(object, &meta) != nil || meta.Name != name {
		return Reading{}, wire.ErrMalformed
	}
	if !selector.Matches(labels.Set(meta.Labels)) {
		return Reading{}, nil
	}
	reading := Reading{State: ledger.State{Version: meta.ResourceVersion, UID: ledger.Fingerprint(string(meta.UID))}}
	if whole {
		reading.Object = object
	}
	return reading, nil
}

func (s *Shadow) listOne(ctx context.Context, scope kube.Scope, name string, whole bool) (Reading, error) {
	scope.FieldSelector = strings.TrimPrefix(scope.FieldSelector+",metadata.name="+fields.EscapeValue(name), ",")
	var reading Reading
	_, err := s.page(ctx, scope, scope.Query(), whole, func(o *wire.Object) error {
		if o.Name == name {
			reading.State = stateOf(o)
			if whole {
				reading.Object = bytes.Clone(o.Raw)
			}
		}
		return nil
	})
	return reading, err
}
