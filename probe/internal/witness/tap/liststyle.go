package tap

import (
	"net/http"
	"slices"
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
			t.noteListStyle(i.state.Library, i.state.ListStyle)
		}
	}
}

func (t *tracker) noteListStyle(library uint32, style informer.ListStyle) {
	if !slices.Contains(t.listStyles[library], style) {
		t.listStyles[library] = append(t.listStyles[library], style)
	}
}

// unlikeInformers reports whether the subject has informers of a library, and none of them lists in this style.
func (t *tracker) unlikeInformers(style informer.ListStyle, library uint32) bool {
	styles := t.listStyles[library]
	return style != informer.StyleMarked && len(styles) > 0 && !slices.Contains(styles, style) && !slices.Contains(styles, "")
}

// isRefusedRead reports whether a call is a list of the program's own, for which it lacks the right.
// That shows among its rights, and is no failure of an informer.
func (t *tracker) isRefusedRead(s *scope, c *call, code int) bool {
	return code == http.StatusForbidden && len(s.informers) == 0 && t.unlikeInformers(c.listStyle(), c.library) && !t.sink.Named(s.Scope)
}
