package tap

import (
	"net/http"
	"strconv"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

func (r *request) listStyle() informer.ListStyle {
	switch {
	case r.informerLike():
		return informer.StyleMarked
	case r.limit > 0:
		return informer.ListStyle("pages of " + strconv.FormatInt(r.limit, 10))
	default:
		return "plain"
	}
}

// reviewListStyles notes the styles of the informers that the subject has now.
func (t *tracker) reviewListStyles() {
	clear(t.listStyles)
	for _, i := range t.informers() {
		waits := i.state.SingleName && !i.state.Reflector
		if !waits && (i.watch != nil || !i.state.Reported.Hidden) {
			t.listStyles[i.state.ListStyle] = true
		}
	}
}

// unlikeInformers reports whether the subject has informers, and none of them lists in this style.
func (t *tracker) unlikeInformers(style informer.ListStyle) bool {
	return style != informer.StyleMarked && len(t.listStyles) > 0 && !t.listStyles[style] && !t.listStyles[""]
}

// isRefusedRead reports whether a call is a list of the program's own, for which it lacks the right.
// That shows among its rights, and is no failure of an informer.
func (t *tracker) isRefusedRead(s *scope, c *call, code int) bool {
	return code == http.StatusForbidden && len(s.informers) == 0 && t.unlikeInformers(c.listStyle()) && !t.sink.Named(s.Scope)
}
