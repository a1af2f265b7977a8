package scrape

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const queuePage = "workqueue_depth{name=\"a\"} 0\n"

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func fixed(t *testing.T, page string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
}

func TestOnlyTheSubjectsPageIsChosen(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	wrong := []string{
		fixed(t, queuePage+"stalewatch_build_info{version=\"dev\"} 1\n"),
		fixed(t, queuePage+"envoy_server_live{} 1\n"),
		fixed(t, "proxy_build_info{version=\"2\"} 1\n"),
		fixed(t, "<html>\nall is ok\n</html>"),
		serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, http.StatusFound) }),
		serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }),
	}
	g := newGuesser(wrong)
	defer g.close()
	_, err := g.fetch(t.Context())
	if _, notFound := errors.AsType[notFoundError](err); !notFound || !strings.Contains(err.Error(), "401") {
		t.Errorf("with no right page: %v", err)
	}

	selfSigned := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a guess was sent a credential")
		}
		fmt.Fprint(w, queuePage)
	}))
	defer selfSigned.Close()
	g = newGuesser(append(wrong, fixed(t, "go_goroutines 9\n"), selfSigned.URL, fixed(t, queuePage)))
	defer g.close()
	if page, err := g.fetch(t.Context()); err != nil || "https://"+page.Host != selfSigned.URL {
		t.Errorf("chose %s, with the error %v", page.Host, err)
	}
}

func TestAPlainPageServesUntilAControllersAppears(t *testing.T) {
	var started, stopped atomic.Bool
	late := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if !started.Load() || stopped.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, queuePage)
	})
	plain := fixed(t, "go_goroutines 9\n")
	g := newGuesser([]string{plain, late})
	defer g.close()
	if page, err := g.fetch(t.Context()); err != nil || "http://"+page.Host != plain {
		t.Fatalf("at first: %s, %v", page.Host, err)
	}
	started.Store(true)
	g.candidates[1].due = time.Time{}
	if page, err := g.fetch(t.Context()); err != nil || "http://"+page.Host != late {
		t.Fatalf("once it has started: %s, %v", page.Host, err)
	}
	stopped.Store(true)
	_, err := g.fetch(t.Context())
	if _, notFound := errors.AsType[notFoundError](err); err == nil || notFound {
		t.Errorf("a page that has stopped must be a failure, and not give way to another: %v", err)
	}
}

func TestAPortThatAnswersOtherwiseIsSoonLeftAlone(t *testing.T) {
	var c candidate
	now := time.Unix(1e9, 0)
	tries := 0
	for end := now.Add(time.Hour); now.Before(end); now = c.due {
		c.putOff(errors.New("401"), now)
		tries++
	}
	if tries > 20 {
		t.Errorf("it is asked %d times in its first hour", tries)
	}
}
