package scrape

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// A port that refuses is tried again soon, since the subject may still be starting and nothing notices
// the attempt. Whatever else listens there may log each request, so it is left alone for longer.
const (
	longestPauseIfClosed = 5 * time.Second
	longestPauseIfOpen   = 10 * time.Minute
)

// guesser finds the subject's page among URLs that nobody vouches for, and then reads it.
type guesser struct {
	candidates []*candidate
	// chosen is nil until some candidate has served metrics. It is final once they are a controller's.
	chosen *candidate
	final  bool
}

type candidate struct {
	source
	due   time.Time
	pause time.Duration
	err   error // why it is not the page
}

// notFoundError says why none of the guesses is the page. It is a hint, and no fault.
type notFoundError struct{ reasons []string }

func (e notFoundError) Error() string { return strings.Join(e.reasons, "; ") }

func newGuesser(urls []string) *guesser {
	g := &guesser{}
	for _, url := range urls {
		// A guess gets no token, and such pages usually have a self-signed certificate.
		g.candidates = append(g.candidates, &candidate{source: source{settings: spec.Metrics{URL: url, Insecure: true}}})
	}
	return g
}

func (g *guesser) close() {
	for _, c := range g.candidates {
		c.close()
	}
}

// fetch returns a notFoundError until some candidate has served metrics. While the chosen page has only
// metrics of other kinds, the search for a controller's goes on beside it.
func (g *guesser) fetch(ctx context.Context) (Page, error) {
	for _, c := range g.candidates {
		if g.final || c == g.chosen || time.Now().Before(c.due) {
			continue
		}
		page, err := c.read(ctx)
		if err == nil && page.isControllers() {
			g.chosen = c
			g.final = true
			return page, nil
		}
		if err == nil && g.chosen == nil {
			g.chosen = c
			continue
		}
		c.putOff(err, time.Now())
	}
	if g.chosen == nil {
		return Page{}, g.notFound()
	}
	page, err := g.chosen.read(ctx)
	g.final = g.final || err == nil && page.isControllers()
	return page, err
}

func (g *guesser) notFound() error {
	var reasons []string
	for _, c := range g.candidates {
		reasons = append(reasons, c.err.Error())
	}
	return notFoundError{reasons}
}

// read refuses a page that cannot be the subject's.
func (c *candidate) read(ctx context.Context) (Page, error) {
	page, err := c.fetch(ctx)
	switch {
	case err != nil:
		return Page{}, err
	case page.Foreign:
		return Page{}, fmt.Errorf("the metrics page at %s is that of stalewatch or of a mesh proxy", page.Host)
	case !page.HasSamples:
		return Page{}, fmt.Errorf("the page at %s has no metrics", page.Host)
	}
	return page, nil
}

func (c *candidate) putOff(err error, now time.Time) {
	c.close()
	wasClosed, isClosed := errors.Is(c.err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNREFUSED)
	if wasClosed != isClosed {
		c.pause = 0
	}
	longest := longestPauseIfOpen
	if isClosed {
		longest = longestPauseIfClosed
	}
	c.err = err
	c.pause = min(max(2*c.pause, time.Second/2), longest)
	c.due = now.Add(c.pause)
}
