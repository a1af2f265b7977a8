package shadow

import (
	"context"
	"strconv"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// maxCompared is the size up to which an idle scope is verified by comparing it with one list. That takes
// one request where a replay takes two.
const maxCompared = 100

// listPage is the first page of a consistent list.
type listPage struct {
	version  string
	objects  map[string]ledger.State
	complete bool // it holds the whole scope
}

// isWorthComparing leaves out label selectors, for which the server would scan the whole resource.
func (s *Shadow) isWorthComparing() bool {
	idle := !s.changedSince(s.verified) || s.catchingUp
	return idle && s.scope.Selector == "" && len(s.corrections) == 0 && s.ref.Objects().Len() <= maxCompared
}

// firstPage asks for storage's version, and for the whole of a small scope if that is to be compared.
func (s *Shadow) firstPage(ctx context.Context, compare bool) (listPage, error) {
	// The version is the same without the label selector.
	query := kube.Scope{FieldSelector: s.scope.FieldSelector}.Query()
	query.Set("limit", "1")
	if compare {
		query.Set("limit", strconv.Itoa(maxCompared+1))
	}
	objects := map[string]ledger.State{}
	meta, err := s.page(ctx, s.scope, query, false, func(o *wire.Object) error {
		if compare && len(objects) <= maxCompared { // some servers ignore the limit
			objects[kube.Key(o.Namespace, o.Name)] = stateOf(o)
		}
		return nil
	})
	complete := compare && meta.Continue == "" && meta.Version != "" && len(objects) <= maxCompared
	return listPage{version: meta.Version, objects: objects, complete: complete}, err
}

func (p listPage) equals(table *ledger.Table) bool {
	for key, state := range p.objects {
		if table.Get(key) != state {
			return false
		}
	}
	return p.complete && len(p.objects) == table.Len()
}
