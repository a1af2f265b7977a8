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
func (w *watcher) list(ctx context.Context) (*stream, error) {
	release := w.pool.lists.acquire(ctx)
	defer release()
	defer w.Do(func() { w.claim.Listed(w.ref.Objects().Len()) })
	if w.paged.Load() {
		return nil, w.listPages(ctx)
	}
	watch, err := w.listStream(ctx)
	code := kube.Code(err)
	refused := code == http.StatusBadRequest || code == http.StatusUnprocessableEntity || code == http.StatusInternalServerError
	if !refused && !errors.Is(err, errSilent) && !errors.Is(err, io.EOF) {
		return watch, err
	}
	// Streaming lists are off, etcd is too old for them, or an aggregated API ignores the request.
	err = w.listPages(ctx)
	w.paged.Store(err == nil)
	return nil, err
}

// listPass is one reading of the whole scope.
type listPass struct {
	*watcher
	began      time.Time
	patience   time.Duration
	silence    *time.Timer
	stillWrong map[string]ledger.State // the corrections that this list needed
}

// begin returns a context that also ends when the server has been silent for too long.
func (w *watcher) begin(ctx context.Context) (*listPass, context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inspecting = nil
	for _, h := range w.handles {
		if h.need.Inspector != nil {
			w.inspecting = append(w.inspecting, h)
			h.need.Inspector.BeginList()
		}
	}
	w.whole = len(w.inspecting) > 0
	w.ref.BeginList()
	ctx, cancel := context.WithCancelCause(ctx)
	// Patience grows, so that a slow server is not asked to start again for ever.
	patience := w.timeScale() / 2 * time.Duration(min(1+w.failures/2, 4))
	return &listPass{
		watcher: w, began: time.Now(), patience: patience, stillWrong: map[string]ledger.State{},
		silence: time.AfterFunc(patience, func() { cancel(errSilent) }),
	}, ctx
}

func (p *listPass) item(ctx context.Context, o *wire.Object) error {
	p.reserveMemory(o)
	p.silence.Reset(p.patience)
	key := kube.Key(o.Namespace, o.Name)
	truth := Reading{State: stateOf(o), Object: o.Raw}
	var wrong ledger.State
	p.Do(func() { wrong = p.corrections[key] })
	if wrong == truth.State {
		p.stillWrong[key] = wrong
		var err error
		if truth, err = p.fetch(ctx, key, p.stateOf(key), p.whole); err != nil {
			return err
		}
	}
	p.Do(func() {
		stamp := p.lateStamp()
		if truth.State != p.ref.Objects().Get(key) && ledger.Reached(p.head, truth.State.Version) {
			// The last verification passed without this change, so it does not date it.
			stamp.Slack = ledger.AgeUnknown
		}
		p.ref.Item(key, truth.State, stamp)
		p.noteDeletion(key, o, stamp.Seen)
		p.inspect(key, truth.Object, stamp)
	})
	return nil
}

func (p *listPass) end(version string) error {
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
	p.pruneDeletions()
	p.corrections = p.stillWrong
	p.listing = false
	p.mayBeRestored = false
	p.uncompared = false
	p.listedAt = time.Now()
	p.markVerified(p.began, version)
	p.pool.listed.Wake()
	return nil
}

func explain(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return fmt.Errorf("list: %w", err)
}

func (w *watcher) listStream(ctx context.Context) (*stream, error) {
	p, ctx := w.begin(ctx)
	defer p.silence.Stop()
	watch, err := w.open(ctx, "", watchTimeout(), w.whole, wire.NewWatch)
	if err != nil {
		return nil, explain(ctx, err)
	}
	if err := p.readStream(ctx, watch); err != nil {
		watch.close()
		return nil, explain(ctx, err)
	}
	return watch, nil
}

func (p *listPass) readStream(ctx context.Context, watch *stream) error {
	for {
		event, err := watch.next()
		switch {
		case err != nil:
		case event.Type == wire.Added:
			err = p.item(ctx, &event.Object)
		case event.Type != wire.Bookmark:
			err = io.EOF // a change with no end of the list before it: this is a plain watch
		case event.Object.InitialEventsEnd:
			return p.end(event.Object.Version)
		}
		if err != nil {
			return err
		}
	}
}

func (w *watcher) listPages(ctx context.Context) error {
	p, ctx := w.begin(ctx)
	defer p.silence.Stop()
	query := w.scope.Query()
	query.Set("limit", "2000")
	if w.whole {
		query.Set("limit", "500")
	}
	for {
		meta, err := w.page(ctx, w.scope, query, w.whole, func(o *wire.Object) error { return p.item(ctx, o) })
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
