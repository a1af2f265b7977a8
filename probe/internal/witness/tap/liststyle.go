package tap

import (
	"net/http"
	"strconv"
)

// listStyle is how a client asks for a whole list. A library's informers all ask in one style, so a list
// in another style is the program's own. The empty style is not known, and may be any.
type listStyle string

const (
	// styleMarked is a list that only an informer makes.
	styleMarked listStyle = "marked"
	stylePlain  listStyle = "plain"
)

func (r *request) listStyle() listStyle {
	switch {
	case r.informerLike():
		return styleMarked
	case r.limit > 0:
		return listStyle("pages of " + strconv.FormatInt(r.limit, 10))
	default:
		return stylePlain
	}
}

// reviewListStyles notes the styles of the informers that the subject has now.
func (t *tracker) reviewListStyles() {
	clear(t.listStyles)
	for _, i := range t.informers() {
		waits := i.SingleName && !i.Reflector
		if !waits && (i.watch != nil || !i.condition.Hidden) {
			t.listStyles[i.ListStyle] = true
		}
	}
}

// unlikeInformers reports whether the subject has informers, and none of them lists in this style.
func (t *tracker) unlikeInformers(style listStyle) bool {
	return style != styleMarked && len(t.listStyles) > 0 && !t.listStyles[style] && !t.listStyles[""]
}

// isRefusedRead reports whether a call is a list of the program's own, for which it lacks the right.
// That shows among its rights, and is no failure of an informer.
func (t *tracker) isRefusedRead(s *scope, c *call, code int) bool {
	return code == http.StatusForbidden && len(s.informers) == 0 && t.unlikeInformers(c.listStyle()) && !t.sink.Named(s.Scope)
}
