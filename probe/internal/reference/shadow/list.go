package shadow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

var (
	errSilent    = errors.New("the API server stopped sending in the middle of a list")
	errNoVersion = errors.New("the API server's list has no resourceVersion to watch from")
)

// list brings the reference up to date in place. A streaming list leaves its watch open.
func (f *follower) list(ctx context.Context) (*stream, error) {
	if f.paged {
		return nil, f.listPages(ctx)
	}
	watch, err := f.listStream(ctx)
	code := kube.Code(err)
	refused := code == http.StatusBadRequest || code == http.StatusUnprocessableEntity || code == http.StatusInternalServerError
	if !refused && !errors.Is(err, errSilent) && !errors.Is(err, io.EOF) {
		return watch, err
	}
	// Streaming lists are off, etcd is too old for them, or an aggregated API ignores the request.
	err = f.listPages(ctx)
	f.paged = err == nil
	return nil, err
}

// pass is one reading of the whole scope.
type pass struct {
	*follower
	began    time.Time
	patience time.Duration
	silence  *time.Timer
	pinned   map[string]pin
}

// begin returns a context that also ends when the server has been silent for too long.
func (f *follower) begin(ctx context.Context) (*pass, context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inspecting = nil
	for _, h := range f.handles {
		if h.need.Inspector != nil {
			f.inspecting = append(f.inspecting, h)
			h.need.Inspector.BeginList()
		}
	}
	f.whole = len(f.inspecting) > 0
	f.ref.BeginList()
	ctx, cancel := context.WithCancelCause(ctx)
	// Patience grows, so that a slow server is not asked to start again for ever.
	patience := min(f.limit()/2, 30*time.Second) * time.Duration(min(1+f.failures/2, 4))
	return &pass{
		follower: f, began: time.Now(), patience: patience, pinned: map[string]pin{},
		silence: time.AfterFunc(patience, func() { cancel(errSilent) }),
	}, ctx
}

func (p *pass) item(o *wire.Object) {
	p.silence.Reset(p.patience)
	key, state, raw := kube.Key(o.Namespace, o.Name), stateOf(o), o.Raw
	p.mu.Lock()
	defer p.mu.Unlock()
	if known, ok := p.pins[key]; ok && known.wrong == state {
		p.pinned[key], state, raw = known, known.right, nil
	}
	stamp := p.lateStamp()
	p.ref.Item(key, state, stamp)
	p.inspect(key, raw, stamp)
}

func (p *pass) end(version string) error {
	if version == "" {
		return errNoVersion
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ref.HasListed() {
		p.relists++
	}
	if ledger.Newer(p.ref.Position(), version) {
		p.log.Warn("Storage has gone back in time, as after an etcd restore")
	}
	p.ref.EndList(version, p.lateStamp())
	for _, h := range p.inspecting {
		h.need.Inspector.EndList()
	}
	p.pins, p.listing, p.listedAt = p.pinned, false, time.Now()
	p.proven(p.began, version)
	p.pool.listed.Ring()
	return nil
}

func explain(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return fmt.Errorf("list: %w", err)
}

func (f *follower) listStream(ctx context.Context) (*stream, error) {
	p, ctx := f.begin(ctx)
	defer p.silence.Stop()
	watch, err := f.open(ctx, "", watchTimeout(), f.whole)
	if err != nil {
		return nil, explain(ctx, err)
	}
	for err == nil {
		var event *wire.Event
		switch event, err = watch.next(); {
		case err != nil:
		case event.Type == wire.Added:
			p.item(&event.Object)
		case event.Type != wire.Bookmark:
			err = io.EOF // a change with no end of the list before it: this is a plain watch
		case event.Object.InitialEventsEnd:
			if err = p.end(event.Object.Version); err == nil {
				return watch, nil
			}
		}
	}
	watch.Close()
	return nil, explain(ctx, err)
}

func (f *follower) listPages(ctx context.Context) error {
	p, ctx := f.begin(ctx)
	defer p.silence.Stop()
	query := f.scope.Query()
	query.Set("limit", "2000")
	if f.whole {
		query.Set("limit", "500")
	}
	for {
		meta, err := f.page(ctx, f.scope, query, f.whole, p.item)
		if err != nil {
			return explain(ctx, err)
		}
		if meta.Continue == "" {
			return p.end(meta.Version)
		}
		if meta.Continue == query.Get("continue") {
			return errors.New("list: the API server sent the same page twice")
		}
		p.silence.Reset(p.patience)
		query.Set("continue", meta.Continue)
	}
}
